"""A circular replay buffer of named columns."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from convlab_bpl.core.components import Checkpointable
from convlab_bpl.errors import InputError

# Arrays by column name, each with one row for each transition.
Batch: TypeAlias = dict[str, np.ndarray]


class ReplayBuffer(Checkpointable):
    """Stores the latest `capacity` transitions."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.added_count = capacity, 0
        self.columns: Batch = {}

    def __len__(self) -> int:
        return min(self.added_count, self.capacity)

    def add(self, columns: Batch) -> None:
        """Append rows. They overwrite the oldest rows when the buffer is full."""
        for name, column in columns.items():
            rows = column[-self.capacity :]
            if name not in self.columns:
                self.columns[name] = np.zeros((self.capacity, *rows.shape[1:]), rows.dtype)
            self.columns[name][(self.added_count + np.arange(len(rows))) % self.capacity] = rows
        self.added_count += len(rows)

    def sample(self, size: int, rng: np.random.Generator) -> Batch:
        """Sample `size` rows uniformly, with replacement."""
        indices = rng.integers(len(self), size=size)
        return {name: column.take(indices, axis=0) for name, column in self.columns.items()}


class EpisodeReplayBuffer(ReplayBuffer):
    """Samples whole episodes. Rows have the columns `episode` and `timestep`."""

    def add(self, columns: Batch) -> None:
        """Append whole episodes, whose rows may be in any order."""
        order = np.lexsort((columns["timestep"], columns["episode"]))
        super().add({name: column[order] for name, column in columns.items()})

    def sample(self, size: int, rng: np.random.Generator) -> Batch:
        """Sample episodes uniformly, with replacement, that have `size` rows on average."""
        oldest_first = np.arange(self.added_count - len(self), self.added_count) % self.capacity
        # This skips the oldest episode if its first rows are overwritten.
        starts = np.flatnonzero(self.columns["timestep"][oldest_first] == 0)
        if not len(starts):
            raise InputError(f"replay_size must hold a whole episode, got {self.capacity}")
        lengths = np.diff(starts, append=len(self))
        sampled = rng.integers(len(starts), size=math.ceil(size / lengths.mean()))
        rows = np.concatenate([oldest_first[starts[i] : starts[i] + lengths[i]] for i in sampled])
        # Random ids are distinct for repeats of an episode, and in the samples of two buffers.
        episode_ids = np.repeat(rng.integers(2**63, size=len(sampled)), lengths[sampled])
        return {name: column[rows] for name, column in self.columns.items()} | {
            "episode": episode_ids
        }


def mix_batches(batches: Sequence[Batch], rng: np.random.Generator) -> Batch:
    """Concatenate and shuffle `batches`. The result has the columns of the first."""
    order = rng.permutation(sum(len(batch["reward"]) for batch in batches))
    return {name: np.concatenate([batch[name] for batch in batches])[order] for name in batches[0]}
