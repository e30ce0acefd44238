"""The training, validation and test goals: sampled, or split from a list."""

import logging
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from convlab_bpl.data.goal_files import read_goals
from convlab_bpl.envs.goal_split import GoalSplit, Partition, get_role_masks
from convlab_bpl.envs.seeding import EVALUATION_SEED, RngStream
from convlab_bpl.envs.settings import EnvironmentSettings
from convlab_bpl.errors import InputError
from convlab_bpl.goals import GoalPool
from convlab_bpl.goals.domain_counts import get_domain_mask, parse_domain_counts, parse_domain_names
from convlab_bpl.goals.subgoals import make_playable, sample_slots
from convlab_bpl.migrations.goal_split import get_v1_test_mask, sample_v1_goals
from convlab_bpl.tasks.base import Task

log = logging.getLogger(__name__)

# Goals are sampled and evaluated in batches of this size, which fit in the CPU cache.
BATCH_SIZE = 1024
# The size of the sample that represents a goal sampler when the split is fitted.
_REFERENCE_GOAL_COUNT = 4096
# Rejection sampling fails after this many consecutive goals outside the partition.
_MAX_REJECTED_GOALS = 100_000


class FileGoals(NamedTuple):
    """The valid goals of a goal file, and a record of the invalid ones."""

    pool: GoalPool
    invalid_goals: dict[str, str]
    """Maps the name of each excluded goal to the reason."""
    total_count: int
    """The number of goals in the file."""


class ListedGoals(NamedTuple):
    """The partitions of a goal list, indexed by `Partition`."""

    training: GoalPool
    validation: GoalPool
    test: GoalPool


