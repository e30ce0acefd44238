"""Compiled kernels for PPO with Bernoulli outputs. Each processes one row at a time."""

from typing import NamedTuple

import numpy as np

from convlab_bpl.core.jit import fastmath_jit, fastmath_kernel
from convlab_bpl.networks.sparse import ActivationCache, Array, backward, forward

_ZERO, _ONE = np.float32(0), np.float32(1)
# A masked logit is penalized above this value. The greedy policy takes an action above 0.
MASK_MARGIN = -1.0


class ActionPrior(NamedTuple):
    """A target for Bernoulli outputs. The loss is their cross-entropy, times `row_weights`."""

    probabilities: Array
    """Shape (action,)."""
    is_penalized: Array
    """Shape (action,): the actions that `act_penalty` counts."""
    row_weights: Array
    """Shape (row,)."""


class LossWeights(NamedTuple):
    """PPO's clip range, and the coefficients of the other terms of its loss."""

    clip: float
    entropy: float
    log_barrier: float = 0.0
    act_penalty: float = 0.0
    mask_penalty: float = 0.0
    prior: ActionPrior | None = None
    """The kernels of this module do not support it."""

    def take_rows(self, indices: Array) -> "LossWeights":
        """Return the weights of a minibatch."""
        prior = self.prior and self.prior._replace(row_weights=self.prior.row_weights[indices])
        return self._replace(prior=prior)


class FlatNetwork(NamedTuple):
    """A network's flat weights, with the gradient and the activations of one thread."""

    weights: Array
    gradient: Array
    cache: ActivationCache


@fastmath_kernel
def sample_actions(
    actor: FlatNetwork, features: Array, action_mask: Array, uniforms: Array, actions: Array
) -> None:
    """Sample `actions` in place, using one value of `uniforms` for each true entry of the mask."""
    logits, uniform_index = actor.cache.pre_activations[-1], 0
    for row in range(len(features)):
        _run_forward(actor, features[row])
        for action in range(action_mask.shape[1]):
            if action_mask[row, action]:
                actions[row, action] = (
                    uniforms[uniform_index] * (_ONE + np.exp(-logits[action])) < 1
                )
                uniform_index += 1


@fastmath_kernel
def evaluate_actions(
    actor: FlatNetwork,
    critic: FlatNetwork,
    is_shared: bool,
    features: Array,
    action_mask: Array,
    actions: Array,
    critic_inputs: Array,
    log_probs: Array,
    values: Array,
) -> None:
    """Fill `log_probs` and `values`. If `is_shared`, `critic` is `actor`.

    The value is the last output of `critic`.
    """
    for row in range(len(features)):
        _run_forward(actor, features[row])
        if not is_shared:
            _run_forward(critic, critic_inputs[row])
        log_probs[row] = _compute_log_prob(actor.cache, action_mask[row], actions[row])
        values[row] = critic.cache.pre_activations[-1, critic.cache.sizes[-1] - 1]


@fastmath_kernel
def accumulate_gradients(
    actor: FlatNetwork,
    critic: FlatNetwork,
    is_shared: bool,
    indices: Array,
    scale: float,
    weights: LossWeights,
    features: Array,
    action_mask: Array,
    actions: Array,
    critic_inputs: Array,
    old_log_probs: Array,
    advantages: Array,
    returns: Array,
) -> None:
    """Add `scale` times the loss gradient of each row in `indices` to the networks' gradients."""
    critic_outputs, value_index = critic.cache.pre_activations[-1], critic.cache.sizes[-1] - 1
    for row in indices:
        _run_forward(actor, features[row])
        if not is_shared:
            _run_forward(critic, critic_inputs[row])
        log_prob = _compute_log_prob(actor.cache, action_mask[row], actions[row])
        ratio, advantage = np.exp(log_prob - old_log_probs[row]), advantages[row]
        is_clipped = ratio > 1 + weights.clip if advantage > 0 else ratio < 1 - weights.clip
        policy_weight = 0.0 if is_clipped else ratio * advantage
        _compute_logit_gradients(
            actor.cache, action_mask[row], actions[row], scale, policy_weight, weights
        )
        value_error = critic_outputs[value_index] - returns[row]
        # The actor's value output has no gradient, unless the next line sets it.
        actor.cache.pre_activations[-1, action_mask.shape[1]] = 0
        critic_outputs[value_index] = scale * 2 * value_error
        backward(actor.weights, actor.gradient, actor.cache, len(actor.cache.nonzero_counts))
        if not is_shared:
            backward(
                critic.weights, critic.gradient, critic.cache, len(critic.cache.nonzero_counts)
            )


@fastmath_jit
def _run_forward(network: FlatNetwork, inputs: Array) -> None:
    forward(network.weights, network.cache, inputs, len(network.cache.nonzero_counts))


@fastmath_jit
def _compute_log_prob(cache: ActivationCache, action_mask: Array, actions: Array) -> float:
    """Return the joint Bernoulli log_prob of `actions`, summed where `action_mask` is true.

    Writes sigmoid(logit) to `cache.scratch`.
    """
    logits, total, product = cache.pre_activations[-1], np.float64(0), np.float64(1)
    for action in range(len(action_mask)):
        if action_mask[action]:
            # -log p = max(x, 0) + log(1 + exp(-|x|)), where x is the logit of the opposite choice.
            # The second terms are multiplied, so that one log suffices.
            logit = logits[action]
            opposite_logit, exp_term = -logit if actions[action] else logit, np.exp(-abs(logit))
            cache.scratch[action] = (_ONE if logit > 0 else exp_term) / (_ONE + exp_term)
            total += max(opposite_logit, _ZERO)
            product *= _ONE + exp_term
    return float(-total - np.log(product))


@fastmath_jit
def _compute_logit_gradients(
    cache: ActivationCache,
    action_mask: Array,
    actions: Array,
    scale: float,
    policy_weight: float,
    weights: LossWeights,
) -> None:
    """Overwrite each logit with its gradient. `policy_weight` is d loss / d (-log_prob)."""
    entropy, act = np.float32(scale * weights.entropy), np.float32(scale * weights.act_penalty)
    barrier, mask = (
        np.float32(scale * weights.log_barrier),
        np.float32(scale * weights.mask_penalty),
    )
    logits, probs, policy = (
        cache.pre_activations[-1],
        cache.scratch,
        np.float32(scale * policy_weight),
    )
    for action in range(len(action_mask)):
        logit, p = logits[action], probs[action]
        grad = p * (_ONE - p) * (entropy * logit + act) + barrier * (p + p - _ONE)
        grad -= policy * (np.float32(actions[action]) - p)
        logits[action] = grad if action_mask[action] else mask * np.float32(logit > MASK_MARGIN)
