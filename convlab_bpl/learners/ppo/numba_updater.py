"""PPO's action sampling and gradient steps for Bernoulli outputs, compiled for the CPU.

`TorchUpdater.compute_loss` defines the loss, and a test checks that the two updaters agree. Torch
is several times slower, because it also multiplies zero inputs and computes masked outputs.
"""

from typing import cast

import numpy as np

from convlab_bpl.core.parallel import parallel_for, split_range
from convlab_bpl.dialogues import View
from convlab_bpl.errors import InputError
from convlab_bpl.learners.ppo import kernels
from convlab_bpl.learners.ppo.model import ActorCritic
from convlab_bpl.learners.ppo.updater import Updater
from convlab_bpl.networks.sparse import ActivationCache, Array, gather_gradient
from convlab_bpl.networks.torch_mlp import MLP
from convlab_bpl.policies import BasePolicy

# A minibatch is always split into this many shards, whose gradients are summed in order. So the
# result does not depend on the number of threads. More shards would cost more than they save.
_SHARD_COUNT = 4


class NumbaUpdater(Updater):
    """Updates the flat vectors that hold the model's weights on the CPU."""

    _EXCLUDED_FROM_STATE = Updater._EXCLUDED_FROM_STATE | {"_networks", "_shards", "_gradients"}

    def __init__(self, model: ActorCritic) -> None:
        super().__init__(model)
        self._networks = networks = [cast(MLP, network) for network, _ in self._optimized]
        self._gradients = [np.zeros_like(network.vector) for network in networks]
        # For each shard, the kernels' first arguments: actor, critic and is_shared.
        self._shards = []
        for _ in range(_SHARD_COUNT):
            flat_networks = [
                kernels.FlatNetwork(
                    n.vector, np.zeros_like(n.vector), ActivationCache.from_sizes(n.sizes)
                )
                for n in networks
            ]
            self._shards.append((flat_networks[0], flat_networks[-1], not model.critic))

    def sample_actions(self, policy: BasePolicy, view: View, rng: np.random.Generator) -> Array:
        features, action_mask = view.features, view.allowed
        self._check_shapes(features, action_mask)
        uniforms = rng.random(np.count_nonzero(action_mask), np.float32)
        actions = np.zeros(action_mask.shape, bool)
        kernels.sample_actions(self._shards[0][0], features, action_mask, uniforms, actions)
        return actions

    def evaluate_actions(self, *inputs: Array) -> tuple[Array, Array]:
        self._check_shapes(*inputs[:3])
        log_probs, values = np.empty((2, len(inputs[0])), np.float32)
        columns, rows = (*inputs, log_probs, values), split_range(len(values), _SHARD_COUNT)
        parallel_for(
            lambda i: kernels.evaluate_actions(*self._shards[i], *(c[rows[i]] for c in columns)),
            range(_SHARD_COUNT),
        )
        return log_probs, values

    def step(
        self, indices: Array, weights: kernels.LossWeights, learning_rate: float, *columns: Array
    ) -> None:
        rows = split_range(len(indices), _SHARD_COUNT)
        parallel_for(
            lambda i: kernels.accumulate_gradients(
                *self._shards[i], indices[rows[i]], 1 / len(indices), weights, *columns
            ),
            range(_SHARD_COUNT),
        )
        for actor, critic, _ in self._shards:
            for flat_network, total in zip((actor, critic), self._gradients, strict=False):
                gather_gradient(flat_network.gradient, flat_network.cache, total)
        vectors = [network.vector for network in self._networks]
        self._apply_flat_gradients(vectors, self._gradients, learning_rate)

    def _check_shapes(self, features: Array, *action_columns: Array) -> None:
        """Kernels do not check bounds."""
        input_size, *_, output_size = self._networks[0].sizes
        shapes, row_count = [column.shape for column in (features, *action_columns)], len(features)
        if shapes != [(row_count, input_size)] + [(row_count, output_size - 1)] * len(
            action_columns
        ):
            raise InputError(
                f"PPO has {input_size} inputs and {output_size - 1} actions, got shapes {shapes}"
            )
