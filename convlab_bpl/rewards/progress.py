"""A dense reward, with a bonus for each achieved slot."""

import numpy as np

from convlab_bpl.dialogues import Outcomes, RewardBounds
from convlab_bpl.rewards.base import Reward

SLOT_BONUS = 5.0


class Progress(Reward):
    """The base reward, plus `SLOT_BONUS` for each goal slot at the step that first achieves it.

    A slot that is lost and achieved again gets no second bonus, which would reward loops.
    """

    def pay(self, outcomes: Outcomes) -> np.ndarray:
        transitions, row_count = outcomes.transitions, len(outcomes.met)
        rows, slots = np.nonzero(outcomes.met.reshape(row_count, -1))
        keys = transitions.dialogue[rows] * outcomes.met[0].size + slots
        # An episode's rows are in time order, and `unique` returns each key's first index.
        _, first_indices = np.unique(keys, return_index=True)
        return transitions.reward + SLOT_BONUS * np.bincount(
            rows[first_indices], minlength=row_count
        )

    def bounds(self, max_slots: int) -> RewardBounds:
        return super().bounds(max_slots)._replace(highest=self.success + SLOT_BONUS * max_slots)
