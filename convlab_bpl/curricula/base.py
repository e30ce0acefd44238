"""The base class of curricula, which samples full goals uniformly."""

from collections.abc import Callable
from typing import Any

import numpy as np

from convlab_bpl.core.components import Component
from convlab_bpl.dialogues import Assignments, Outcomes, Setup
from convlab_bpl.errors import InputError
from convlab_bpl.goals import GoalPool
from convlab_bpl.goals.subgoals import are_valid_subgoals


class Curriculum(Component):
    """Selects the training goals. A subclass overrides `assign` and, if it adapts, `observe`.

    Attributes:
        pool: The training goals.
        slot_counts: The number of slots in each goal of `pool`.
        demonstrations: The number of expert episodes so far.
        dialogues: The number of the learner's episodes so far.
    """

    _EXCLUDED_FROM_STATE = Component._EXCLUDED_FROM_STATE | {"extend_test_subgoals"}
    # The environment sets this to `GoalSets.extend_test_subgoals`.
    extend_test_subgoals: (
        Callable[[GoalPool, np.ndarray, np.random.Generator], np.ndarray] | None
    ) = None

    def __init__(
        self, settings: Any, setup: Setup, rng: np.random.Generator, pool: GoalPool
    ) -> None:
        super().__init__(settings, setup, rng)
        self.pool, self.slot_counts, self.predictor = pool, pool.slot_counts, None
        self.demonstrations = self.dialogues = 0
        if setup.curious or self.needs_surprise():
            from convlab_bpl.curricula.state_predictor import StatePredictor  # imports torch

            self.predictor = StatePredictor(setup, rng)

    def assign(self, count: int) -> Assignments:
        """Return the goals and subgoals of the next `count` episodes."""
        return self.entire(self.draw(count))

    def observe(self, outcomes: Outcomes) -> None:
        """Update the curriculum from the learner's episodes."""

    def warm_start(self, outcomes: Outcomes) -> None:
        """Update the curriculum from the expert's demonstrations."""

    def needs_surprise(self) -> bool:
        """Return whether `observe` requires `outcomes.surprise`."""
        return False

    def needs_budget(self) -> bool:
        """Return whether the goals follow a schedule over the budget, `setup.dialogues`."""
        return False

    def get_learned_difficulty(self) -> np.ndarray | None:
        """Return each goal's estimated difficulty (NaN if unknown), or None if it has none."""
        return None

    def sample_valid_goals(self, count: int) -> Assignments:
        """Call `assign`, validate its result, and extend subgoals that are test goals."""
        goals, slots = assignments = self.assign(count)
        name, shape = type(self).__name__, (count, *self.pool.values.shape[1:])
        if np.shape(goals) != (count,) or slots.shape != shape or slots.dtype != bool:
            raise InputError(
                f"{name} should assign {count} goals and a {shape} mask of bool, got goals of "
                f"shape {np.shape(goals)} and a {slots.shape} mask of {slots.dtype}"
            )
        full_goals = self.pool.take(goals)
        rows = np.flatnonzero((slots != full_goals.slots).any(axis=(1, 2)))
        if not len(rows):
            return assignments
        full_goals, slots = full_goals.take(rows), slots.copy()
        if not are_valid_subgoals(full_goals, slots[rows]):
            raise InputError(f"{name} assigned slots that cannot be played; see make_playable")
        if self.extend_test_subgoals:
            slots[rows] = self.extend_test_subgoals(full_goals, slots[rows], self.rng)
        return Assignments(goals, slots)

    def record_rollouts(self, outcomes: Outcomes, demonstrated: bool = False) -> Outcomes:
        """Call `observe`, or `warm_start` if `demonstrated`, and count the episodes.

        Returns:
            `outcomes`, with `surprise` if the curriculum has a state predictor.
        """
        if self.predictor:
            outcomes = outcomes._replace(surprise=self.predictor.learn(outcomes.transitions))
        if demonstrated:
            self.warm_start(outcomes)
            self.demonstrations += len(outcomes.success)
        else:
            self.observe(outcomes)
            self.dialogues += len(outcomes.success)
        return outcomes

    @property
    def progress(self) -> float:
        """The fraction of the learner's episode budget that is used, from 0 to 1."""
        return min(1.0, self.dialogues / (self.setup.dialogues - self.demonstrations))

    def draw(self, count: int, among: np.ndarray | None = None) -> np.ndarray:
        """Sample `count` goal indices uniformly, without replacement if there are enough.

        `among` holds the candidate indices: by default, all of the pool.
        """
        size = len(self.pool if among is None else among)
        indices = self.rng.choice(size, count, replace=count > size)
        return indices if among is None else among[indices]

    def entire(self, goals: np.ndarray) -> Assignments:
        """Return assignments of the goals with these indices, with all their slots."""
        return Assignments(goals, self.pool.take(goals).slots)

    def sort_by_difficulty(self, difficulty: np.ndarray) -> np.ndarray:
        """Return the goal indices in ascending order of `difficulty`, with ties in random order."""
        shuffled = self.rng.permutation(len(difficulty))
        return shuffled[np.argsort(difficulty[shuffled], kind="stable")]
