"""Deep Dyna-Q (Peng et al. 2018): DQN that also trains on the rollouts of a world model."""

import math

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from convlab_bpl.dialogues import Outcomes, Setup
from convlab_bpl.errors import InputError
from convlab_bpl.learners.ddq.world_model import BATCH_SIZE, WorldModel
from convlab_bpl.learners.dqn import DQN
from convlab_bpl.networks.q_model import require_cpu
from convlab_bpl.networks.replay_buffer import Batch, ReplayBuffer, mix_batches
from convlab_bpl.policies.base import ArrayView


class DDQ(DQN):
    """DQN with planning: half of each update comes from a buffer of model-generated transitions."""

    class Settings(DQN.Settings):
        """The `learner.*` settings of DDQ."""

        planning: int = Field(4, ge=1)
        """The number of model-generated transitions for each real one (the paper's K - 1)."""
        horizon: PositiveInt = 4
        """The maximum length of a model rollout, which starts from a real state."""
        imagined_size: PositiveInt = 5_000
        """The capacity of the buffer of model-generated transitions."""
        model_rate: PositiveFloat = 0.003
        """The learning rate of the world model."""
        model_steps: PositiveInt = 4
        """The world model's gradient steps in each epoch."""
        pretraining_steps: NonNegativeInt = 300
        """The world model's gradient steps on the demonstrations."""

    settings: Settings
    recurrence_error = "its model rollouts start from single states, which have no history"

    def __init__(self, settings: Settings, setup: Setup, rng: np.random.Generator) -> None:
        require_cpu(setup, "DDQ's world model")
        if settings.network == "relational":
            raise InputError(
                "DDQ requires a learner.network other than 'relational': its world model predicts "
                "action masks that may have several active domains"
            )
        super().__init__(settings, setup, rng)
        self.model = WorldModel(setup, settings.hidden, settings.model_rate, rng)
        self.model_buffer = ReplayBuffer(settings.imagined_size)
        # The model may generate states that never occur, whose values no real transition bounds.
        self.q.max_q_value = setup.reward_bounds.highest

    def rows(self, outcomes: Outcomes) -> Batch:
        """Add the action mask and the goal's slots, which the world model sees as a user does."""
        slots, transitions = outcomes.assignments.slots, outcomes.transitions
        goals = np.stack([slots, outcomes.requests], axis=1).reshape(len(slots), -1)
        return super().rows(outcomes) | {
            "goal": goals[transitions.dialogue],
            "allowed": transitions.allowed,
        }

    def warm_start(self, outcomes: Outcomes) -> None:
        super().warm_start(outcomes)
        for _ in range(self.settings.pretraining_steps):
            self.model.fit(self.replay.sample(BATCH_SIZE, self.rng))

    def batches(self, steps: int) -> Batch:
        settings = self.settings
        self.model.fit(self.replay.sample(settings.model_steps * BATCH_SIZE, self.rng))
        self.generate_model_rollouts(math.ceil(steps * settings.planning / settings.horizon))
        model_batch = self.model_buffer.sample(steps * settings.batch_size, self.rng)
        return mix_batches([super().batches(steps), model_batch], self.rng)

    def generate_model_rollouts(self, rollout_count: int) -> None:
        """Roll out the world model from `rollout_count` real states, and fill `model_buffer`."""
        policy, batch = self.policy(), self.replay.sample(rollout_count, self.rng)
        for _ in range(self.settings.horizon):
            q_values = policy.compute_scores(ArrayView(batch["features"], batch["allowed"]))
            batch["actions"] = self.sample_epsilon_greedy(q_values, batch["allowed"])
            batch |= self.model.predict(batch)
            done_probs = batch.pop("done_prob")
            self.model_buffer.add(batch | {"discount": self.settings.discount * (1 - done_probs)})
            batch |= {"features": batch["next_features"], "allowed": batch["next_allowed"]}
            batch = {name: column[done_probs <= 0.5] for name, column in batch.items()}
            if not len(batch["features"]):
                break
