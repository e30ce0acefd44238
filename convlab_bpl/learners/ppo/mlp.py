"""PPO's networks for `learner.network` = `mlp`."""

import numpy as np
import torch
from torch import Tensor

from convlab_bpl.dialogues import Setup
from convlab_bpl.errors import InputError
from convlab_bpl.learners.ppo.goal_progress import get_progress_size
from convlab_bpl.learners.ppo.model import ActorCritic
from convlab_bpl.learners.ppo.numba_updater import NumbaUpdater
from convlab_bpl.learners.ppo.settings import PPOSettings
from convlab_bpl.learners.ppo.slot_weights import SlotWeights, has_slot_actions
from convlab_bpl.networks.torch_mlp import MLP, to_array, to_tensors
from convlab_bpl.networks.weights import HiddenSizes, get_hidden_sizes
from convlab_bpl.policies import BasePolicy, Policy

# Without a lower bound, standardization would amplify a feature that is rare in the first epoch.
_MIN_FEATURE_STD = 0.5


class MLPActorCritic(ActorCritic):
    """An MLP whose last output is the value, unless there is a separate `critic`.

    A task with slot actions may have many slots, so it gets standardized features and
    `SlotWeights`.
    """

    network: MLP

    def __init__(self, settings: PPOSettings, setup: Setup, rng: np.random.Generator) -> None:
        self.setup, feature_count, self.critic = setup, len(setup.features), None
        sizes = [feature_count, *get_hidden_sizes(settings.hidden), len(setup.actions) + 1]
        self.network = MLP(sizes, rng, setup.device)
        self.network.layers[-1][1].data[:-1] += settings.initial_logit
        if settings.critic_hidden:
            self.critic = create_critic(settings.critic_hidden, setup, rng)
        self.slot_weights = SlotWeights(setup) if has_slot_actions(setup) else None
        self.feature_mean = torch.zeros(feature_count, device=setup.device)
        self.feature_std = torch.ones_like(self.feature_mean)

    def create_compiled_updater(self, has_prior: bool) -> NumbaUpdater | None:
        return None if has_prior else NumbaUpdater(self)

    def fit_first_epoch(self, features: np.ndarray) -> None:
        if self.slot_weights:
            [tensor] = to_tensors(self.setup.device, [features])
            self.feature_mean = tensor.mean(dim=0)
            self.feature_std = tensor.std(dim=0, correction=0).clamp(min=_MIN_FEATURE_STD)

    def apply_extra_gradients(self, learning_rate: float) -> None:
        if self.slot_weights:
            self.slot_weights.step(learning_rate)

    def compute_outputs(
        self, features: Tensor, action_mask: Tensor, critic_inputs: Tensor, *extra_inputs: Tensor
    ) -> tuple[Tensor, Tensor]:
        inputs = features
        if self.slot_weights:
            inputs = (features - self.feature_mean).div_(self.feature_std)
        logits, values = self.network(inputs).split([action_mask.shape[1], 1], dim=1)
        if self.critic:
            values = self.critic(critic_inputs)
        if self.slot_weights:
            logits = logits + self.slot_weights.compute_logits(features)
        return logits, values.squeeze(1)

    def load_policy(self, policy: BasePolicy) -> None:
        if self.slot_weights:
            raise InputError("on a single-domain task, PPO cannot start from an initial_policy")
        self.network.load_weights(policy, extra_outputs=1)

    def to_policy(self) -> Policy:
        """Return a copy of the actor, with the standardization and slot weights in its layers."""
        (first_weight, first_bias), *middle, (weight, bias) = self.network.copy_layers()
        first_weight /= to_array(self.feature_std)[:, None]
        first_bias -= to_array(self.feature_mean) @ first_weight
        layers = [(first_weight, first_bias), *middle, (weight[:, :-1].copy(), bias[:-1])]
        if self.slot_weights:
            layers = self.slot_weights.merge_into(layers)
        return Policy(self.setup.features, self.setup.actions, layers, self.setup.several_actions)


def create_critic(hidden: HiddenSizes, setup: Setup, rng: np.random.Generator) -> MLP:
    """Create a value function of the features and the goal's progress."""
    input_size = len(setup.features) + get_progress_size(setup)
    return MLP([input_size, *get_hidden_sizes(hidden), 1], rng, setup.device)
