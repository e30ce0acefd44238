"""The policy of `learner.network` = `relational`, and its compiled passes over a batch."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from convlab_bpl.dialogues import View
from convlab_bpl.errors import InputError
from convlab_bpl.policies import relational_kernels as kernels
from convlab_bpl.policies.base import BasePolicy
from convlab_bpl.policies.relations import Graph, Relations, build_relations


class RelationalWeights(NamedTuple):
    """The weights of a relational network, or their gradients."""

    embeddings: np.ndarray
    """Shape (relation, hidden + act class): what a link adds to its node."""
    output_weights: np.ndarray
    """Shape (act class, hidden)."""

    @classmethod
    def create_zeros(cls, relations: Relations, hidden: int) -> Self:
        """Return zero weights for nodes with `hidden` ReLU units."""
        class_count = len(relations.act_classes)
        shapes = (len(relations.relations), hidden + class_count), (class_count, hidden)
        return cls(*(np.zeros(shape, np.float32) for shape in shapes))


def find_active_domains(graph: Graph, action_mask: np.ndarray) -> np.ndarray:
    """Return the index of the domain whose acts each row of `action_mask` allows."""
    if action_mask.shape[1:] != graph.action_domains.shape:  # Kernels do not check bounds.
        raise InputError(
            f"expected a mask of {len(graph.action_domains)} actions, got {action_mask.shape}"
        )
    domains = np.empty(len(action_mask), np.uint32)
    if not kernels.find_active_domains(graph.action_domains, action_mask, domains):
        raise InputError(
            "a relational network reads the active domain from the action mask: expected "
            "mask = true, got a mask with several domains. `export` makes a copy that needs no mask"
        )
    return domains


class ForwardPass:
    """The `scores` of a batch, with shape (row, action). Other domains' actions score 0."""

    def __init__(
        self, graph: Graph, weights: RelationalWeights, features: np.ndarray, domains: np.ndarray
    ) -> None:
        self._graph, self._weights, self._inputs = graph, weights, (features, domains)
        shape = len(features), graph.node_counts.max(), weights.embeddings.shape[1]
        self._activations = np.empty(shape, np.float32)
        self._head_buffer = np.empty(len(graph.heads), np.float32)
        self.scores = np.zeros((len(features), len(graph.action_domains)), np.float32)
        kernels.run_forward(
            graph, *weights, *self._inputs, self._activations, self._head_buffer, self.scores
        )

    def add_gradients(self, score_grads: np.ndarray, gradients: RelationalWeights) -> None:
        """Backpropagate `score_grads`, which has the shape of `scores`, into `gradients`."""
        buffers = self._head_buffer, np.empty(self._activations.shape[1:], np.float32)
        forward_arrays = self._weights.output_weights, *self._inputs, self._activations
        kernels.run_backward(self._graph, *forward_arrays, score_grads, *buffers, *gradients)


class RelationalPolicy(BasePolicy):
    """Scores the active domain's acts with weights that all domains and slots share."""

    architecture = "relational"

    def __init__(
        self,
        features: Sequence[str],
        actions: Sequence[str],
        weights: RelationalWeights,
        several: bool,
    ) -> None:
        self.features, self.actions = tuple(features), tuple(actions)
        self.weights, self.several = weights, several
        self.relations = build_relations(self.features, self.actions)

    def compute_scores(self, view: View) -> np.ndarray:
        graph, features = self.relations.graph, np.ascontiguousarray(view.features, np.float32)
        domains = find_active_domains(graph, np.ascontiguousarray(view.allowed, bool))
        if features.shape != (expected := (len(domains), len(self.features))):
            raise InputError(f"expected features of shape {expected}, got {features.shape}")
        return ForwardPass(graph, self.weights, features, domains).scores

    def get_tensors(self) -> dict[str, np.ndarray]:
        return self.weights._asdict()

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, np.ndarray], **metadata: Any) -> Self:
        weights = RelationalWeights(**{k: np.asarray(v, np.float32) for k, v in tensors.items()})
        policy = cls(weights=weights, **metadata)
        hidden = weights.output_weights.size // len(policy.relations.act_classes)
        expected = [
            array.shape for array in RelationalWeights.create_zeros(policy.relations, hidden)
        ]
        if (actual := [array.shape for array in weights]) != expected:
            raise InputError(f"expected relational weights of shapes {expected}, got {actual}")
        return policy
