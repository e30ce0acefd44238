"""The interface of a trained policy of any architecture."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from convlab_bpl.dialogues import View
from convlab_bpl.errors import InputError


class BasePolicy(ABC):
    """A trained network with the names of its inputs and outputs. It is a greedy `Actor`.

    Call it once for each timestep of a batch. A policy with state replaces that state when
    `view.step` is 0 and indexes it by `view.dialogues`, so a batch may shrink or change its order.
    It has the state of one batch: use `copy.copy(policy)` for each concurrent batch or session.
    """

    architecture: str
    """The `learner.network` that trained it."""
    features: tuple[str, ...]
    actions: tuple[str, ...]
    several: bool
    """Whether it takes every valid action with a score above 0, and not only the best one."""

    def __call__(self, view: View) -> np.ndarray:
        return self._select_greedy(self.compute_scores(view), view.allowed)

    def _select_greedy(self, scores: np.ndarray, action_mask: np.ndarray) -> np.ndarray:
        return (scores > 0) & action_mask if self.several else best(scores, action_mask)

    @abstractmethod
    def compute_scores(self, view: View) -> np.ndarray:
        """Return Q-values or logits of shape (episode, action), and advance the state if any."""

    @abstractmethod
    def get_tensors(self) -> dict[str, np.ndarray]:
        """Return the arrays that a policy file stores, by name."""

    def get_metadata(self) -> dict[str, Any]:
        """Return the keyword arguments of `from_tensors`, which a policy file stores as JSON."""
        return {"features": self.features, "actions": self.actions, "several": self.several}

    @classmethod
    @abstractmethod
    def from_tensors(cls, tensors: Mapping[str, np.ndarray], **metadata: Any) -> Self:
        """Restore a policy from the results of `get_tensors` and `get_metadata`."""

    def rescale_features(self, features: Sequence[str], factors: np.ndarray) -> Self:
        """Return a policy for `features` that acts as this one does on `observations * factors`."""
        raise InputError(f"a {self.architecture} policy requires the feature scales of its task")

    def is_finite(self) -> bool:
        """Return whether every weight is finite."""
        return all(np.isfinite(array).all() for array in self.get_tensors().values())


@dataclass
class ArrayView:
    """A `View` of observations that no simulator produced. Row i is episode i."""

    features: np.ndarray
    allowed: np.ndarray
    step: int = 0

    @property
    def dialogues(self) -> np.ndarray:
        return np.arange(len(self.features))

    def advice(self) -> np.ndarray:
        raise InputError("the expert's actions require a simulator, got only observations")


def best(scores: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Return the one-hot argmax of each row of `scores`, where the mask `allowed` is true."""
    indices = np.where(allowed, scores, -np.inf).argmax(axis=1)
    return np.equal(indices[:, None], np.arange(scores.shape[1]))
