"""A curriculum's next episodes, sampled in blocks and returned a few at a time."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from convlab_bpl.curricula import Curriculum
from convlab_bpl.dialogues import Assignments
from convlab_bpl.envs.seeding import RngStream, sample_episode_seeds
from convlab_bpl.goals import GoalPool
from convlab_bpl.tasks.base import Task

# A queued goal does not reflect later curriculum updates, so the queue is short.
_MAX_POOL_FRACTION = 1 / 8

# The goal indices, slot masks, episode seeds and subgoal arrays, each with a row for each episode.
_Columns: TypeAlias = list[np.ndarray]


class GoalQueue:
    """Samples up to `size` episodes ahead, since a block costs little more than one episode."""

    def __init__(self, task: Task, curriculum: Curriculum, size: int) -> None:
        self._task, self._curriculum = task, curriculum
        self._block_size = min(size, int(_MAX_POOL_FRACTION * len(curriculum.pool)))
        self._seeded_episodes: dict[int, tuple[int, _Columns]] = {}

    def set_seed(self, seed: int) -> None:
        """Seed the users and the curriculum's generator, and clear the queue."""
        # In place, because the curriculum's networks share its generator.
        self._curriculum.rng.bit_generator.state = RngStream.CURRICULUM.create_rng(
            seed
        ).bit_generator.state
        self._user_rng = RngStream.TRAINING_USERS.create_rng(seed)
        self._queue: _Columns = []

    def take_episodes(self, count: int) -> tuple[Assignments, GoalPool, np.ndarray]:
        """Return the next `count` assignments, their subgoals, and their seeds."""
        return self._unpack_columns(self._pop_columns(count))

    def take_seeded_episodes(
        self, env_indices: np.ndarray, seeds: Sequence[int | None]
    ) -> tuple[Assignments, GoalPool, np.ndarray]:
        """Like `take_episodes`, with a seed or None for each. Later episodes depend on all seeds.

        An environment that repeats its last seed repeats that episode, as Gymnasium requires,
        even if the curriculum has changed since.
        """
        episodes = {}
        for index, seed in zip(env_indices.tolist(), seeds, strict=True):
            if seed is None:
                continue
            if index not in self._seeded_episodes or self._seeded_episodes[index][0] != seed:
                self.set_seed(seed)
                self._seeded_episodes[index] = seed, self._sample_columns(1)
            episodes[index] = self._seeded_episodes[index][1]
        entropy = [seed for seed in seeds if seed is not None]
        self.set_seed(int(np.random.SeedSequence(entropy).generate_state(1, np.uint64)[0]))
        rows = [episodes.get(index) or self._pop_columns(1) for index in env_indices.tolist()]
        return self._unpack_columns(_concatenate_blocks(rows))

    def _pop_columns(self, count: int) -> _Columns:
        if (missing_count := count - (len(self._queue[0]) if self._queue else 0)) > 0:
            block = self._sample_columns(max(missing_count, self._block_size))
            self._queue = _concatenate_blocks([self._queue, block]) if self._queue else block
        columns, self._queue = self._queue, [column[count:] for column in self._queue]
        return [column[:count] for column in columns]

    def _sample_columns(self, count: int) -> _Columns:
        goals, slots = self._curriculum.sample_valid_goals(count)
        subgoals = self._task.make_subgoals(self._curriculum.pool.take(goals), slots)
        return [goals, slots, sample_episode_seeds(self._user_rng, count), *subgoals.arrays]

    def _unpack_columns(self, columns: _Columns) -> tuple[Assignments, GoalPool, np.ndarray]:
        goals, slots, seeds, *arrays = columns
        return Assignments(goals, slots), GoalPool(self._task.ontology, *arrays), seeds


def _concatenate_blocks(blocks: Sequence[_Columns]) -> _Columns:
    return [np.concatenate(parts) for parts in zip(*blocks, strict=True)]
