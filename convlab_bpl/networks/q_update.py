"""Compiled kernels for DQN's targets and its RMSprop steps."""

import numpy as np

from convlab_bpl.core.jit import fastmath_jit, fastmath_kernel
from convlab_bpl.networks.sparse import (
    ActivationCache,
    Array,
    backward,
    clear_pre_activations,
    forward,
    unsigned,
)

# The defaults of torch.optim.RMSprop.
_DECAY, _EPSILON = 0.99, np.float32(1e-8)
# The mean square of an unused weight would decay to a subnormal number, which is slow on some CPUs.
_MIN_MEAN_SQUARE = np.float32(1e-24)


@fastmath_kernel
def compute_max_q_values(
    weights: Array, cache: ActivationCache, states: Array, action_mask: Array, max_values: Array
) -> None:
    """Fill `max_values` with each state's highest Q-value among the actions in `action_mask`."""
    depth = len(cache.nonzero_counts)
    for row in range(len(states)):
        forward(weights, cache, states[row], depth)
        values, max_value = cache.pre_activations[depth - 1], np.float32(-np.inf)
        for action in range(action_mask.shape[1]):
            if action_mask[row, action] and values[action] > max_value:
                max_value = values[action]
        max_values[row] = max_value


@fastmath_kernel
def run_rmsprop_steps(
    weights: Array,
    gradient: Array,
    squares: Array,
    cache: ActivationCache,
    states: Array,
    actions: Array,
    targets: Array,
    batch_size: int,
    learning_rate: float,
) -> float:
    """Take an RMSprop step on each minibatch's mean squared TD error. Return the summed squares.

    A weight without a gradient does not change, and its mean square only decays. So a step visits
    only the other weights, and the mean squares are `squares * decay`, with `decay` applied lazily.
    """
    last, loss, decay = len(cache.nonzero_counts) - 1, 0.0, 1.0
    for start in range(0, len(states), batch_size):
        end = min(start + batch_size, len(states))
        for row in range(start, end):
            forward(weights, cache, states[row], last)
            loss += _backpropagate_output(
                weights, gradient, cache, actions[row], targets[row], batch_size
            )
            backward(weights, gradient, cache, last)

        decay *= _DECAY
        for layer in range(last + 1):
            height, width, offset = (
                cache.sizes[layer] + 1,
                cache.sizes[layer + 1],
                cache.offsets[layer],
            )
            # In the last layer, `has_gradient` marks the columns of the actions taken, not rows.
            for index in range(height if layer < last else width):
                if cache.has_gradient[layer, index]:
                    cache.has_gradient[layer, index] = False
                    if layer < last:
                        for i in range(offset + index * width, offset + (index + 1) * width):
                            _apply_rmsprop(weights, gradient, squares, i, decay, learning_rate)
                    else:
                        for i in range(offset + index, len(weights), width):
                            _apply_rmsprop(weights, gradient, squares, i, decay, learning_rate)
        if decay < 1e-3 or end == len(states):
            for i in range(len(squares)):
                squares[i] = max(squares[i] * np.float32(decay), _MIN_MEAN_SQUARE)
            decay = 1.0
    return loss


@fastmath_jit
def _backpropagate_output(
    weights: Array,
    gradient: Array,
    cache: ActivationCache,
    action: int,
    target: float,
    batch_size: int,
) -> float:
    """Backpropagate the TD error through `action`'s column of the last layer. Return its square."""
    last, error = len(cache.nonzero_counts) - 1, np.float32(-target)
    indices, inputs = cache.nonzero_indices[last], cache.nonzero_inputs[last]
    offset, width = cache.offsets[last] + action, cache.sizes[last + 1]
    for i in range(cache.nonzero_counts[last]):
        error += inputs[i] * weights[unsigned(offset + indices[i] * width)]
    value_grad, cache.has_gradient[last, action] = error * np.float32(2 / batch_size), True
    clear_pre_activations(cache, last - 1)
    for i in range(cache.nonzero_counts[last]):
        weight_index = unsigned(offset + indices[i] * width)
        gradient[weight_index] += value_grad * inputs[i]
        cache.pre_activations[last - 1, indices[i]] = value_grad * weights[weight_index]
    return float(error * error)


@fastmath_jit
def _apply_rmsprop(
    weights: Array, gradient: Array, squares: Array, index: int, decay: float, learning_rate: float
) -> None:
    i = unsigned(index)
    squares[i] += np.float32((1 - _DECAY) / decay) * gradient[i] * gradient[i]
    scale = np.sqrt(squares[i] * np.float32(decay)) + _EPSILON
    weights[i] -= np.float32(learning_rate) * gradient[i] / scale
    gradient[i] = 0
