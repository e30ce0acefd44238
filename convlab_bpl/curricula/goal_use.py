"""Measures how much a curriculum's assignments differ from uniformly sampled full goals."""

import numpy as np

from convlab_bpl.core.components import Checkpointable

# The time constant of `recent_counts`, as a fraction of the budget.
_WINDOW_FRACTION = 0.1


class GoalUse(Checkpointable):
    """Counts the shortened goals, and how often a recent goal is sampled again."""

    def __init__(self, goal_count: int, budget: int) -> None:
        self.decay = np.exp(-1 / (_WINDOW_FRACTION * budget))
        self.recent_counts = np.zeros(goal_count)
        self.episode_count = self.shortened_count = 0
        self.pair_count = self.repeat_count = 0.0

    def record_assignments(self, goals: np.ndarray, is_shortened: np.ndarray) -> None:
        """Count a batch of goal indices. `is_shortened` marks those with an incomplete subgoal."""
        self.episode_count += len(goals)
        self.shortened_count += int(is_shortened.sum())
        self.pair_count += len(goals) * float(self.recent_counts.sum())
        self.repeat_count += float(self.recent_counts[goals].sum())
        self.recent_counts *= self.decay ** len(goals)
        np.add.at(self.recent_counts, goals, 1)

    def get_summary(self) -> dict[str, float]:
        """Return the fractions of shortened episodes and of the pool that is in use.

        Two samples from n goals are equal with probability 1 / n, so pairs / repeats estimates n.
        """
        pairs, repeats, pool_size = self.pair_count, self.repeat_count, len(self.recent_counts)
        return {
            "shortened_goals": self.shortened_count / max(1, self.episode_count),
            "pool_in_use": pairs / max(repeats * pool_size, pairs) if pairs else 1,
        }
