"""The interface between PPO and its networks."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from convlab_bpl.core.components import Checkpointable
from convlab_bpl.dialogues import Outcomes, Setup
from convlab_bpl.learners.ppo.goal_progress import compute_goal_progress
from convlab_bpl.policies import BasePolicy

if TYPE_CHECKING:
    from convlab_bpl.learners.ppo.updater import Updater

_MASKED_LOGIT_PENALTY = 1e4


class ActorCritic(Checkpointable, ABC):
    """An actor with a logit for each action, and a value function.

    The constructor takes `(settings, setup, rng)`.
    """

    setup: Setup
    network: nn.Module
    """The actor."""
    critic: nn.Module | None
    """The value function, unless the value is an output of `network`."""
    is_recurrent = False
    """Whether a minibatch must hold whole episodes."""

    @abstractmethod
    def compute_outputs(
        self, features: Tensor, action_mask: Tensor, critic_inputs: Tensor, *extra_inputs: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the logits, of shape (row, action), and the values, of shape (row,)."""

    @abstractmethod
    def to_policy(self) -> BasePolicy:
        """Return the greedy policy, with a copy of the actor's weights."""

    @abstractmethod
    def load_policy(self, policy: BasePolicy) -> None:
        """Copy the weights of a policy of this architecture into the actor."""

    def create_compiled_updater(self, has_prior: bool) -> "Updater | None":
        """Return a faster equivalent of `TorchUpdater` for Bernoulli outputs on the CPU, if any.

        `has_prior` is whether the loss will have an `ActionPrior`.
        """
        return None

    def fit_first_epoch(self, features: np.ndarray) -> None:
        """Set input statistics from the first observations, of shape (transition, feature)."""

    def use_training_mode(self, rng: np.random.Generator) -> AbstractContextManager[None]:
        """Return the context of the gradient steps."""
        return nullcontext()

    def apply_extra_gradients(self, learning_rate: float) -> None:
        """Update the weights outside `network` and `critic`, after a backward pass."""

    def prepare_inputs(self, outcomes: Outcomes) -> list[np.ndarray]:
        """Return the arguments of `evaluate_actions`, each with a row for every transition."""
        transitions = outcomes.transitions
        critic_inputs = transitions.features[:, :0].copy()
        if self.critic:
            critic_inputs = np.hstack(
                [transitions.features, compute_goal_progress(outcomes, self.setup)]
            )
        return [transitions.features, transitions.allowed, transitions.actions, critic_inputs]

    def evaluate_actions(
        self, features: Tensor, action_mask: Tensor, actions: Tensor, *other_inputs: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the log_prob of each row's actions, the logits and each row's value.

        The logits of a softmax policy are masked and normalized.
        """
        logits, values = self.compute_outputs(features, action_mask, *other_inputs)
        if self.setup.several_actions:
            logits = logits.contiguous()
            losses = binary_cross_entropy_with_logits(
                logits, actions, action_mask, reduction="none"
            )
            return (-losses).sum(dim=1), logits, values
        logits = (logits - _MASKED_LOGIT_PENALTY * (1 - action_mask)).log_softmax(dim=1)
        return (logits * actions).sum(dim=1), logits, values
