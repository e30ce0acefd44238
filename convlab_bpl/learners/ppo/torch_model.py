"""PPO's networks for `learner.network` = `gru` or `module:Class`."""

from contextlib import AbstractContextManager

import numpy as np
from torch import Tensor

from convlab_bpl.dialogues import Outcomes, Setup
from convlab_bpl.learners.ppo.mlp import create_critic
from convlab_bpl.learners.ppo.model import ActorCritic
from convlab_bpl.learners.ppo.settings import PPOSettings
from convlab_bpl.networks.torch_mlp import MLP
from convlab_bpl.networks.trainable_network import TrainableNetwork
from convlab_bpl.policies import BasePolicy


class TorchActorCritic(ActorCritic):
    """A torch module as the actor. The critic is a separate MLP, so the module outputs no value."""

    _EXCLUDED_FROM_STATE = ActorCritic._EXCLUDED_FROM_STATE | {"is_recurrent"}
    network: TrainableNetwork
    critic: MLP

    def __init__(self, settings: PPOSettings, setup: Setup, rng: np.random.Generator) -> None:
        self.setup = setup
        self.network = TrainableNetwork(settings.network, settings.hidden, setup, rng)
        self.network.output_offset.fill_(settings.initial_logit)
        self.critic = create_critic(settings.critic_hidden or settings.hidden, setup, rng)
        self.is_recurrent = self.network.is_recurrent

    def prepare_inputs(self, outcomes: Outcomes) -> list[np.ndarray]:
        transitions = outcomes.transitions
        return [*super().prepare_inputs(outcomes), transitions.dialogue, transitions.step]

    def compute_outputs(
        self, features: Tensor, action_mask: Tensor, critic_inputs: Tensor, *extra_inputs: Tensor
    ) -> tuple[Tensor, Tensor]:
        logits = self.network.score_episodes(features, action_mask, *extra_inputs)
        # A checkpoint has one Adam step count for the actor, so even a parameter that this
        # minibatch does not use needs a gradient.
        zero = 0 * sum(parameter.flatten()[:1].sum() for parameter in self.network.parameters())
        return logits + zero, self.critic(critic_inputs).squeeze(1)

    def use_training_mode(self, rng: np.random.Generator) -> AbstractContextManager[None]:
        return self.network.use_training_mode(rng)

    def to_policy(self) -> BasePolicy:
        return self.network.to_policy(self.setup, self.setup.several_actions)

    def load_policy(self, policy: BasePolicy) -> None:
        self.network.load_policy(policy)
