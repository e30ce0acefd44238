"""The DQN of BPL's section 4.2, with one action in each turn and one gradient step for each."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from convlab_bpl.core.components import import_object
from convlab_bpl.dialogues import Outcomes, Setup, View
from convlab_bpl.errors import InputError
from convlab_bpl.learners.base import Learner, check_initial_network
from convlab_bpl.networks.q_model import QModel, QModelSettings
from convlab_bpl.networks.replay_buffer import Batch, EpisodeReplayBuffer, ReplayBuffer
from convlab_bpl.policies import BasePolicy, best

# The model of each built-in `learner.network`. A `module:Class` network has that of `gru`.
Q_MODELS = {
    "mlp": "convlab_bpl.networks.q_model:MLPQModel",
    "relational": "convlab_bpl.networks.relational_q_model:RelationalQModel",
    "gru": "convlab_bpl.networks.torch_q_model:TorchQModel",
}


class DQN(Learner):
    """Q-learning with a replay buffer, a target network and epsilon-greedy exploration."""

    class Settings(QModelSettings, Learner.Settings):
        """The `learner.*` settings of DQN."""

    settings: Settings
    takes_demonstrations = requires_discrete_actions = True
    recurrence_error: ClassVar[str | None] = None
    """The reason why a subclass cannot train a recurrent network, if it cannot."""

    def __init__(
        self, settings: Settings, setup: Setup, rng: np.random.Generator, extra_inputs: int = 0
    ) -> None:
        super().__init__(settings, setup, rng)
        model_class = import_object(Q_MODELS.get(settings.network, Q_MODELS["gru"]), "model")
        model_setup = replace(setup, features=(*setup.features, *[""] * extra_inputs))
        self.q: QModel = model_class(settings, model_setup, rng)
        if self.q.is_recurrent and self.recurrence_error:
            raise InputError(
                f"{type(self).__name__} requires a learner.network without state, "
                f"got {settings.network!r}: {self.recurrence_error}"
            )
        self.replay = self.create_replay_buffer(settings.replay_size)

    def create_replay_buffer(self, capacity: int) -> ReplayBuffer:
        """Return a buffer of `capacity` transitions, whose samples the network can train on."""
        return (EpisodeReplayBuffer if self.q.is_recurrent else ReplayBuffer)(capacity)

    def policy(self) -> BasePolicy:
        return self.q.to_policy()

    def explore(self, policy: BasePolicy, view: View) -> np.ndarray:
        return self.sample_epsilon_greedy(policy.compute_scores(view), view.allowed)

    def sample_epsilon_greedy(self, q_values: np.ndarray, action_mask: np.ndarray) -> np.ndarray:
        """Return each row's greedy action, or a random one with probability epsilon, one-hot."""
        is_random = self.rng.random((len(q_values), 1)) < self.settings.epsilon
        return best(np.where(is_random, self.rng.random(q_values.shape), q_values), action_mask)

    def start_from(self, policy: BasePolicy) -> None:
        check_initial_network(policy, self.settings.network)
        self.q.load_policy(policy)

    def warm_start(self, outcomes: Outcomes) -> None:
        self.replay.add(self.rows(outcomes))

    def learn(self, outcomes: Outcomes) -> None:
        self.replay.add(self.rows(outcomes))
        self.q.fit(self.batches(len(outcomes.transitions.step)))

    def batches(self, steps: int) -> Batch:
        """Sample the concatenated minibatches for an epoch of `steps` transitions."""
        return self.replay.sample(steps * self.settings.batch_size, self.rng)

    def rows(self, outcomes: Outcomes) -> Batch:
        """Convert rollouts to the columns that `QModel.fit` takes."""
        transitions = outcomes.transitions
        batch = {
            "features": transitions.features,
            "actions": transitions.actions,
            "reward": transitions.reward,
            "discount": np.float32(self.settings.discount) * ~transitions.last,
            "next_features": transitions.next_features,
            "next_allowed": transitions.next_allowed,
        }
        if self.settings.network != "mlp":
            batch["allowed"] = transitions.allowed
        if self.q.is_recurrent:
            batch |= {"episode": transitions.dialogue, "timestep": transitions.step}
        return batch
