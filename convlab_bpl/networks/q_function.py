"""A Q-network with its target network and its update, shared by all DQN-based methods."""

import math
from collections.abc import Mapping

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from convlab_bpl.core.components import Checkpointable
from convlab_bpl.core.parallel import parallel_for, split_range
from convlab_bpl.core.settings import Settings
from convlab_bpl.errors import DivergedError, InputError
from convlab_bpl.networks.q_update import compute_max_q_values, run_rmsprop_steps
from convlab_bpl.networks.sparse import ActivationCache
from convlab_bpl.networks.weights import (
    HiddenSizes,
    as_layers,
    get_hidden_sizes,
    init_weights,
)
from convlab_bpl.policies import Layer

# Targets are computed on several threads only if each gets enough rows to repay its overhead.
_SHARD_COUNT, _MIN_SHARD_ROWS = 4, 100


class QSettings(Settings):
    """The settings of a `QFunction` and of the DQN that uses it."""

    hidden: HiddenSizes = 80
    """The width of the Q-network's hidden layer, or a list with the width of each."""
    learning_rate: PositiveFloat = 0.001
    """RMSprop's learning rate."""
    batch_size: PositiveInt = 16
    """The number of transitions in each gradient step; for a recurrent network, of episodes."""
    discount: float = Field(0.95, ge=0, le=1)
    """The discount factor for each system turn."""
    epsilon: float = Field(0.1, ge=0, le=1)
    """The probability of a random action in training."""
    replay_size: PositiveInt = 10_000
    """The capacity of the replay buffer, in transitions."""
    target_rate: float = Field(0.01, gt=0, le=1)
    """The fraction by which the target network moves to the online one for each gradient step."""


class QFunction(Checkpointable):
    """Action values, trained by RMSprop against a target network with soft updates.

    The update is compiled for the CPU. With minibatches this small, torch's call overhead is many
    times the arithmetic, on any device.
    """

    _EXCLUDED_FROM_STATE = frozenset({"settings", "max_q_value", "sizes", "_gradient", "_caches"})

    def __init__(
        self, settings: QSettings, input_size: int, action_count: int, rng: np.random.Generator
    ) -> None:
        self.settings = settings
        self.max_q_value = math.inf  # clips the value of the next state in the targets
        self.sizes = [input_size, *get_hidden_sizes(settings.hidden), action_count]
        self.weights = init_weights(self.sizes, rng)
        self.target_weights = self.weights.copy()
        self.mean_square, self._gradient = np.zeros((2, len(self.weights)), np.float32)
        self._caches = [ActivationCache.from_sizes(self.sizes) for _ in range(_SHARD_COUNT)]

    def copy_layers(self) -> list[Layer]:
        """Return a copy of the online network's layers."""
        return as_layers(self.weights.copy(), self.sizes)

    def fit(self, batch: Mapping[str, np.ndarray]) -> None:
        """Take one gradient step for every `batch_size` rows, and update the target network.

        Args:
            batch: The columns `features`, `actions` (one-hot), `reward`, `discount` (0 for a
                terminal transition), `next_features` and `next_allowed`.
        """
        states, next_states = (
            np.ascontiguousarray(batch[name], np.float32) for name in ("features", "next_features")
        )
        actions = batch["actions"].argmax(axis=1)
        next_mask = np.asarray(batch["next_allowed"], bool)
        # Kernels do not check bounds.
        input_size, *_, action_count = self.sizes
        shapes = [column.shape for column in (states, next_states, next_mask, batch["actions"])]
        if shapes != [(len(states), input_size)] * 2 + [(len(states), action_count)] * 2:
            raise InputError(
                f"DQN has {input_size} inputs and {action_count} actions, got shapes {shapes} for "
                "features, next_features, next_allowed and actions"
            )
        if (taken_count := np.count_nonzero(batch["actions"])) != len(states):
            raise InputError(
                "DQN requires transitions with one action each, "
                f"got {taken_count} actions in {len(states)} transitions"
            )
        next_values = self._compute_max_q_values(next_states, next_mask).clip(max=self.max_q_value)
        targets = (batch["reward"] + batch["discount"] * next_values).astype(np.float32)
        network = self.weights, self._gradient, self.mean_square, self._caches[0]
        batch_size, learning_rate = self.settings.batch_size, self.settings.learning_rate
        loss = run_rmsprop_steps(*network, states, actions, targets, batch_size, learning_rate)
        if not np.isfinite(loss):
            raise DivergedError("the loss is not finite")
        tau = 1 - (1 - self.settings.target_rate) ** math.ceil(len(states) / batch_size)
        self.target_weights += tau * (self.weights - self.target_weights)

    def _compute_max_q_values(self, states: np.ndarray, action_mask: np.ndarray) -> np.ndarray:
        """The target network is constant during `fit`, so one pass computes all its values."""
        max_values = np.empty(len(states), np.float32)
        shard_count = _SHARD_COUNT if len(states) > _SHARD_COUNT * _MIN_SHARD_ROWS else 1
        shards = [
            (cache, states[rows], action_mask[rows], max_values[rows])
            for cache, rows in zip(
                self._caches, split_range(len(states), shard_count), strict=False
            )
        ]
        parallel_for(lambda shard: compute_max_q_values(self.target_weights, *shard), shards)
        return max_values
