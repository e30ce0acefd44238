"""The compiled forward and backward passes of the relational network.

They visit only the active domain's links and heads. A node has `hidden` ReLU units, followed by
one linear unit for each act class. `RelationalModule` is the definition that tests compare with.
"""

from typing import Any, TypeAlias

import numpy as np

from convlab_bpl.core.jit import fastmath_jit, fastmath_kernel

Array: TypeAlias = np.ndarray
# `relations.Graph`, which is not imported, so that changing it does not recompile the kernels.
Graph: TypeAlias = Any

# The condition of a link on its feature.
IF_ZERO, IF_NONZERO, ALWAYS = range(3)
_ZERO = np.float32(0)


@fastmath_kernel
def find_active_domains(action_domains: Array, action_mask: Array, domains: Array) -> bool:
    """Fill `domains`. Return whether every row of `action_mask` allows one domain at most."""
    for row in range(len(action_mask)):
        domain = np.uint32(0)
        for action in range(len(action_domains)):
            domain = max(domain, np.uint32(action_domains[action] * action_mask[row, action]))
        has_other_domain = False
        for action in range(len(action_domains)):
            has_other_domain |= action_mask[row, action] & (0 < action_domains[action] < domain)
        if has_other_domain:
            return False
        domains[row] = domain
    return True


@fastmath_jit
def _is_link_active(graph: Graph, link: int, features: Array) -> bool:
    condition = graph.links[link, 1]
    return bool(condition == (features[graph.links[link, 0]] != 0) or condition == ALWAYS)


@fastmath_kernel
def run_forward(
    graph: Graph,
    embeddings: Array,
    output_weights: Array,
    features: Array,
    domains: Array,
    activations: Array,
    head_scores: Array,
    scores: Array,
) -> None:
    """Add to `scores`, shape (row, action), and fill `activations`, shape (row, node, unit).

    `head_scores` is a buffer.
    """
    hidden, width = output_weights.shape[1], embeddings.shape[1]
    for row in range(len(features)):
        domain, nodes = domains[row], activations[row]
        _clear_nodes(nodes, graph.node_counts[domain])
        for link in range(graph.link_offsets[domain], graph.link_offsets[domain + 1]):
            if _is_link_active(graph, link, features[row]):
                node, relation = graph.links[link, 2], graph.links[link, 3]
                gain = np.float32(graph.links[link, 4])
                for unit in range(width):
                    nodes[node, unit] += gain * embeddings[relation, unit]
        context = nodes[0]
        for node in range(1, graph.node_counts[domain]):
            slot_node = nodes[node]
            for unit in range(width):
                total = slot_node[unit] + context[unit]
                slot_node[unit] = max(total, _ZERO) if unit < hidden else total
        heads = graph.heads[graph.head_offsets[domain] : graph.head_offsets[domain + 1]]
        for head in range(len(heads)):
            node, act_class = heads[head, 0], heads[head, 1]
            score = nodes[node, hidden + act_class]
            for unit in range(hidden):
                score += nodes[node, unit] * output_weights[act_class, unit]
            head_scores[head] = score
        for term in range(graph.term_offsets[domain], graph.term_offsets[domain + 1]):
            scores[row, graph.terms[term, 0]] += head_scores[graph.terms[term, 1]]


@fastmath_kernel
def run_backward(
    graph: Graph,
    output_weights: Array,
    features: Array,
    domains: Array,
    activations: Array,
    score_grads: Array,
    head_grads: Array,
    node_grads: Array,
    embedding_grads: Array,
    output_weight_grads: Array,
) -> None:
    """Add the gradients of the weights, given `score_grads` and `run_forward`'s `activations`.

    `head_grads` and `node_grads` are buffers.
    """
    hidden, width = output_weights.shape[1], embedding_grads.shape[1]
    for row in range(len(features)):
        domain, nodes = domains[row], activations[row]
        heads = graph.heads[graph.head_offsets[domain] : graph.head_offsets[domain + 1]]
        for head in range(len(heads)):
            head_grads[head] = 0
        for term in range(graph.term_offsets[domain], graph.term_offsets[domain + 1]):
            head_grads[graph.terms[term, 1]] += score_grads[row, graph.terms[term, 0]]
        _clear_nodes(node_grads, graph.node_counts[domain])
        for head in range(len(heads)):
            node, act_class, grad = heads[head, 0], heads[head, 1], head_grads[head]
            if grad != 0:
                node_grads[node, hidden + act_class] += grad
                for unit in range(hidden):
                    output_weight_grads[act_class, unit] += grad * nodes[node, unit]
                for unit in range(hidden):
                    node_grads[node, unit] += grad * output_weights[act_class, unit]
        context_grads = node_grads[0]
        for node in range(1, graph.node_counts[domain]):
            slot_grads = node_grads[node]
            for unit in range(hidden):
                slot_grads[unit] *= np.float32(nodes[node, unit] > 0)
            for unit in range(width):
                context_grads[unit] += slot_grads[unit]
        for link in range(graph.link_offsets[domain], graph.link_offsets[domain + 1]):
            if _is_link_active(graph, link, features[row]):
                node, relation = graph.links[link, 2], graph.links[link, 3]
                gain = np.float32(graph.links[link, 4])
                for unit in range(width):
                    embedding_grads[relation, unit] += gain * node_grads[node, unit]


@fastmath_jit
def _clear_nodes(nodes: Array, node_count: int) -> None:
    for node in range(node_count):
        for unit in range(nodes.shape[1]):
            nodes[node, unit] = 0
