"""Adapts a trained policy to ConvLab-2's `Policy`."""

from convlab2.policy import Policy

from convlab_bpl.convlab2 import CHECKOUT
from convlab_bpl.convlab_common.policy import TrainedPolicy


class BPLPolicy(TrainedPolicy, Policy):  # type: ignore[misc]
    """A system policy for ConvLab-2's pipelines. Use one instance for each conversation."""

    checkout = CHECKOUT
