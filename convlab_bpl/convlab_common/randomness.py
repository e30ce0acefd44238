"""Seeded random numbers for ConvLab's code, without side effects on the global generators."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from types import FunctionType
from typing import Any, TypeVar

import numpy as np
import torch

from convlab_bpl.simulation.rng import sample_uniform

T = TypeVar("T")


def rebind_globals(function: Any, **overrides: Any) -> Callable[..., Any]:
    """Return a copy of `function` in which the global variables in `overrides` are replaced."""
    scope = function.__globals__ | overrides
    return FunctionType(function.__code__, scope, None, function.__defaults__, function.__closure__)


class SeededRandom:
    """Replaces the `random` module with the built-in user's random number sequence for `seed`."""

    def __init__(self, seed: int) -> None:
        self.seed = int(seed)

    def random(self) -> float:
        return sample_uniform(self)

    def randint(self, low: int, high: int) -> int:
        return low if low == high else low + int(self.random() * (high - low + 1))

    def choice(self, options: Sequence[T]) -> T:
        return options[self.randint(0, len(options) - 1)]

    def sample(self, options: Iterable[T], size: int) -> list[T]:
        remaining, selected, uniform = list(options), [], self.random()
        for _ in range(size):
            index, uniform = divmod(uniform * len(remaining), 1)
            selected.append(remaining.pop(int(index)))
        return selected


class GlobalRandom:
    """Proxies the `random` module. Its `sample` accepts a dict's keys, as in Python 3.10."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(random, name)

    def sample(self, options: Iterable[T], size: int) -> list[T]:
        return random.sample(list(options), size)


class SeedWatcher:
    """Detects that the program has reseeded the global generators.

    ConvLab's `Analyzer` and evaluation scripts reseed before each dialogue, so that every model
    gets the same goals. They seed Python, NumPy and PyTorch alike; only PyTorch exposes the seed.
    """

    def __init__(self) -> None:
        self._last_seed = torch.initial_seed()

    def poll_seed(self) -> int | None:
        """Return the global seed if it has changed since the last call, and otherwise None."""
        previous_seed, self._last_seed = self._last_seed, torch.initial_seed()
        return None if self._last_seed == previous_seed else self._last_seed


@contextmanager
def seed_global_rngs(seed: int) -> Iterator[None]:
    """Seed Python's and NumPy's global generators, and restore their states on exit."""
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    random.seed(int(seed))
    np.random.seed(seed)  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
