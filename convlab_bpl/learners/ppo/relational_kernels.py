"""Compiled kernels for PPO's loss, given the logits of a whole minibatch, and for its critic."""

from typing import Any

import numpy as np

from convlab_bpl.core.jit import fastmath_kernel
from convlab_bpl.networks.sparse import Array, backward, forward

_ZERO, _ONE = np.float32(0), np.float32(1)


@fastmath_kernel
def compute_log_probs(
    logits: Array, action_mask: Array, actions: Array, log_probs: Array, probs: Array
) -> None:
    """Fill `log_probs`, shape (row,), and write sigmoid(logit) to `probs` within the mask."""
    for row in range(len(logits)):
        # The probability of each choice is exp(-max(x, 0)) / (1 + exp(-|x|)), where x is the
        # logit of the opposite choice. The denominators are multiplied, so that one log suffices.
        total, product = np.float64(0), np.float64(1)
        for action in range(logits.shape[1]):
            if action_mask[row, action]:
                logit = logits[row, action]
                exp_term = np.exp(-abs(logit))
                probs[row, action] = (_ONE if logit > 0 else exp_term) / (_ONE + exp_term)
                total += max(-logit if actions[row, action] else logit, _ZERO)
                product *= _ONE + exp_term
        log_probs[row] = -total - np.log(product)


@fastmath_kernel
def compute_logit_gradients(
    logits: Array,
    action_mask: Array,
    actions: Array,
    policy_weights: Array,
    weights: Any,
    probs: Array,
) -> None:
    """Overwrite `probs` with the gradient of the mean loss.

    `policy_weights` is d loss / d (-log_prob), and `weights` is a `LossWeights` with a prior.
    """
    targets, is_penalized, prior_weights = weights.prior
    entropy, barrier = np.float32(weights.entropy), np.float32(weights.log_barrier)
    penalty, scale = np.float32(weights.act_penalty), np.float32(1 / len(logits))
    for row in range(len(logits)):
        policy_weight, prior_weight = np.float32(policy_weights[row]), prior_weights[row]
        for action in range(logits.shape[1]):
            p = probs[row, action]
            grad = p * (_ONE - p) * (entropy * logits[row, action] + penalty * is_penalized[action])
            grad += barrier * (p + p - _ONE) + prior_weight * (p - targets[action])
            grad -= policy_weight * (np.float32(actions[row, action]) - p)
            probs[row, action] = scale * grad * np.float32(action_mask[row, action])


@fastmath_kernel
def compute_values(critic: Any, inputs: Array, values: Array) -> None:
    """Fill `values` with the output of `critic`, a `FlatNetwork`, for each row of `inputs`."""
    for row in range(len(inputs)):
        forward(critic.weights, critic.cache, inputs[row], len(critic.cache.nonzero_counts))
        values[row] = critic.cache.pre_activations[-1, 0]


@fastmath_kernel
def accumulate_value_gradients(critic: Any, inputs: Array, returns: Array) -> None:
    """Add the gradient of the mean squared error to `critic.gradient`."""
    depth, outputs = len(critic.cache.nonzero_counts), critic.cache.pre_activations[-1]
    for row in range(len(inputs)):
        forward(critic.weights, critic.cache, inputs[row], depth)
        outputs[0] = 2 * (outputs[0] - returns[row]) / len(inputs)
        backward(critic.weights, critic.gradient, critic.cache, depth)
