"""A policy that is one MLP from features to action scores."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np

from convlab_bpl.dialogues import View
from convlab_bpl.policies.base import BasePolicy

# Weights of shape (input, output), and biases of shape (output,).
Layer: TypeAlias = tuple[np.ndarray, np.ndarray]
_TENSOR_NAMES = ("weight", "bias")


@dataclass(eq=False)
class Policy(BasePolicy):
    """A trained MLP, with ReLU between its layers."""

    architecture = "mlp"
    features: tuple[str, ...]
    actions: tuple[str, ...]
    layers: Sequence[Layer]
    several: bool = False

    @property
    def hidden_sizes(self) -> list[int]:
        """The width of each hidden layer."""
        return [len(bias) for _, bias in self.layers[:-1]]

    def compute_scores(self, view: View) -> np.ndarray:
        return self.scores(view.features)

    def scores(self, features: np.ndarray) -> np.ndarray:
        """Map `features` of shape (episode, feature) to Q-values or logits, (episode, action)."""
        return forward(self.layers, features)

    def select_actions(self, features: np.ndarray, action_mask: np.ndarray) -> np.ndarray:
        """Return the greedy actions within `action_mask`, as a mask of shape (episode, action)."""
        return self._select_greedy(self.scores(features), action_mask)

    def get_networks(self) -> dict[str, Sequence[Layer]]:
        """Return the fields that hold weights, by name."""
        return {"layers": self.layers}

    def get_tensors(self) -> dict[str, np.ndarray]:
        return {
            f"{network}.{depth}.{name}": array
            for network, layers in self.get_networks().items()
            for depth, layer in enumerate(layers)
            for name, array in zip(_TENSOR_NAMES, layer, strict=True)
        }

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, np.ndarray], **metadata: Any) -> Self:
        for network, count in Counter(name.partition(".")[0] for name in tensors).items():
            metadata[network] = [
                tuple(tensors[f"{network}.{depth}.{name}"] for name in _TENSOR_NAMES)
                for depth in range(count // 2)
            ]
        return cls(**metadata)

    def rescale_features(self, features: Sequence[str], factors: np.ndarray) -> Self:
        networks: dict[str, Any] = {}
        for name, ((weight, bias), *later_layers) in self.get_networks().items():
            # The inputs of every network start with the features.
            weight = weight.copy()
            weight[: len(factors)] *= factors[:, None]
            networks[name] = [(weight, bias), *later_layers]
        return replace(self, features=tuple(features), **networks)


def forward(layers: Sequence[Layer], inputs: np.ndarray) -> np.ndarray:
    """Apply `layers` in order, with ReLU between them."""
    for depth, (weight, bias) in enumerate(layers):
        inputs = (np.maximum(inputs, 0, out=inputs) if depth else inputs) @ weight
        inputs += bias
    return inputs
