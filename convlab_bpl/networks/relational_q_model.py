"""DQN's update for `learner.network` = `relational`."""

import math
from collections.abc import Mapping

import numpy as np

from convlab_bpl.dialogues import Setup
from convlab_bpl.errors import DivergedError
from convlab_bpl.networks.adam import FlatAdam
from convlab_bpl.networks.q_model import QModel, QModelSettings, require_cpu
from convlab_bpl.networks.relational_weights import get_policy_weights, init_vector, split_vector
from convlab_bpl.policies import BasePolicy
from convlab_bpl.policies.base import ArrayView
from convlab_bpl.policies.relational import (
    ForwardPass,
    RelationalPolicy,
    RelationalWeights,
    find_active_domains,
)
from convlab_bpl.policies.relations import build_relations

# Outputs are in units of the reward's scale, so at the full rate one step would change a Q-value
# by more than a turn's cost.
_LEARNING_RATE_FACTOR = 0.06


class RelationalQModel(QModel):
    """An action's Q-value is the state's value plus the scores of its acts. Adam trains it.

    The network's outputs are in units of `RewardBounds.scale`.
    """

    _EXCLUDED_FROM_STATE = QModel._EXCLUDED_FROM_STATE | {"relations", "max_q_value"}

    def __init__(self, settings: QModelSettings, setup: Setup, rng: np.random.Generator) -> None:
        require_cpu(setup, "DQN with learner.network = 'relational'")
        self.settings, self.setup = settings, setup
        self.relations = build_relations(setup.features, setup.actions)
        self.weights = init_vector(self.relations, settings.slot_hidden, 0, rng)
        self.target_weights, self.adam = self.weights.copy(), FlatAdam(len(self.weights))

    def to_policy(self) -> RelationalPolicy:
        return self._create_policy(self.weights)

    def load_policy(self, policy: BasePolicy) -> None:
        weights = get_policy_weights(policy, self.settings.slot_hidden)
        self.weights[:] = np.concatenate([array.ravel() for array in weights])
        self._scale_outputs(self.weights, 1 / self.setup.reward_bounds.scale)
        self.target_weights[:] = self.weights

    def fit(self, batch: Mapping[str, np.ndarray]) -> None:
        settings, graph = self.settings, self.relations.graph
        next_view = ArrayView(batch["next_features"], batch["next_allowed"])
        next_scores = self._create_policy(self.target_weights).compute_scores(next_view)
        next_values = np.where(next_view.allowed, next_scores, -np.inf).max(axis=1)
        targets = batch["reward"] + batch["discount"] * next_values.clip(max=self.max_q_value)
        targets /= self.setup.reward_bounds.scale
        features = np.ascontiguousarray(batch["features"], np.float32)
        domains = find_active_domains(graph, np.asarray(batch["allowed"], bool))
        actions, gradient = batch["actions"].argmax(axis=1), np.zeros_like(self.weights)
        weights, gradients = self._split_vector(self.weights), self._split_vector(gradient)
        for start in range(0, len(targets), settings.batch_size):
            rows = slice(start, start + settings.batch_size)
            forward = ForwardPass(graph, weights, features[rows], domains[rows])
            taken = np.arange(len(forward.scores)), actions[rows]
            score_grads = np.zeros_like(forward.scores)
            score_grads[taken] = 2 / settings.batch_size * (forward.scores[taken] - targets[rows])
            forward.add_gradients(score_grads, gradients)
            self.adam.step(self.weights, gradient, _LEARNING_RATE_FACTOR * settings.learning_rate)
        if not np.isfinite(self.weights).all():
            raise DivergedError("the loss is not finite")
        tau = 1 - (1 - settings.target_rate) ** math.ceil(len(targets) / settings.batch_size)
        self.target_weights += tau * (self.weights - self.target_weights)

    def _create_policy(self, vector: np.ndarray) -> RelationalPolicy:
        weights = self._scale_outputs(vector.copy(), self.setup.reward_bounds.scale)
        return RelationalPolicy(self.setup.features, self.setup.actions, weights, several=False)

    def _scale_outputs(self, vector: np.ndarray, factor: float) -> RelationalWeights:
        """Multiply the network's outputs by `factor`, in place. Return the weights as views."""
        embeddings, output_weights = weights = self._split_vector(vector)
        embeddings[:, self.settings.slot_hidden :] *= factor
        output_weights *= factor
        return weights

    def _split_vector(self, vector: np.ndarray) -> RelationalWeights:
        return split_vector(vector, self.relations, self.settings.slot_hidden)
