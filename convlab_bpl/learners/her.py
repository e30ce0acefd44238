"""Hindsight experience replay for dialogue: T-HER (Lu et al. 2019), reconstructed."""

import numpy as np
from pydantic import Field

from convlab_bpl.dialogues import Outcomes
from convlab_bpl.goals.pool import count_slots
from convlab_bpl.learners.dqn import DQN
from convlab_bpl.networks.replay_buffer import Batch


class HER(DQN):
    """DQN that also replays prefixes of each episode as successes on their achieved slots."""

    class Settings(DQN.Settings):
        """The `learner.*` settings of HER."""

        hindsight: float = Field(1.0, gt=0, le=1)
        """The reward of a relabeled success, as a fraction of the base reward for its slots."""

    settings: Settings
    recurrence_error = "it replays relabeled transitions without the rest of their episodes"

    def rows(self, outcomes: Outcomes) -> Batch:
        """Add a terminal copy of each transition that achieves more slots than any before it.

        The policy never observes the goal, so the earlier transitions need no copy.
        """
        batch, achieved = super().rows(outcomes), count_slots(outcomes.met)
        steps, episodes = outcomes.transitions.step, outcomes.transitions.dialogue
        history = np.zeros((steps.max() + 2, len(outcomes.success)), int)
        history[steps + 1, episodes] = achieved
        is_new_maximum = achieved > np.maximum.accumulate(history)[steps, episodes]
        selected = is_new_maximum & ~(outcomes.transitions.last & outcomes.success[episodes])
        slot_rewards = (
            self.settings.hindsight * outcomes.prizes / count_slots(outcomes.assignments.slots)
        )
        relabeled = {name: column[selected] for name, column in batch.items()}
        relabeled["reward"] = (slot_rewards[episodes] * achieved)[selected].astype(np.float32)
        relabeled["discount"][:] = 0
        return {name: np.concatenate([batch[name], relabeled[name]]) for name in batch}
