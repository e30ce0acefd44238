"""DDQ's world model, which predicts a transition from a state, the goal's slots and an action."""

import numpy as np

from convlab_bpl.core.components import Checkpointable
from convlab_bpl.core.jit import fastmath_kernel
from convlab_bpl.dialogues import Setup
from convlab_bpl.errors import DivergedError
from convlab_bpl.networks.adam import FlatAdam
from convlab_bpl.networks.replay_buffer import Batch
from convlab_bpl.networks.sparse import ActivationCache, Array, backward, forward
from convlab_bpl.networks.weights import HiddenSizes, get_hidden_sizes, init_weights

BATCH_SIZE = 128
# Most binary features do not change in a turn, so their logits are offset toward the old value.
_PERSISTENCE_LOGIT = 3.0
# Without this weight, hundreds of features would dominate the reward and termination losses.
_OUTCOME_LOSS_WEIGHT = 10


class WorldModel(Checkpointable):
    """Predicts the next features, the next action mask, the reward and termination.

    The reward has two outputs, for a non-terminal and for a terminal transition. Binary outputs
    are logits with a cross-entropy loss. The others have a squared error loss.
    """

    _EXCLUDED_FROM_STATE = frozenset({"setup", "learning_rate", "_cache", "_gradient"})

    def __init__(
        self, setup: Setup, hidden: HiddenSizes, learning_rate: float, rng: np.random.Generator
    ) -> None:
        self.setup, self.learning_rate = setup, learning_rate
        feature_count, action_count = len(setup.features), len(setup.actions)
        input_size = feature_count + 2 * setup.subtasks[0].requests.size + action_count
        sizes = [input_size, *get_hidden_sizes(hidden), feature_count + action_count + 3]
        self.weights, self._cache = init_weights(sizes, rng), ActivationCache.from_sizes(sizes)
        self.adam, self._gradient = FlatAdam(len(self.weights)), np.zeros_like(self.weights)
        # The features that have been 0 or 1 in every transition so far.
        self.is_binary = np.ones(feature_count, bool)

    def fit(self, batch: Batch) -> None:
        """Take one Adam step for every `BATCH_SIZE` real transitions."""
        next_features, next_mask = batch["next_features"], batch["next_allowed"]
        rewards, done = batch["reward"], batch["discount"] == 0
        self.is_binary &= (next_features * (1 - next_features) == 0).all(axis=0)
        targets = np.column_stack(
            [next_features, next_mask, rewards, rewards / self.setup.reward_bounds.scale, done]
        ).astype(np.float32)
        is_logit = np.concatenate(
            [self.is_binary, np.ones(next_mask.shape[1], bool), [False, False, True]]
        )
        loss_weights = np.ones_like(targets)
        loss_weights[:, -3:] = _OUTCOME_LOSS_WEIGHT * np.column_stack(
            [~done, done, np.ones_like(done)]
        )
        columns = (*self._build_inputs_and_offsets(batch), targets, loss_weights)
        for start in range(0, len(targets), BATCH_SIZE):
            minibatch = (column[start : start + BATCH_SIZE] for column in columns)
            _accumulate_gradient(self.weights, self._gradient, self._cache, is_logit, *minibatch)
            if not np.isfinite(self._gradient @ self._gradient):
                raise DivergedError("the loss is not finite")
            self.adam.step(self.weights, self._gradient, self.learning_rate)

    def _build_inputs_and_offsets(self, batch: Batch) -> tuple[Array, Array]:
        """Return the network's inputs, and the offsets to add to its outputs."""
        features = batch["features"]
        offsets = np.zeros((len(features), self._cache.sizes[-1]), np.float32)
        offsets[:, : len(self.is_binary)] = np.where(
            self.is_binary, _PERSISTENCE_LOGIT * (2 * features - 1), features
        )
        return np.hstack([features, batch["goal"], batch["actions"]], dtype=np.float32), offsets

    def predict(self, batch: Batch) -> Batch:
        """Predict the likeliest next state, the expected reward and the termination probability."""
        inputs, outputs = self._build_inputs_and_offsets(batch)
        _add_outputs(self.weights, self._cache, inputs, outputs)
        features, mask_logits = np.hsplit(outputs[:, :-3], [len(self.is_binary)])
        # A single reward output would leak part of the success reward into non-terminal
        # transitions, and the policy would learn to repeat those indefinitely.
        step_rewards, final_rewards, done_logits = outputs[:, -3:].T
        bounds, done_probs = self.setup.reward_bounds, (1 + np.tanh(done_logits / 2)) / 2
        final_rewards = (final_rewards * bounds.scale).clip(bounds.lowest, bounds.highest)
        # At least one action is valid.
        thresholds = mask_logits.max(axis=1, keepdims=True, initial=-np.inf).clip(max=0)
        return {
            "next_features": np.where(self.is_binary, features > 0, features),
            "next_allowed": mask_logits >= thresholds,
            "reward": step_rewards + done_probs * (final_rewards - step_rewards),
            "done_prob": done_probs,
        }


@fastmath_kernel
def _add_outputs(weights: Array, cache: ActivationCache, inputs: Array, outputs: Array) -> None:
    for row in range(len(inputs)):
        forward(weights, cache, inputs[row], len(cache.nonzero_counts))
        for i in range(outputs.shape[1]):
            outputs[row, i] += cache.pre_activations[-1, i]


@fastmath_kernel
def _accumulate_gradient(
    weights: Array,
    gradient: Array,
    cache: ActivationCache,
    is_logit: Array,
    inputs: Array,
    offsets: Array,
    targets: Array,
    loss_weights: Array,
) -> None:
    """Add the gradient of the mean loss over the rows to `gradient`."""
    outputs, scale, one = cache.pre_activations[-1], np.float32(1 / len(inputs)), np.float32(1)
    for row in range(len(inputs)):
        forward(weights, cache, inputs[row], len(cache.nonzero_counts))
        for i in range(len(is_logit)):
            output, target = outputs[i] + offsets[row, i], targets[row, i]
            grad = one / (one + np.exp(-output)) - target if is_logit[i] else 2 * (output - target)
            outputs[i] = scale * loss_weights[row, i] * grad
        backward(weights, gradient, cache, len(cache.nonzero_counts))
