"""The reward of ConvLab-2's `MultiWozEvaluator.get_reward`, computed from the achieved slots."""

import numpy as np

from convlab_bpl.dialogues import Outcomes, RewardBounds
from convlab_bpl.rewards.base import Reward

TASK_REWARD, DOMAIN_REWARD = 40.0, 5.0


class ConvLab2(Reward):
    """40 for each step after which the task is solved, 5 if only the current domain is, else -1.

    The current domains are those with the latest newly achieved slots. Failure has no penalty.
    """

    def pay(self, outcomes: Outcomes) -> np.ndarray:
        transitions = outcomes.transitions
        achieved = outcomes.met
        slots = outcomes.assignments.slots
        is_solved = (achieved == slots[transitions.dialogue]).all(axis=2)
        previous, current_domains = np.zeros_like(slots), np.zeros(slots.shape[:2], bool)
        is_current = np.zeros_like(is_solved)
        for step in range(transitions.step.max() + 1):
            rows = np.flatnonzero(transitions.step == step)
            episodes = transitions.dialogue[rows]
            has_new_slot = (achieved[rows] & ~previous[episodes]).any(axis=2)
            advanced = has_new_slot.any(axis=1)
            current_domains[episodes[advanced]] = has_new_slot[advanced]
            previous[episodes], is_current[rows] = achieved[rows], current_domains[episodes]
        domain_solved = is_current.any(axis=1) & (is_solved | ~is_current).all(axis=1)
        task_solved = outcomes.success[transitions.dialogue] & (
            is_solved.all(axis=1) | transitions.last
        )
        return np.select([task_solved, domain_solved], [TASK_REWARD, DOMAIN_REWARD], self.turn)

    def bounds(self, max_slots: int) -> RewardBounds:
        highest = TASK_REWARD * (self.max_turns // 2 + 1)
        return super().bounds(max_slots)._replace(lowest=self.turn, highest=highest)
