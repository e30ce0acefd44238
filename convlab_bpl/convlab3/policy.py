"""Adapts a trained policy to ConvLab-3's `Policy`."""

from convlab.policy import Policy

from convlab_bpl.convlab3 import CHECKOUT
from convlab_bpl.convlab_common.policy import TrainedPolicy
from convlab_bpl.tasks.multiwoz.unified_agent import UnifiedAgent


class BPLPolicy(TrainedPolicy, Policy):  # type: ignore[misc]
    """A system policy for ConvLab-3's pipelines. Use one instance for each conversation."""

    checkout, agent_class = CHECKOUT, UnifiedAgent
