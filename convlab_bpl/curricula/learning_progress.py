"""Learning progress (Kanitscheider et al. 2021), with the goals of each size as one task."""

import numpy as np
from pydantic import Field

from convlab_bpl.curricula.base import Curriculum
from convlab_bpl.dialogues import Assignments, Outcomes, Setup
from convlab_bpl.goals.pool import GoalPool, count_slots

# The paper's p_θ, which magnifies changes of a rate near 0.
_THETA = 0.1


class LearningProgress(Curriculum):
    """Prefers the goal sizes whose fast and slow moving averages of completion differ most."""

    class Settings(Curriculum.Settings):
        """The `curriculum.*` settings of LearningProgress."""

        rate: float = Field(0.1, gt=0, lt=1)
        """The weight of the latest epoch in both moving averages."""

    settings: Settings

    def __init__(
        self, settings: Settings, setup: Setup, rng: np.random.Generator, pool: GoalPool
    ) -> None:
        super().__init__(settings, setup, rng, pool)
        sizes, self.goal_tasks = np.unique(self.slot_counts, return_inverse=True)
        self.fast_average, self.slow_average = np.zeros((2, len(sizes)))

    def assign(self, count: int) -> Assignments:
        weights = self.compute_task_weights()[self.goal_tasks]
        return self.entire(self.rng.choice(len(weights), count, p=weights / weights.sum()))

    def compute_task_weights(self) -> np.ndarray:
        """Return the sigmoid of each task's standardized learning progress."""
        progress = np.abs(_rescale_rates(self.fast_average) - _rescale_rates(self.slow_average))
        return 1 / (1 + np.exp((progress.mean() - progress) / (progress.std() or 1)))

    def observe(self, outcomes: Outcomes) -> None:
        """Average the fraction of slots achieved, since the success rate is 0 on long goals."""
        done, fast, slow = outcomes.transitions.last, self.fast_average, self.slow_average
        goals = outcomes.assignments.goals[outcomes.transitions.dialogue[done]]
        completion = count_slots(outcomes.met[done]) / self.slot_counts[goals]
        tasks, task_indices = np.unique(self.goal_tasks[goals], return_inverse=True)
        means = np.bincount(task_indices, completion) / np.bincount(task_indices)
        fast[tasks] += self.settings.rate * (means - fast[tasks])
        slow[tasks] += self.settings.rate * (fast[tasks] - slow[tasks])


def _rescale_rates(rates: np.ndarray) -> np.ndarray:
    return (1 - _THETA) * rates / (rates + _THETA * (1 - 2 * rates))
