"""The torch network of a learner whose `learner.network` is `gru` or `module:Class`."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy

import numpy as np

from convlab_bpl.dialogues import Setup
from convlab_bpl.errors import InputError
from convlab_bpl.networks.weights import HiddenSizes, get_hidden_sizes
from convlab_bpl.policies import BasePolicy
from convlab_bpl.policies.torch_network import TorchNetwork, seed_torch
from convlab_bpl.policies.torch_policy import TorchPolicy, load_tensors


class TrainableNetwork(TorchNetwork):
    """A `TorchNetwork` on `setup.device`, whose randomness comes from the learner's `rng`."""

    def __init__(
        self, name: str, hidden: HiddenSizes, setup: Setup, rng: np.random.Generator
    ) -> None:
        sizes = len(setup.features), len(setup.actions), get_hidden_sizes(hidden)
        super().__init__(name, *sizes, _sample_seed(rng))
        self.check_trainable()
        self.to(setup.device)

    @contextmanager
    def use_training_mode(self, rng: np.random.Generator) -> Iterator[None]:
        """Enable layers such as dropout within the block, seeded from `rng` for exact resume."""
        with seed_torch(_sample_seed(rng)):
            self.train()
            try:
                yield
            finally:
                self.eval()

    def to_policy(self, setup: Setup, is_multi_binary: bool) -> TorchPolicy:
        """Return a policy with a copy of the weights."""
        return TorchPolicy(setup.features, setup.actions, deepcopy(self).cpu(), is_multi_binary)

    def load_policy(self, policy: BasePolicy) -> None:
        """Copy the weights of `policy`, which has the same architecture."""
        assert isinstance(policy, TorchPolicy)
        if (expected := policy.network.hidden_sizes) != self.hidden_sizes:
            raise InputError(
                f"initial_policy needs learner.hidden = {expected}, not {self.hidden_sizes}"
            )
        load_tensors(self, policy.get_tensors())


def _sample_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))
