"""Adam for a flat weight vector, compiled with Numba."""

import numpy as np

from convlab_bpl.core.components import Checkpointable
from convlab_bpl.core.jit import fastmath_kernel
from convlab_bpl.networks.sparse import Array

# The defaults of torch.optim.Adam.
_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8
# The moments of an unused weight would decay to subnormal numbers, which are slow on some CPUs.
_ZERO, _MIN_MOMENT = np.float32(0), np.float32(1e-30)


class FlatAdam(Checkpointable):
    """The moments and the step count of Adam, for a float32 vector of `size` weights."""

    def __init__(self, size: int) -> None:
        self.exp_avg, self.exp_avg_sq = np.zeros((2, size), np.float32)
        self.step_count = 0

    def step(
        self, weights: Array, gradient: Array, learning_rate: float, gradient_scale: float = 1.0
    ) -> None:
        """Update `weights` in place from `gradient_scale * gradient`, and zero `gradient`."""
        self.step_count += 1
        moments, step = (self.exp_avg, self.exp_avg_sq), float(self.step_count)
        _apply_adam(weights, gradient, gradient_scale, *moments, learning_rate, step)


@fastmath_kernel
def _apply_adam(
    weights: Array,
    gradient: Array,
    gradient_scale: float,
    exp_avg: Array,
    exp_avg_sq: Array,
    learning_rate: float,
    step: float,
) -> None:
    correction = np.sqrt(1 - _BETA2**step)
    step_size = np.float32(learning_rate * correction / (1 - _BETA1**step))
    epsilon = np.float32(_EPSILON * correction)
    for i in range(len(weights)):
        grad, gradient[i] = np.float32(gradient_scale) * gradient[i], 0
        mean = np.float32(_BETA1) * exp_avg[i] + np.float32(1 - _BETA1) * grad
        square = np.float32(_BETA2) * exp_avg_sq[i] + np.float32(1 - _BETA2) * grad * grad
        exp_avg[i], exp_avg_sq[i] = (
            mean if abs(mean) > _MIN_MOMENT else _ZERO,
            max(square, _MIN_MOMENT),
        )
        weights[i] -= step_size * mean / (np.sqrt(square) + epsilon)
