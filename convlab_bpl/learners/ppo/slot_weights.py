"""Weights that all slots share, so that what PPO learns for one slot transfers to the others."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import torch
from torch import Tensor

from convlab_bpl.core.components import Checkpointable
from convlab_bpl.dialogues import Setup
from convlab_bpl.networks.torch_mlp import to_array
from convlab_bpl.policies import Layer

_INTENTS = ("request", "inform")
_FEATURE_PREFIXES = ("user_told", "user_asked", "system_told", "system_asked", "known")
# There are few shared weights, and each must grow large.
_LEARNING_RATE_FACTOR = 10


def has_slot_actions(setup: Setup) -> bool:
    """Return whether a turn has one action, and some actions request or inform one slot."""
    prefixes = tuple(f"{intent}_" for intent in _INTENTS)
    return not setup.several_actions and any(name.startswith(prefixes) for name in setup.actions)


class SlotWeights(Checkpointable):
    """Adds w[intent, prefix] times the feature `<prefix>_<slot>` to the logit of `<intent>_<slot>`.

    An MLP must learn each such link separately, from fewer examples as the number of slots grows.
    The weights start at zero.
    """

    _EXCLUDED_FROM_STATE = frozenset({"links"})

    def __init__(self, setup: Setup) -> None:
        feature_indices = {name: index for index, name in enumerate(setup.features)}
        pairs = list(product(_INTENTS, _FEATURE_PREFIXES))
        # Shape (feature, action, weight).
        self.links = torch.zeros(
            len(feature_indices), len(setup.actions), len(pairs), device=setup.device
        )
        for (action_index, action), (weight_index, (intent, prefix)) in product(
            enumerate(setup.actions), enumerate(pairs)
        ):
            feature = prefix + action.removeprefix(intent)
            if action.startswith(f"{intent}_") and feature in feature_indices:
                self.links[feature_indices[feature], action_index, weight_index] = 1
        self.weights = torch.zeros(len(pairs), device=setup.device, requires_grad=True)
        self.optimizer = torch.optim.Adam([self.weights], fused=True)

    def compute_logits(self, features: Tensor) -> Tensor:
        """Return the terms to add to the network's logits, with shape (row, action)."""
        return features @ (self.links @ self.weights)

    def step(self, network_learning_rate: float) -> None:
        """Take an Adam step with the gradient of the last backward pass."""
        self.optimizer.param_groups[0]["lr"] = _LEARNING_RATE_FACTOR * network_learning_rate
        self.optimizer.step()
        self.optimizer.zero_grad()

    def merge_into(self, layers: Sequence[Layer]) -> list[Layer]:
        """Return a ReLU network that computes the outputs of `layers` plus `compute_logits`.

        Each hidden layer gets two more units for each action, because x = relu(x) - relu(-x).
        """
        skip_weight = to_array(self.links @ self.weights)
        identity = np.eye(skip_weight.shape[1], dtype=np.float32)
        first, *middle, last = layers
        padding = 0, 2 * len(identity)
        middle = [(np.pad(weight, padding), np.pad(bias, padding)) for weight, bias in middle]
        for weight, _ in middle:
            np.fill_diagonal(weight[-padding[1] :, -padding[1] :], 1)
        return [
            (np.hstack([first[0], skip_weight, -skip_weight]), np.pad(first[1], padding)),
            *middle,
            (np.vstack([last[0], identity, -identity]), last[1]),
        ]
