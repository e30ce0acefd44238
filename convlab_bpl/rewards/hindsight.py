"""Hindsight relabeling for a learner without a replay buffer, such as PPO."""

import numpy as np

from convlab_bpl.dialogues import Outcomes
from convlab_bpl.goals.pool import count_slots
from convlab_bpl.rewards.base import Reward


class Hindsight(Reward):
    """Relabels a failed episode as a success on its achieved slots.

    The relabeled episode ends at the first step with the most achieved slots, and later steps get
    0. An episode that achieved no slot remains a failure.
    """

    def pay(self, outcomes: Outcomes) -> np.ndarray:
        transitions, achieved = outcomes.transitions, count_slots(outcomes.met)
        steps, episodes = transitions.step, transitions.dialogue
        end_rows = np.lexsort((-steps, achieved, episodes))[np.cumsum(np.bincount(episodes)) - 1]
        final_rewards = (
            outcomes.prizes * achieved[end_rows] / count_slots(outcomes.assignments.slots)
        )
        rewards = self.turn * (steps < steps[end_rows][episodes])
        rewards[end_rows] = final_rewards
        is_done = np.bincount(episodes, transitions.last) > 0
        is_relabeled = is_done & ~outcomes.success & (final_rewards > 0)
        return np.where(is_relabeled[episodes], rewards, transitions.reward)
