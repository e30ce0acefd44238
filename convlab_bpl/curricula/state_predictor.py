"""Measures the novelty of a transition as the error of predicting its next state.

As in SDPL (Liu et al. 2021), an encoder embeds states, and a forward model predicts the next
embedding from the current one and the action. Trained on that error alone, the encoder would
collapse to a constant. So it is trained through an inverse model, which predicts the action from
two consecutive states (Pathak et al. 2017).
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, normalize

from convlab_bpl.core.components import Checkpointable
from convlab_bpl.dialogues import Setup, Transitions
from convlab_bpl.networks.torch_mlp import MLP, apply_gradients, to_array, to_tensors

_EMBEDDING_SIZE, _LEARNING_RATE = 80, 0.001
# The weight of the latest batch in the moving average of the error.
_MEAN_ERROR_RATE = 0.1


class StatePredictor(Checkpointable):
    """The forward model that SDPL, the curiosity bonus and BPL's evolution rule E share."""

    def __init__(self, setup: Setup, rng: np.random.Generator) -> None:
        self.setup, width, action_count = setup, _EMBEDDING_SIZE, len(setup.actions)
        self.encoder = MLP([len(setup.features), width], rng, setup.device)
        self.forward = MLP([width + action_count, width, width], rng, setup.device)
        self.inverse = MLP([2 * width, action_count], rng, setup.device)
        parameters = [
            p for mlp in (self.encoder, self.forward, self.inverse) for p in mlp.parameters()
        ]
        self.optimizer = torch.optim.Adam(parameters, _LEARNING_RATE, fused=True)
        self.mean_error: float | None = None

    def learn(self, transitions: Transitions) -> np.ndarray:
        """Take one gradient step, and return each transition's normalized error before the step.

        The errors fall about a hundredfold in a run. The normalized error, `Outcomes.surprise`, is
        error / (error + recent mean error), so it is always 0.5 for an average error.
        """
        arrays = transitions.features, transitions.actions, transitions.next_features
        states, actions, next_states = to_tensors(self.setup.device, arrays)
        embeddings, next_embeddings = self._embed_states(states), self._embed_states(next_states)
        errors = self._compute_forward_errors(
            embeddings.detach(), actions, next_embeddings.detach()
        )
        action_logits = self.inverse(torch.cat([embeddings, next_embeddings], dim=1))
        loss = errors.mean() + binary_cross_entropy_with_logits(action_logits, actions)
        apply_gradients(self.optimizer, loss)
        batch_mean = errors.mean().item()
        old_mean = batch_mean if self.mean_error is None else self.mean_error
        self.mean_error = old_mean + _MEAN_ERROR_RATE * (batch_mean - old_mean)
        return to_array(errors / (errors + self.mean_error + 1e-12))

    @torch.no_grad()
    def compute_errors(
        self, features: np.ndarray, actions: np.ndarray, next_features: np.ndarray
    ) -> np.ndarray:
        """Return each transition's prediction error, from 0 to 1, without training."""
        states, action_tensor, next_states = to_tensors(
            self.setup.device, (features, actions, next_features)
        )
        embeddings, next_embeddings = self._embed_states(states), self._embed_states(next_states)
        return to_array(self._compute_forward_errors(embeddings, action_tensor, next_embeddings))

    def _embed_states(self, states: Tensor) -> Tensor:
        return normalize(self.encoder(states).tanh())

    def _compute_forward_errors(
        self, embeddings: Tensor, actions: Tensor, next_embeddings: Tensor
    ) -> Tensor:
        predicted = normalize(self.forward(torch.cat([embeddings, actions], dim=1)))
        # The squared distance between unit vectors is at most 4.
        return (predicted - next_embeddings).square().sum(dim=1) / 4
