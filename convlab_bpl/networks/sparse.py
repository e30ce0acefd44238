"""Compiled forward and backward passes of a ReLU network, on one row, that skip zero inputs.

Few features are nonzero, and about half of the hidden units are inactive. A network is a flat
vector. Each layer has a row of weights for each input, and then its biases, as the row of an
extra input that is always 1.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from convlab_bpl.core.jit import fastmath_jit, fastmath_kernel

Array: TypeAlias = np.ndarray

# Numba checks whether a signed index is negative, which prevents vectorization of a loop.
unsigned = np.uint64


class ActivationCache(NamedTuple):
    """The layout of a network, and the values that `forward` stores for `backward`."""

    sizes: Array
    """The layer sizes, from the inputs to the outputs."""
    offsets: Array
    """Shape (layer,): the index of each layer's first weight."""
    nonzero_counts: Array
    """Shape (layer,): the number of nonzero inputs."""
    nonzero_indices: Array
    """Shape (layer, count): the indices of the nonzero inputs."""
    nonzero_inputs: Array
    """Shape (layer, count): the values of the nonzero inputs."""
    pre_activations: Array
    """Shape (layer, output): the outputs before ReLU. `backward` stores their gradients here."""
    has_gradient: Array
    """Shape (layer, input): the rows of weights whose gradient may be nonzero."""
    scratch: Array
    """Shape (output,): a buffer for the caller."""

    @classmethod
    def from_sizes(cls, sizes: Sequence[int]) -> "ActivationCache":
        """Allocate the cache of a network with these layer sizes."""
        shape = len(sizes) - 1, max(sizes) + 4
        return cls(
            sizes=np.array(sizes),
            offsets=np.cumsum([0, *((m + 1) * n for m, n in pairwise(sizes))]),
            nonzero_counts=np.zeros(shape[0], np.int64),
            nonzero_indices=np.zeros(shape, np.uint32),
            nonzero_inputs=np.zeros(shape, np.float32),
            pre_activations=np.zeros(shape, np.float32),
            has_gradient=np.zeros(shape, bool),
            scratch=np.zeros(sizes[-1], np.float32),
        )


@fastmath_jit
def forward(weights: Array, cache: ActivationCache, features: Array, depth: int) -> None:
    """Compute the outputs of the first `depth` layers, and the inputs of the next layer if any."""
    values = features
    for layer in range(min(depth + 1, len(cache.nonzero_counts))):
        indices, inputs = cache.nonzero_indices[layer], cache.nonzero_inputs[layer]
        size, count = cache.sizes[layer], 0
        for index in range(size):
            # Branchless, because the CPU could not predict the branch.
            indices[unsigned(count)] = index
            count += values[index] > 0 if layer else values[index] != 0
        for i in range(count):
            inputs[i] = values[indices[i]]
        indices[count], inputs[count], cache.nonzero_counts[layer] = size, 1, count + 1
        if layer < depth:
            _apply_linear(weights, cache, layer)
        values = cache.pre_activations[layer]


@fastmath_jit
def _apply_linear(weights: Array, cache: ActivationCache, layer: int) -> None:
    """Compute the pre-activations from four inputs at a time, which saves most loads and stores."""
    indices, inputs = cache.nonzero_indices[layer], cache.nonzero_inputs[layer]
    outputs, count = cache.pre_activations[layer], cache.nonzero_counts[layer]
    offset, width = cache.offsets[layer], cache.sizes[layer + 1]
    clear_pre_activations(cache, layer)
    for i in range(count, count + 3):
        indices[i], inputs[i] = 0, 0
    for i in range(0, count, 4):
        x0, x1, x2, x3 = inputs[i], inputs[i + 1], inputs[i + 2], inputs[i + 3]
        row0, row1 = offset + indices[i] * width, offset + indices[i + 1] * width
        row2, row3 = offset + indices[i + 2] * width, offset + indices[i + 3] * width
        for unit in range(width):
            outputs[unit] += (
                x0 * weights[unsigned(row0 + unit)]
                + x1 * weights[unsigned(row1 + unit)]
                + x2 * weights[unsigned(row2 + unit)]
                + x3 * weights[unsigned(row3 + unit)]
            )


@fastmath_jit
def backward(weights: Array, gradient: Array, cache: ActivationCache, depth: int) -> None:
    """Add the gradients of the first `depth` layers to `gradient`.

    `cache.pre_activations[depth - 1]` must hold the gradient of that layer's outputs.
    """
    for layer in range(depth - 1, -1, -1):
        output_grads, width = cache.pre_activations[layer], cache.sizes[layer + 1]
        if layer:
            clear_pre_activations(cache, layer - 1)
        for i in range(cache.nonzero_counts[layer]):
            index, value = cache.nonzero_indices[layer, i], cache.nonzero_inputs[layer, i]
            offset, cache.has_gradient[layer, index] = cache.offsets[layer] + index * width, True
            for unit in range(width):
                gradient[unsigned(offset + unit)] += value * output_grads[unit]
            if layer:
                input_grad = np.float32(0)
                for unit in range(width):
                    input_grad += weights[unsigned(offset + unit)] * output_grads[unit]
                cache.pre_activations[layer - 1, index] = input_grad


@fastmath_kernel
def gather_gradient(gradient: Array, cache: ActivationCache, total: Array) -> None:
    """Add the rows of `gradient` that `backward` wrote to `total`, and zero them."""
    for layer in range(len(cache.nonzero_counts)):
        width = cache.sizes[layer + 1]
        for row in range(cache.sizes[layer] + 1):
            if cache.has_gradient[layer, row]:
                offset, cache.has_gradient[layer, row] = cache.offsets[layer] + row * width, False
                for unit in range(width):
                    total[unsigned(offset + unit)] += gradient[unsigned(offset + unit)]
                    gradient[unsigned(offset + unit)] = 0


@fastmath_jit
def clear_pre_activations(cache: ActivationCache, layer: int) -> None:
    """Zero the pre-activations of `layer`, or their gradients."""
    for unit in range(cache.sizes[layer + 1]):
        cache.pre_activations[layer, unit] = 0
