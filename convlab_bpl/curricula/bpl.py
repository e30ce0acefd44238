"""Bootstrapped Policy Learning (Zhao et al. 2024).

Each goal of the pool has a current subgoal. A failure shrinks it to the slots that were achieved,
and a success grows it, until the policy solves the full goal.
"""

from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from convlab_bpl.curricula.base import Curriculum
from convlab_bpl.dialogues import LONG_TASK_TURNS, Assignments, Outcomes, Setup
from convlab_bpl.goals.pool import GoalPool, count_slots
from convlab_bpl.goals.subgoals import find_removable_slots, make_playable, sample_slots


class BPL(Curriculum):
    """Shrinks a subgoal after a failure (decomposition), and grows it after a success (evolution).

    Attributes:
        subgoals: The current subgoal of each goal, as a mask of shape (goal, domain, slot).
    """

    class Settings(Curriculum.Settings):
        """The `curriculum.*` settings of BPL."""

        decomposition: Literal["A", "T", "C"] = "A"
        """When a subgoal shrinks. A: on any failure. T: on a failure after `epochs` epochs. C: on
        `failures` consecutive failures."""
        evolution: Literal["F", "R", "E", "none"] = "F"
        """How a subgoal grows. F: by one slot. R: in proportion to the return. E: by more if the
        prediction error is lower. none: it does not grow."""
        epochs: NonNegativeInt = 100
        """The number of epochs before condition T decomposes (the paper's N)."""
        failures: PositiveInt = 2
        """The number of consecutive failures at which condition C decomposes (the paper's M)."""
        revisit: float = Field(0.0, ge=0, le=1)
        """The fraction of episodes that are reserved for goals whose subgoal is incomplete."""
        by_domain: bool = False
        """Whether a failure first removes only the domains after the first unfinished one."""
        min_growth: float = Field(0.0, ge=0, le=1)
        """The minimum fraction of the missing slots that a success restores."""

    settings: Settings

    def __init__(
        self, settings: Settings, setup: Setup, rng: np.random.Generator, pool: GoalPool
    ) -> None:
        super().__init__(settings, setup, rng, pool)
        self.subgoals, self.is_shortened = pool.slots, np.zeros(len(pool), bool)
        self.failure_streaks = np.zeros(len(pool), int)
        self.decompositions = self.evolutions = 0

    def needs_surprise(self) -> bool:
        return self.settings.evolution == "E"

    def assign(self, count: int) -> Assignments:
        goals = self.draw(count)
        if self.settings.revisit:
            candidates = np.setdiff1d(np.flatnonzero(self.is_shortened), goals)
            revisit_count = min(self.rng.binomial(count, self.settings.revisit), len(candidates))
            goals[:revisit_count] = self.draw(revisit_count, candidates)
        return Assignments(goals, self.subgoals[goals])

    def observe(self, outcomes: Outcomes) -> None:
        (goals, slots), success = outcomes.assignments, outcomes.success
        if (shrinks := self._should_decompose(goals, success)).any():
            boundaries = find_boundary_states(outcomes)[shrinks]
            smaller = self._decompose_subgoals(goals[shrinks], slots[shrinks], boundaries)
            self.decompositions += self._replace_subgoals(goals[shrinks], smaller)
        if self.settings.evolution != "none":
            missing = self.pool.take(goals).slots & ~slots
            fractions = self._compute_restore_fraction(outcomes).clip(min=self.settings.min_growth)
            counts = np.floor(fractions * count_slots(missing)).clip(min=1)
            if (grows := success & missing.any(axis=(1, 2))).any():
                larger = slots[grows] | sample_slots(missing[grows], counts[grows], self.rng)
                larger = make_playable(self.pool.take(goals[grows]), larger, self.rng)
                self.evolutions += self._replace_subgoals(goals[grows], larger)

    def _should_decompose(self, goals: np.ndarray, success: np.ndarray) -> np.ndarray:
        """Update the failure streaks, and evaluate the decomposition condition (section 3.2.3)."""
        np.add.at(self.failure_streaks, goals, 1)
        self.failure_streaks[goals[success]] = 0
        if self.settings.decomposition == "T":
            epoch = self.dialogues // self.setup.dialogues_per_epoch
            return ~success & (epoch >= self.settings.epochs)
        if self.settings.decomposition == "C":
            return ~success & (self.failure_streaks[goals] >= self.settings.failures)
        return ~success

    def _decompose_subgoals(
        self, goals: np.ndarray, slots: np.ndarray, achieved: np.ndarray
    ) -> np.ndarray:
        """Return the boundary subgoals (section 3.2.2) of the failed `slots`, made valid."""
        failed, rng = self.pool.take(goals).mask_slots(slots), self.rng
        has_constraints = failed.constraints.any(axis=(1, 2), keepdims=True)
        candidates = np.where(has_constraints, failed.constraints, slots)
        # If no slot was achieved, start from a random one.
        first_slots = sample_slots(candidates, np.equal(count_slots(achieved), 0), rng)
        smaller = make_playable(failed, achieved | first_slots, rng)
        # If every slot was achieved and the episode still failed, remove one.
        is_unchanged = count_slots(smaller) == count_slots(slots)
        smaller &= ~sample_slots(find_removable_slots(failed, smaller), is_unchanged, rng)
        if not self.settings.by_domain:
            return smaller
        truncated = _truncate_after_first_unfinished(self.pool.order[goals], slots, achieved)
        is_truncated = count_slots(truncated) < count_slots(slots)
        return np.where(is_truncated[:, None, None], truncated, smaller)

    def _compute_restore_fraction(self, outcomes: Outcomes) -> np.ndarray:
        """Return the fraction of its missing slots that each success restores (section 3.3.1)."""
        if self.settings.evolution == "R":
            fractions = outcomes.returns / outcomes.prizes
            if self.setup.max_turns > LONG_TASK_TURNS and not self.demonstrations:
                # An untrained policy's turn costs exceed the success reward of a small subgoal,
                # which would then grow by one slot at a time and be incomplete at the budget's end.
                return fractions.clip(min=0.5)
            return fractions
        if self.settings.evolution == "E":
            episodes = outcomes.transitions.dialogue
            # With eta = 1 / episode length, the summed prediction error lies in [0, 1].
            return 1 - np.bincount(episodes, outcomes.surprise) / np.bincount(episodes)
        return np.zeros(len(outcomes.success))

    def _replace_subgoals(self, goals: np.ndarray, subgoals: np.ndarray) -> int:
        """Store the new `subgoals`, and return how many changed."""
        is_changed = (self.subgoals[goals] != subgoals).any(axis=(1, 2))
        self.subgoals[goals] = subgoals
        self.is_shortened[goals] = count_slots(self.subgoals[goals]) < self.slot_counts[goals]
        return int(is_changed.sum())

    def report(self) -> dict[str, float]:
        return {
            "decompositions": self.decompositions,
            "evolutions": self.evolutions,
            "entire_goals": float(np.mean(count_slots(self.subgoals) == self.slot_counts)),
        }


def _truncate_after_first_unfinished(
    order: np.ndarray, slots: np.ndarray, achieved: np.ndarray
) -> np.ndarray:
    """Keep the `slots` of the domains in `order`, through the first with an unachieved slot."""
    positions = np.equal(order[:, None, :], np.arange(slots.shape[1])[:, None]).argmax(axis=2)
    is_unfinished = (slots & ~achieved).any(axis=2)
    first = positions.min(axis=1, where=is_unfinished, initial=order.shape[1], keepdims=True)
    return np.asarray(slots & (positions <= first)[:, :, None])


def find_boundary_states(outcomes: Outcomes) -> np.ndarray:
    """Return the achieved slots of each episode's latest state with the most (section 3.2.1)."""
    episodes, steps = outcomes.transitions.dialogue, outcomes.transitions.step
    order = np.lexsort((steps, count_slots(outcomes.met), episodes))
    return outcomes.met[order[np.cumsum(np.bincount(episodes)) - 1]]