class GoalSets:
    """A task's goals, from the user's file, from the task's own list, or from its sampler."""

    def __init__(self, task: Task, settings: EnvironmentSettings) -> None:
        self._task, self._settings = task, settings
        domains = task.ontology.domains
        self._named_domains = parse_domain_names(settings.domains, domains)
        self._excluded_domains = get_domain_mask(settings.exclude_domains, domains)
        self._domain_counts: range | None = range(len(domains), len(domains) + 1)
        if self._named_domains is None:
            self._domain_counts = parse_domain_counts(settings.domains, domains)

    @cached_property
    def file_goals(self) -> FileGoals | None:
        """The goal file's valid goals that match `settings.domains`, or None without a file."""
        if not (path := self._settings.goals):
            return None
        domains = self._task.ontology.domains
        goals = read_goals(path, domains[0] if len(domains) == 1 else None)
        try:
            pool = GoalPool.from_goals(self._task.ontology, goals)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        errors = self._task.find_goal_errors(pool)
        invalid_goals = {goals[index].name: reason for index, reason in errors.items()}
        messages = [f"goal {name} cannot be played: {text}" for name, text in invalid_goals.items()]
        if len(errors) == len(goals):
            raise InputError(f"{path}: {'; '.join(messages[:10])}")
        for message in messages:
            log.warning("%s: %s. It is left out.", path, message)
        for index, reason in self._task.explain_unsolvable(pool).items():
            if index not in errors:
                log.warning("%s: no policy can solve goal %s: %s.", path, goals[index].name, reason)
        goal_domains = pool.slots.any(axis=2)
        if self._named_domains is None:
            domain_counts = goal_domains.sum(axis=1)
            selected = np.isin(domain_counts, self._domain_counts or domain_counts)
        else:
            selected = (goal_domains == self._named_domains).all(axis=1)
        selected[list(errors)] = False
        if not selected.any():
            raise InputError(f"{path} has no playable goal with {self._settings.domains} domains")
        pool = pool.take(np.flatnonzero(selected))
        return FileGoals(self._task.make_subgoals(pool, pool.slots), invalid_goals, len(goals))

    def summarize_goal_file(self) -> dict[str, Any]:
        """Return a result's entries for the goal file: its invalid goals and its goal count."""
        _, invalid_goals, total_count = self.file_goals or (None, {}, None)
        return {"unplayable": invalid_goals, "goals_in_file": total_count}

    @property
    def _goal_list(self) -> GoalPool | None:
        return self.file_goals.pool if self.file_goals else self._task.goals

    @cached_property
    def _reference_goals(self) -> GoalPool:
        rng = RngStream.SPLIT.create_rng(EVALUATION_SEED)
        return self._goal_list or self._sample_task(
            _REFERENCE_GOAL_COUNT, self._domain_counts, None, rng
        )

    @cached_property
    def _reference_roles(self) -> np.ndarray:
        return np.count_nonzero(get_role_masks(self._reference_goals), axis=0) > 0

    @cached_property
    def split(self) -> GoalSplit | None:
        """The hold-out rule, or None if `hold_out` is false or `split_version` is 1."""
        if not self._settings.hold_out or self._settings.split_version == 1:
            return None
        split = GoalSplit(self._task.ontology)
        split.fit_overrides(self._reference_goals)
        counts = np.bincount(split.get_partitions(split.compute_hashes(self._reference_goals)))
        return split if np.count_nonzero(counts) == len(Partition) else None

    @cached_property
    def listed_goals(self) -> ListedGoals | None:
        """The partitions of the goal list, or None if goals are sampled."""
        if not (pool := self._goal_list):
            return None
        if self.split:
            partitions = self.split.get_partitions(self.split.compute_hashes(pool))
            return ListedGoals(*(pool.take(partitions == partition) for partition in Partition))
        uses_v1_split = self._settings.hold_out and self._settings.split_version == 1
        if uses_v1_split and (is_test := get_v1_test_mask(pool.values)).any():
            training = pool.take(~is_test)
            return ListedGoals(training, training, pool.take(is_test))
        return ListedGoals(pool, pool, pool)

    @property
    def has_held_out(self) -> bool:
        """Whether the test goals are separate from the training goals."""
        if self.listed_goals:
            return self.listed_goals.training is not self.listed_goals.test
        return self._settings.hold_out if self._settings.split_version == 1 else bool(self.split)

    def get_training_goals(self, count: int, seed: int) -> GoalPool:
        """Return a list's training goals, or `count` sampled ones."""
        if self._settings.hold_out and not self.has_held_out:
            log.warning(
                "There are too few distinct goals for separate training, validation and test "
                "goals. All of them are used for each, and held_out is false."
            )
        if self.listed_goals:
            return self._get_listed_goals(self.listed_goals, Partition.TRAINING)
        pool = self.sample_goals(
            count, Partition.TRAINING, RngStream.TRAINING_GOALS.create_rng(seed)
        )
        return self._add_missing_roles(pool, self.split) if self.split else pool

    def iterate_validation_goals(self, count: int) -> Iterator[GoalPool]:
        """Yield `count` validation goals in batches. They are the same for every run seed."""
        rng = RngStream.VALIDATION_GOALS.create_rng(EVALUATION_SEED)
        return self._iterate_batches(count, Partition.VALIDATION, rng)

    def iterate_test_goals(self, count: int, seed: int) -> Iterator[GoalPool]:
        """Yield `count` test goals in batches."""
        return self._iterate_batches(count, Partition.TEST, RngStream.TEST_GOALS.create_rng(seed))

    def round_test_count(self, count: int) -> int:
        """Round `count` up, so that each test goal of a list is evaluated equally often."""
        size = len(self.listed_goals.test) if self.listed_goals else 1
        return -(-count // size) * size

    def sample_goals(self, count: int, partition: Partition, rng: np.random.Generator) -> GoalPool:
        """Sample `count` goals of `partition` from the task's sampler."""
        has_exclusions = partition != Partition.TEST and self._excluded_domains.any()

        def sample_batch(size: int, held_out: bool | None = None) -> GoalPool:
            if has_exclusions:
                return self._sample_without_excluded(size, held_out, rng)
            return self._sample_task(size, self._domain_counts, held_out, rng)

        if self._settings.split_version == 1:
            is_test = partition == Partition.TEST
            return sample_v1_goals(sample_batch, count, is_test, self._settings.hold_out)
        if not self.split:
            return sample_batch(count)
        accepted, remaining, rejected_count = [], count, 0
        while remaining > 0:
            goals = sample_batch(sample_size := min(BATCH_SIZE, 6 * remaining))
            goals = goals.take(np.flatnonzero(self.split.get_mask(goals, partition)))
            if goals and partition != Partition.TRAINING:
                # Training is only guaranteed to have the roles of the reference goals.
                has_new_role = (get_role_masks(goals) > self._reference_roles).any(axis=1)
                goals = goals.take(np.flatnonzero(~has_new_role))
            accepted.append(goals)
            remaining -= len(goals)
            rejected_count = 0 if goals else rejected_count + sample_size
            if rejected_count > _MAX_REJECTED_GOALS:
                raise InputError(
                    f"{self._task.name} sampled {rejected_count:,} goals in a row, and none "
                    f"is a {partition.name.lower()} goal. Its sample() must use only `rng`"
                )
        return _concatenate_pools(accepted).take(slice(count))

    def extend_test_subgoals(
        self, goals: GoalPool, slots: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Add slots of `goals` to each subgoal that is a test goal, until it is not.

        Args:
            goals: Training goals, so a subgoal with all of its goal's slots is not a test goal.
            slots: The subgoals, shape (goal, domain, slot). It is not modified.
        """
        slots = slots.copy()
        indices = np.arange(len(goals))
        while self.split and len(indices):
            subgoals = self._task.make_subgoals(goals, slots[indices])
            is_test = self.split.get_mask(subgoals, Partition.TEST)
            if not is_test.any():
                break
            indices, goals = indices[is_test], goals.take(is_test)
            current = slots[indices]
            missing = goals.slots & ~current
            # A slot of a domain that the subgoal already has changes the difficulty least.
            same_domain = missing & current.any(axis=2, keepdims=True)
            candidates = np.where(same_domain.any(axis=(1, 2), keepdims=True), same_domain, missing)
            slots[indices] = make_playable(goals, current | sample_slots(candidates, 1, rng), rng)
            is_partial = (slots[indices] != goals.slots).any(axis=(1, 2))
            indices, goals = indices[is_partial], goals.take(is_partial)
        return slots

    def _iterate_batches(
        self, count: int, partition: Partition, rng: np.random.Generator
    ) -> Iterator[GoalPool]:
        if self.listed_goals:
            return iterate_batches(self._get_listed_goals(self.listed_goals, partition), count)
        sizes = (min(BATCH_SIZE, count - offset) for offset in range(0, count, BATCH_SIZE))
        return (self.sample_goals(size, partition, rng) for size in sizes)

    def _sample_task(
        self, size: int, counts: range | None, held_out: bool | None, rng: np.random.Generator
    ) -> GoalPool:
        goals = self._task.sample(size, counts, held_out, rng)
        if self._named_domains is None:
            return goals
        # Rejection would fail for a combination of domains that the task's sampler lacks.
        return self._task.make_subgoals(goals, goals.slots & self._named_domains[:, None])

    def _sample_without_excluded(
        self, size: int, held_out: bool | None, rng: np.random.Generator
    ) -> GoalPool:
        counts, max_count = self._domain_counts, max(1, int((~self._excluded_domains).sum()))
        if counts and self._named_domains is None:
            counts = range(min(counts[0], max_count), min(counts[-1], max_count) + 1)
        batches: list[GoalPool] = []
        while sum(map(len, batches)) < size:
            goals = self._sample_task(_REFERENCE_GOAL_COUNT, counts, held_out, rng)
            batches.append(self._drop_excluded(goals, is_required=True))
        return _concatenate_pools(batches).take(slice(size))

    def _get_listed_goals(self, goals: ListedGoals, partition: Partition) -> GoalPool:
        if partition == Partition.TEST:
            return goals.test
        return self._drop_excluded(goals[partition], is_required=True)

    def _drop_excluded(self, goals: GoalPool, is_required: bool = False) -> GoalPool:
        """Return the goals without an excluded domain. If `is_required`, there must be one."""
        is_kept = ~goals.slots[:, self._excluded_domains].any(axis=(1, 2))
        if is_required and not is_kept.any():
            raise InputError(
                f"exclude_domains={self._settings.exclude_domains} leaves no training or "
                f"validation goal with domains={self._settings.domains!r}"
            )
        return goals if is_kept.all() else goals.take(np.flatnonzero(is_kept))

    def _add_missing_roles(self, pool: GoalPool, split: GoalSplit) -> GoalPool:
        """Replace the last goals of `pool` with reference goals that have the roles it lacks."""
        reference = self._drop_excluded(self._reference_goals)
        goals = _concatenate_pools(
            [pool, reference.take(split.get_mask(reference, Partition.TRAINING))]
        )
        is_optional = np.ones(len(goals), bool)
        is_optional[get_role_masks(goals).argmax(axis=0)] = False
        return goals.take(np.sort(np.argsort(is_optional, kind="stable")[: len(pool)]))


def _concatenate_pools(pools: list[GoalPool]) -> GoalPool:
    columns = zip(*(pool.arrays for pool in pools), strict=True)
    return GoalPool(pools[0].ontology, *map(np.concatenate, columns))


def iterate_batches(pool: GoalPool, count: int | None = None) -> Iterator[GoalPool]:
    """Yield `count` goals in batches, cycling through `pool`. By default, yield each goal once."""
    count = count or len(pool)
    for offset in range(0, count, BATCH_SIZE):
        yield pool.take(np.arange(offset, min(offset + BATCH_SIZE, count)) % len(pool))
