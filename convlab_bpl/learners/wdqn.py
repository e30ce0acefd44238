"""Warm-started DQN (Lee et al. 2019): half of each update comes from the demonstrations."""

import numpy as np

from convlab_bpl.dialogues import Outcomes, Setup
from convlab_bpl.learners.dqn import DQN
from convlab_bpl.networks.replay_buffer import Batch, mix_batches


class WDQN(DQN):
    """DQN with a second replay buffer, which keeps the demonstrations for the whole run."""

    needs_demonstrations = True

    def __init__(self, settings: DQN.Settings, setup: Setup, rng: np.random.Generator) -> None:
        super().__init__(settings, setup, rng)
        self.demonstrations = self.create_replay_buffer(0)

    def warm_start(self, outcomes: Outcomes) -> None:
        self.demonstrations = self.create_replay_buffer(len(outcomes.transitions.step))
        self.demonstrations.add(self.rows(outcomes))

    def batches(self, steps: int) -> Batch:
        expert_batch = self.demonstrations.sample(steps * self.settings.batch_size, self.rng)
        return mix_batches([super().batches(steps), expert_batch], self.rng)
