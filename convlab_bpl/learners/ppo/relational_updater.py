"""PPO's action sampling and gradient steps for the relational network, compiled for the CPU.

`TorchUpdater.compute_loss` defines the loss, and a test checks that the two updaters agree.
"""

from typing import TYPE_CHECKING

import numpy as np

from convlab_bpl.dialogues import View
from convlab_bpl.learners.ppo import relational_kernels as kernels
from convlab_bpl.learners.ppo.kernels import ActionPrior, FlatNetwork, LossWeights
from convlab_bpl.learners.ppo.updater import Updater
from convlab_bpl.networks.sparse import ActivationCache, Array
from convlab_bpl.policies import BasePolicy
from convlab_bpl.policies.relational import ForwardPass, find_active_domains

if TYPE_CHECKING:
    from convlab_bpl.learners.ppo.relational import RelationalActorCritic


class RelationalUpdater(Updater):
    """Updates the flat vectors of a `RelationalActorCritic`. Its minibatches need one thread."""

    _EXCLUDED_FROM_STATE = Updater._EXCLUDED_FROM_STATE | {
        *("_actor", "_actor_gradient", "_weights", "_weight_gradients", "_critic")
    }

    def __init__(self, model: "RelationalActorCritic") -> None:
        super().__init__(model)
        self._actor = actor = model.network
        self._actor_gradient = np.zeros_like(actor.vector)
        self._weights = actor.split_vector(actor.vector)
        self._weight_gradients = actor.split_vector(self._actor_gradient)
        vector, cache = model.critic.vector, ActivationCache.from_sizes(model.critic.sizes)
        self._critic = FlatNetwork(vector, np.zeros_like(vector), cache)

    def sample_actions(self, policy: BasePolicy, view: View, rng: np.random.Generator) -> Array:
        logits, actions = policy.compute_scores(view)[view.allowed], np.zeros_like(view.allowed)
        # u < sigmoid(logit), with both sides mapped from (0, 1) to (-1, 1).
        actions[view.allowed] = rng.random(len(logits), np.float32) * 2 - 1 < np.tanh(logits / 2)
        return actions

    def evaluate_actions(self, *inputs: Array) -> tuple[Array, Array]:
        features, action_mask, actions, critic_inputs = inputs
        log_probs, values = np.empty((2, len(features)), np.float32)
        logits = self._run_actor(features, action_mask).scores
        kernels.compute_log_probs(logits, action_mask, actions, log_probs, np.empty_like(logits))
        kernels.compute_values(self._critic, critic_inputs, values)
        return log_probs, values

    def step(
        self, indices: Array, weights: LossWeights, learning_rate: float, *columns: Array
    ) -> None:
        features, action_mask, actions, critic_inputs, old_log_probs, advantages, returns = (
            column[indices] for column in columns
        )
        forward, log_probs = self._run_actor(features, action_mask), np.empty_like(old_log_probs)
        grads = np.zeros_like(forward.scores)
        kernels.compute_log_probs(forward.scores, action_mask, actions, log_probs, grads)
        ratios = np.exp(log_probs - old_log_probs)
        is_clipped = np.where(advantages > 0, ratios - 1, 1 - ratios) > weights.clip
        policy_weights = np.where(is_clipped, 0, ratios * advantages)
        weights = weights.take_rows(indices)
        if not weights.prior:
            ones = np.ones(actions.shape[1], np.float32)
            weights = weights._replace(prior=ActionPrior(ones, ones, np.zeros_like(log_probs)))
        kernels.compute_logit_gradients(
            forward.scores, action_mask, actions, policy_weights, weights, grads
        )
        forward.add_gradients(grads, self._weight_gradients)
        kernels.accumulate_value_gradients(self._critic, critic_inputs, returns)
        self._apply_flat_gradients(
            (self._actor.vector, self._critic.weights),
            (self._actor_gradient, self._critic.gradient),
            learning_rate,
        )

    def _run_actor(self, features: Array, action_mask: Array) -> ForwardPass:
        graph = self._actor.graph
        return ForwardPass(graph, self._weights, features, find_active_domains(graph, action_mask))
