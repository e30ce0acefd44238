"""Baseline policies that need no training."""

from collections.abc import Sequence

import numpy as np

from convlab_bpl.dialogues import View
from convlab_bpl.errors import InputError

# The Park-Miller random generator.
_MODULUS, _MULTIPLIER = 2**31 - 1, 16807


class RandomPolicy:
    """Samples one valid action uniformly, with a separate random stream for each episode."""

    def __init__(self, seeds: Sequence[int] | np.ndarray = (1,)) -> None:
        self._seeds = np.array(seeds, np.int64)

    def __call__(self, view: View) -> np.ndarray:
        self._seeds = self._seeds * _MULTIPLIER % _MODULUS
        ranks = view.allowed.cumsum(axis=1)
        sampled_ranks = 1 + self._seeds[view.dialogues] * ranks[:, -1] // _MODULUS
        return view.allowed & (ranks == sampled_ranks[:, None])


class ThreeRules:
    """Always answers, books when all booking slots are filled, and reports when nothing matches."""

    def __init__(self, features: Sequence[str], actions: Sequence[str]) -> None:
        if "all_details" not in features:
            raise InputError("three-rules requires space='summary' on a multi-domain task")
        self._condition_indices = [features.index(name) for name in ("all_details", "no_match")]
        self._answer_index, *self._action_indices = map(
            actions.index, ("answer", "book", "no_offer")
        )

    def __call__(self, view: View) -> np.ndarray:
        actions = np.zeros_like(view.allowed)
        actions[:, self._answer_index] = True
        actions[:, self._action_indices] = view.features[:, self._condition_indices]
        return actions & view.allowed
