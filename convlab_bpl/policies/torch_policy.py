"""A policy whose network is a torch module: `gru` or `module:Class`."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch

from convlab_bpl.dialogues import View
from convlab_bpl.errors import InputError
from convlab_bpl.policies.base import BasePolicy
from convlab_bpl.policies.torch_network import EpisodeStates, TorchNetwork


@dataclass(eq=False)
class TorchPolicy(BasePolicy):
    """Runs `network` on the CPU. Copies of the policy share it, and have separate states."""

    features: tuple[str, ...]
    actions: tuple[str, ...]
    network: TorchNetwork
    several: bool = False

    def __post_init__(self) -> None:
        self.architecture = self.network.name
        self._states: EpisodeStates | None = None

    @torch.no_grad()
    def compute_scores(self, view: View) -> np.ndarray:
        inputs = np.asarray(view.features, np.float32), view.allowed, view.dialogues
        previous = self._states if view.step else None
        scores, self._states = self.network(*map(torch.tensor, inputs), previous)
        return scores.numpy()

    def get_tensors(self) -> dict[str, np.ndarray]:
        return {name: tensor.numpy() for name, tensor in self.network.state_dict().items()}

    def get_metadata(self) -> dict[str, Any]:
        return super().get_metadata() | {"hidden_sizes": self.network.hidden_sizes}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, np.ndarray], **metadata: Any) -> Self:
        features, actions = tuple(metadata["features"]), tuple(metadata["actions"])
        sizes = len(features), len(actions), metadata["hidden_sizes"]
        network = TorchNetwork(metadata["architecture"], *sizes)
        load_tensors(network, tensors)
        return cls(features, actions, network, metadata["several"])

    def rescale_features(self, features: Sequence[str], factors: np.ndarray) -> Self:
        network = deepcopy(self.network)
        network.input_scales *= torch.tensor(factors)
        return replace(self, features=tuple(features), network=network)

    def is_finite(self) -> bool:
        # A buffer, such as an attention mask, may hold infinities.
        return all(parameter.isfinite().all() for parameter in self.network.parameters())


def load_tensors(network: TorchNetwork, tensors: Mapping[str, np.ndarray]) -> None:
    """Copy a policy's `tensors` into `network`. Raise an InputError if their shapes differ."""
    try:
        network.load_state_dict({name: torch.tensor(array) for name, array in tensors.items()})
    except RuntimeError as error:
        reason = " ".join(str(error).partition(":")[2].split())
        raise InputError(f"its weights do not fit the network {network.name!r}: {reason}") from None
