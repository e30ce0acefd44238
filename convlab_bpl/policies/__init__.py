"""Trained policies and their files. Only a `gru` or a custom network imports torch."""

from convlab_bpl.policies.base import BasePolicy, best
from convlab_bpl.policies.external import Agent
from convlab_bpl.policies.files import FILE_NAME, check_storable, load_policy, serialize_policy
from convlab_bpl.policies.hierarchical import OptionPolicy
from convlab_bpl.policies.mlp import Layer, Policy

__all__ = [
    "FILE_NAME",
    "Agent",
    "BasePolicy",
    "Layer",
    "OptionPolicy",
    "Policy",
    "best",
    "check_storable",
    "load_policy",
    "serialize_policy",
]
