"""PPO's exploration prior, and the states in which it has more weight.

A request usually wastes a turn, so PPO suppresses all requests before it finds the few states in
which one prevents a failure. The prior restores them where the critic's value has just dropped.
"""

from functools import lru_cache

import numpy as np

from convlab_bpl.dialogues import Transitions
from convlab_bpl.learners.ppo.kernels import ActionPrior

_REQUEST_PROBABILITY, _OTHER_PROBABILITY = 0.4, 0.02
# A smaller drop, in units of `RewardBounds.scale`, is usually the critic's noise.
_MIN_VALUE_DROP = 0.3


def compute_value_drops(transitions: Transitions, values: np.ndarray) -> np.ndarray:
    """Return max(0, previous state's value - value - `_MIN_VALUE_DROP`) for each transition."""
    steps, episodes = transitions.step, transitions.dialogue
    padded_values = np.empty((steps.max() + 1, episodes.max() + 1), values.dtype)
    padded_values[steps, episodes] = values
    previous_values = padded_values[np.maximum(steps - 1, 0), episodes]
    return np.asarray(np.maximum(previous_values - values - _MIN_VALUE_DROP, 0))


def create_prior(actions: tuple[str, ...], row_weights: np.ndarray) -> ActionPrior:
    """Return the prior over `actions`. A request costs a turn, so `act_penalty` omits it."""
    is_request = _find_requests(actions)
    probabilities = np.where(is_request, _REQUEST_PROBABILITY, _OTHER_PROBABILITY)
    return ActionPrior(*(x.astype(np.float32) for x in (probabilities, ~is_request, row_weights)))


@lru_cache(maxsize=4)
def _find_requests(actions: tuple[str, ...]) -> np.ndarray:
    return np.array(["-Request-" in name or name.startswith("request") for name in actions])
