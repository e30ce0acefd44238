"""The relational network as a torch module, which defines what its kernels compute."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from convlab_bpl.networks.relational_weights import split_vector
from convlab_bpl.policies.relational import find_active_domains
from convlab_bpl.policies.relational_kernels import ALWAYS
from convlab_bpl.policies.relations import CONTEXT_NODE, Relations


class RelationalModule(nn.Module):
    """Maps features and an action mask to scores. Other domains' actions score 0.

    On the CPU, the parameters are views of the flat array `vector`, which kernels can update.
    """

    def __init__(self, relations: Relations, hidden: int, vector: np.ndarray, device: str) -> None:
        super().__init__()
        self.graph, self.vector = relations.graph, vector
        self.split_vector = partial(split_vector, relations=relations, hidden=hidden)
        self.embeddings, self.output_weights = (
            nn.Parameter(torch.from_numpy(array).to(device)) for array in self.split_vector(vector)
        )

    def forward(self, features: Tensor, action_mask: Tensor) -> Tensor:
        """Return the scores, with the shape of `action_mask`: (row, action)."""
        domains = find_active_domains(self.graph, action_mask.bool().cpu().numpy())
        scores = torch.zeros_like(action_mask)
        for domain in np.unique(domains):
            rows = torch.from_numpy(domains == domain)
            scores[rows] = self._score_domain(features[rows], domain)
        return scores

    def _score_domain(self, features: Tensor, domain: int) -> Tensor:
        graph, hidden = self.graph, self.output_weights.shape[1]

        def get_columns(table: np.ndarray, offsets: np.ndarray) -> Tensor:
            rows = table[offsets[domain] : offsets[domain + 1]]
            return torch.from_numpy(rows.T.astype(np.int64)).to(features.device)

        link_features, conditions, link_nodes, relations, gains = get_columns(
            graph.links, graph.link_offsets
        )
        is_active = (conditions == ALWAYS) | (conditions == (features[:, link_features] != 0))
        messages = (is_active * gains)[:, :, None] * self.embeddings[relations]
        nodes = messages.new_zeros(len(features), int(graph.node_counts[domain]), messages.shape[2])
        nodes = nodes.index_add(1, link_nodes, messages)
        nodes = nodes + nodes[:, [CONTEXT_NODE]]
        outputs = nodes[..., :hidden].relu() @ self.output_weights.T + nodes[..., hidden:]
        head_nodes, act_classes = get_columns(graph.heads, graph.head_offsets)
        actions, heads = get_columns(graph.terms, graph.term_offsets)
        scores = features.new_zeros(len(features), len(graph.action_domains))
        return scores.index_add(1, actions, outputs[:, head_nodes[heads], act_classes[heads]])
