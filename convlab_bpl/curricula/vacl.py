"""VACL (Zhao et al. 2022), reconstructed: difficulty levels from returns, with level skipping."""

import numpy as np
from pydantic import Field, PositiveInt

from convlab_bpl.curricula.base import Curriculum
from convlab_bpl.dialogues import Assignments, Outcomes, Setup
from convlab_bpl.goals import GoalPool


class VACL(Curriculum):
    """Groups goals into levels by mean return. A success skips ahead; a failure goes back one."""

    class Settings(Curriculum.Settings):
        """The `curriculum.*` settings of VACL."""

        levels: PositiveInt = 10
        """The number of difficulty levels."""
        rate: float = Field(0.5, gt=0, le=1)
        """The weight of the latest return in each goal's moving average."""

    settings: Settings

    def __init__(
        self, settings: Settings, setup: Setup, rng: np.random.Generator, pool: GoalPool
    ) -> None:
        super().__init__(settings, setup, rng, pool)
        self.mean_returns = np.full(len(pool), np.nan)
        self.level, self.level_failed = 0, np.zeros(min(settings.levels, len(pool)), bool)

    def assign(self, count: int) -> Assignments:
        order = self.sort_by_difficulty(self.get_learned_difficulty())
        return self.entire(
            self.draw(count, np.array_split(order, len(self.level_failed))[self.level])
        )

    def observe(self, outcomes: Outcomes) -> None:
        self.warm_start(outcomes)
        max_level = len(self.level_failed) - 1
        self.level_failed[self.level] = has_failed = outcomes.success.mean() <= 0.5
        if has_failed:
            self.level = max(0, self.level - 1)
        elif self.level == max_level:
            self.level = int(self.level_failed.argmax())
        else:
            return_fraction = outcomes.returns.mean() / outcomes.prizes.mean()
            self.level += max(1, int((max_level - self.level) * return_fraction))

    def warm_start(self, outcomes: Outcomes) -> None:
        goals, new = outcomes.assignments.goals, outcomes.returns
        old = self.mean_returns[goals]
        self.mean_returns[goals] = np.where(
            np.isnan(old), new, old + self.settings.rate * (new - old)
        )

    def get_learned_difficulty(self) -> np.ndarray:
        """Return each goal's difficulty, from 0 to 1. An unseen goal gets the mean of its size."""
        is_seen, sizes = ~np.isnan(self.mean_returns), self.slot_counts
        seen_sizes, size_indices = np.unique(sizes[is_seen], return_inverse=True)
        size_means = np.bincount(size_indices, self.mean_returns[is_seen]) / np.bincount(
            size_indices
        )
        estimates = np.interp(sizes, seen_sizes, size_means) if is_seen.any() else -sizes
        success_reward = self.setup.reward_bounds.success
        return (success_reward - np.where(is_seen, self.mean_returns, estimates)) / (
            2 * success_reward
        )

    def report(self) -> dict[str, float]:
        return {"level": self.level}
