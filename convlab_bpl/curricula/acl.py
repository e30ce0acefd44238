"""ACL-DQN (Zhao et al. 2021), reconstructed: a DQN teacher whose actions are the goals."""

from typing import Literal

import numpy as np
from pydantic import Field

from convlab_bpl.curricula.base import Curriculum
from convlab_bpl.dialogues import Assignments, Outcomes, Setup
from convlab_bpl.errors import InputError
from convlab_bpl.goals import GoalPool
from convlab_bpl.networks.q_function import QFunction, QSettings
from convlab_bpl.networks.replay_buffer import ReplayBuffer
from convlab_bpl.policies.mlp import forward

MAX_GOALS = 20_000
# The cumulative fractions of easy, medium and hard goals: the paper has 30, 72 and 26 of 128.
_STAGE_ENDS = np.array([30, 102, 128]) / 128
# A stage is mastered when the success rate exceeds the threshold in this many consecutive epochs.
_MASTERY_THRESHOLD, _MASTERY_EPOCHS = 0.5, 5
# The teacher observes the last episode's final state, and the size and return of the last 2 goals.
_HISTORY_SIZE = 4


class ACL(Curriculum):
    """A DQN teacher selects each goal, and is rewarded for the student's progress on it."""

    class Settings(QSettings, Curriculum.Settings):
        """The `curriculum.*` settings of ACL."""

        schedule: Literal["A", "B", "C"] = "A"
        """A: all goals throughout. B: easy, medium and hard goals in stages. C: as B, but a stage
        ends early when it is mastered."""
        discount: float = Field(0.9, ge=0, le=1)
        """The teacher's discount factor."""
        replay_size: int = Field(2_000, gt=0)
        """The capacity of the teacher's replay buffer."""

    settings: Settings

    def __init__(
        self, settings: Settings, setup: Setup, rng: np.random.Generator, pool: GoalPool
    ) -> None:
        if len(pool) > MAX_GOALS:
            raise InputError(
                f"ACL has an action for each goal, so it requires at most {MAX_GOALS:,} training "
                f"goals, got {len(pool):,}"
            )
        super().__init__(settings, setup, rng, pool)
        self.state = np.zeros(len(setup.features) + _HISTORY_SIZE, np.float32)
        self.teacher = QFunction(settings, len(self.state), len(pool), rng)
        self.replay, self.sample_counts = ReplayBuffer(settings.replay_size), np.zeros(len(pool))
        self.last_returns = np.full(len(pool), setup.reward_bounds.failure)
        ranks = np.argsort(self.sort_by_difficulty(self.slot_counts))
        self.goal_stages = np.searchsorted(_STAGE_ENDS, ranks / len(pool), side="right")
        self.stage, self.successes = 0, list[bool]()

    def needs_budget(self) -> bool:
        return self.settings.schedule != "A"

    def assign(self, count: int) -> Assignments:
        """Select goals of the current stage, epsilon-greedily by the teacher's Q-values."""
        q_values = forward(self.teacher.copy_layers(), self.state[None])[0]
        candidates = np.flatnonzero(self._get_goal_mask())
        greedy_goals = np.resize(candidates[np.argsort(-q_values[candidates])], count)
        is_random = self.rng.random(count) < self.settings.epsilon
        return self.entire(np.where(is_random, self.draw(count, candidates), greedy_goals))

    def observe(self, outcomes: Outcomes) -> None:
        goals, transitions, state = outcomes.assignments.goals, outcomes.transitions, self.state
        rewards = self.compute_teacher_rewards(goals, outcomes.returns)
        self._advance_stage(outcomes.success)
        last_size = self.slot_counts[goals[-1]] / self.slot_counts.max()
        last_return = outcomes.returns[-1] / self.setup.reward_bounds.scale
        history = [last_size, last_return, *state[-_HISTORY_SIZE:-2]]
        final_features = transitions.next_features[transitions.dialogue == len(goals) - 1][-1]
        self.state = np.concatenate([final_features, history], dtype=np.float32)
        row = {
            "features": state,
            "next_features": self.state,
            "next_allowed": self._get_goal_mask(),
        }
        batch = {name: np.tile(value, (len(goals), 1)) for name, value in row.items()}
        batch["actions"] = np.equal(goals[:, None], np.arange(len(self.pool)))
        batch |= {"reward": rewards, "discount": np.full(len(goals), self.settings.discount)}
        self.replay.add(batch)
        self.teacher.fit(self.replay.sample(len(goals) * self.settings.batch_size, self.rng))

    def compute_teacher_rewards(self, goals: np.ndarray, returns: np.ndarray) -> np.ndarray:
        """Record the episodes, and return each goal's gain in return plus its repetition penalty.

        The over-repetition penalty lies between 0 and the failure reward.
        """
        counts = self.sample_counts
        penalties = self.setup.reward_bounds.failure * counts[goals] / (1 + counts.max())
        gains, self.last_returns[goals] = returns - self.last_returns[goals], returns
        np.add.at(counts, goals, 1)
        return gains + penalties

    def _advance_stage(self, success: np.ndarray) -> None:
        window_size = _MASTERY_EPOCHS * self.setup.dialogues_per_epoch
        self.successes = (self.successes + success.tolist())[-window_size:]
        is_mastered = (
            self.settings.schedule == "C"
            and len(self.successes) == window_size
            and np.reshape(self.successes, (_MASTERY_EPOCHS, -1)).mean(1).min() > _MASTERY_THRESHOLD
        )
        if self.stage < self.goal_stages.max() and (
            is_mastered or self.progress >= _STAGE_ENDS[self.stage]
        ):
            self.stage, self.successes = self.stage + 1, []

    def _get_goal_mask(self) -> np.ndarray:
        return (self.goal_stages == self.stage) | (self.settings.schedule == "A")

    def report(self) -> dict[str, float]:
        return {"stage": self.stage, "goals_played": int(np.count_nonzero(self.sample_counts))}
