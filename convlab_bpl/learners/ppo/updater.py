"""The interface of PPO's action sampling and gradient steps."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from torch import nn

from convlab_bpl.core.components import Checkpointable
from convlab_bpl.dialogues import View
from convlab_bpl.errors import DivergedError
from convlab_bpl.learners.ppo.kernels import LossWeights
from convlab_bpl.learners.ppo.model import ActorCritic
from convlab_bpl.networks.adam import FlatAdam
from convlab_bpl.policies import BasePolicy

MAX_GRADIENT_NORM = 1.0


def get_trainable_parameters(network: nn.Module) -> list[nn.Parameter]:
    """Return the parameters that a `FlatAdam` holds moments for, in its order."""
    return [parameter for parameter in network.parameters() if parameter.requires_grad]


def _create_adam(network: nn.Module) -> FlatAdam:
    return FlatAdam(sum(parameter.numel() for parameter in get_trainable_parameters(network)))


class Updater(Checkpointable, ABC):
    """Samples actions from an `ActorCritic`, and trains it in place with Adam.

    All implementations save the same state, so one can load another's, as when a run is resumed
    on another device.
    """

    _EXCLUDED_FROM_STATE = frozenset({"model", "_optimized"})

    def __init__(self, model: ActorCritic) -> None:
        self.model = model
        self.actor_adam, self.critic_adam = _create_adam(model.network), None
        self._optimized = [(model.network, self.actor_adam)]
        if model.critic:
            self.critic_adam = _create_adam(model.critic)
            self._optimized.append((model.critic, self.critic_adam))

    @abstractmethod
    def sample_actions(
        self, policy: BasePolicy, view: View, rng: np.random.Generator
    ) -> np.ndarray:
        """Sample a mask of shape (episode, action). `policy` is the model's current policy."""

    @abstractmethod
    def evaluate_actions(self, *inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's log_prob and value, for `ActorCritic.evaluate_actions`' arguments."""

    @abstractmethod
    def step(
        self, indices: np.ndarray, weights: LossWeights, learning_rate: float, *columns: np.ndarray
    ) -> None:
        """Take one Adam step on PPO's loss, with the gradient clipped to `MAX_GRADIENT_NORM`.

        Args:
            indices: The rows of the minibatch.
            columns: The inputs of `evaluate_actions`, the old log_probs, the advantages and the
                returns, each with a row for every transition of the epoch.
        """

    def _apply_flat_gradients(
        self, vectors: Sequence[np.ndarray], gradients: Sequence[np.ndarray], learning_rate: float
    ) -> None:
        """Take the Adam step on the actor's and the critic's flat weights, and zero `gradients`."""
        norm = float(np.sqrt(sum(gradient @ gradient for gradient in gradients)))
        if not np.isfinite(norm):
            raise DivergedError("the loss is not finite")
        scale = MAX_GRADIENT_NORM / max(norm, MAX_GRADIENT_NORM)
        for vector, (_, adam), gradient in zip(vectors, self._optimized, gradients, strict=True):
            adam.step(vector, gradient, learning_rate, scale)
