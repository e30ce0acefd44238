"""Split version 1, with which runs of formats 1 and 2 were trained and tested.

Each sampler divided its goals into two halves by a hash of its own, which `Task.sample` still
applies when `held_out` is a bool. A list was divided by position. Validation goals were training
goals, and subgoals were not checked.
"""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

_TEST_INTERVAL = 5


def get_v1_test_mask(values: np.ndarray) -> np.ndarray:
    """Mark every fifth distinct goal of a list. `values` has shape (goal, domain, slot)."""
    ranks: dict[bytes, int] = {}
    goal_ranks = [ranks.setdefault(goal.tobytes(), len(ranks) + 1) for goal in values]
    return np.array(goal_ranks) % _TEST_INTERVAL == 0


def sample_v1_goals(
    sample: Callable[[int, bool], Any], count: int, is_test: bool, hold_out: bool
) -> Any:
    """Return `sample(count, is_test)`. If not `hold_out`, odd rows come from the other half."""
    pool = sample(count, is_test)
    if not hold_out and count > 1:
        other_half = sample(count // 2, not is_test)
        for array, other_array in zip(pool.arrays, other_half.arrays, strict=True):
            array[1::2] = other_array
    return pool


def get_v1_table_test_mask(
    values: np.ndarray, names: Sequence[Sequence[str]], normalize: Callable[[str], str]
) -> np.ndarray:
    """Mark the sampled goals of a task file that are in the test half, shape (goal,).

    Args:
        values: The value codes, shape (goal, domain, slot). 0 is an absent slot.
        names: The names of the domains, of the slots and of the values, each by its code.
        normalize: Converts a name to the text that is hashed.
    """
    goals, domains, slots = np.nonzero(values)
    products, sums = np.ones(len(goals), np.uint64), np.zeros(len(values), np.uint64)
    for texts, codes in zip(names, (domains, slots, values[goals, domains, slots]), strict=True):
        unique_codes, inverse = np.unique(codes, return_inverse=True)
        hashes = [zlib.crc32(normalize(texts[c]).encode(errors="replace")) for c in unique_codes]
        products *= np.array(hashes, np.uint64)[inverse] | 1
    np.add.at(sums, goals, products)
    return (sums >> 63).astype(bool)
