"""PPO (Schulman et al. 2017), with a Bernoulli output for each action of a multi-action turn.

On a task with one action in each turn, the policy is a softmax.
"""

import math
from collections.abc import Iterator

import numpy as np

from convlab_bpl.core.components import import_object
from convlab_bpl.dialogues import LONG_TASK_TURNS, Outcomes, Setup, Transitions, View
from convlab_bpl.learners.base import Learner, check_initial_network
from convlab_bpl.learners.ppo.exploration import compute_value_drops, create_prior
from convlab_bpl.learners.ppo.kernels import LossWeights
from convlab_bpl.learners.ppo.model import ActorCritic
from convlab_bpl.learners.ppo.settings import PPOSettings
from convlab_bpl.learners.ppo.torch_updater import TorchUpdater
from convlab_bpl.networks.advantages import compute_gae
from convlab_bpl.policies import BasePolicy

# The model of each built-in `learner.network`. A `module:Class` network has that of `gru`.
MODELS = {
    "mlp": "convlab_bpl.learners.ppo.mlp:MLPActorCritic",
    "relational": "convlab_bpl.learners.ppo.relational:RelationalActorCritic",
    "gru": "convlab_bpl.learners.ppo.torch_model:TorchActorCritic",
}
# The success rate at which `act_penalty` reaches its full weight.
_FULL_PENALTY_SUCCESS_RATE = 0.25
_IMITATION_BATCH_SIZE = 128


class PPO(Learner):
    """The default learner. If the run has demonstrations, it starts with behavior cloning."""

    class Settings(PPOSettings):
        """The `learner.*` settings of PPO."""

    settings: Settings
    takes_demonstrations = True

    def __init__(self, settings: Settings, setup: Setup, rng: np.random.Generator) -> None:
        super().__init__(settings, setup, rng)
        model_class = import_object(MODELS.get(settings.network, MODELS["gru"]), "model")
        self.model: ActorCritic = model_class(settings, setup, rng)
        uses_numba = settings.compiled and setup.several_actions and setup.device == "cpu"
        compiled_updater = uses_numba and self.model.create_compiled_updater(self._has_prior)
        self.updater = compiled_updater or TorchUpdater(self.model)
        self.episode_count, self.learning_rate_scale = 0, 1.0

    @property
    def _has_prior(self) -> bool:
        return bool(self.settings.prior_weight or self.settings.value_drop_weight)

    @property
    def discount(self) -> float:
        """The discount factor, raised on a long task so that delaying a failure never gains.

        A failure's reward is -L, where L is `max_turns`, so delaying it by one step gains
        L * (1 - discount). If that exceeded the step's cost of 1, the policy would learn never to
        end an episode, and so would never succeed.
        """
        return float(self.settings.discount ** min(1, LONG_TASK_TURNS / self.setup.max_turns))

    def policy(self) -> BasePolicy:
        return self.model.to_policy()

    def explore(self, policy: BasePolicy, view: View) -> np.ndarray:
        return self.updater.sample_actions(policy, view, self.rng)

    def start_from(self, policy: BasePolicy) -> None:
        check_initial_network(policy, self.settings.network)
        self.model.load_policy(policy)
        self.learning_rate_scale = self.settings.fine_tuning

    def warm_start(self, outcomes: Outcomes) -> None:
        """Clone the expert's behavior with torch. `updater` continues from that Adam state."""
        settings, inputs = self.settings, self._prepare_batch(outcomes)
        minibatches = [
            self._sample_imitation_rows(outcomes.transitions)
            for _ in range(settings.imitation_steps)
        ]
        imitator = TorchUpdater(self.model)
        imitator.load_state_dict(self.updater.state_dict())
        with self.model.use_training_mode(self.rng):
            imitator.imitate_actions(
                minibatches, settings.mask_penalty, settings.learning_rate, *inputs
            )
        self.updater.load_state_dict(imitator.state_dict())
        self.learning_rate_scale = settings.fine_tuning

    def learn(self, outcomes: Outcomes) -> None:
        settings, remaining = self.settings, 1 - self.episode_count / self.setup.dialogues
        learning_rate = (
            settings.learning_rate * self.learning_rate_scale * remaining**settings.annealing
        )
        inputs = self._prepare_batch(outcomes)
        old_log_probs, values = self.updater.evaluate_actions(*inputs)
        weights = self._compute_loss_weights(outcomes, remaining, values)
        advantages = self._compute_advantages(outcomes.transitions, values, remaining)
        standardized = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        if settings.critic_lambda is not None:
            advantages = self._compute_gae(outcomes.transitions, values, settings.critic_lambda)
        columns = [*inputs, old_log_probs, standardized, advantages + values]
        with self.model.use_training_mode(self.rng):
            for _ in range(settings.passes):
                for rows in self._iterate_minibatches(outcomes.transitions):
                    self.updater.step(rows, weights, learning_rate, *columns)

    def _iterate_minibatches(self, transitions: Transitions) -> Iterator[np.ndarray]:
        """Yield the rows of each minibatch of a pass: whole episodes, for a recurrent network."""
        episodes, is_recurrent = transitions.dialogue, self.model.is_recurrent
        order = self.rng.permutation(int(episodes.max()) + 1 if is_recurrent else len(episodes))
        batch_size = math.ceil(len(order) / self.settings.batches)
        for start in range(0, len(order), batch_size):
            indices = order[start : start + batch_size]
            yield np.flatnonzero(np.isin(episodes, indices)) if is_recurrent else indices

    def _sample_imitation_rows(self, transitions: Transitions) -> np.ndarray:
        episodes = transitions.dialogue
        if not self.model.is_recurrent:
            return self.rng.integers(len(episodes), size=_IMITATION_BATCH_SIZE)
        count = math.ceil(_IMITATION_BATCH_SIZE / np.bincount(episodes).mean())
        return np.flatnonzero(np.isin(episodes, self.rng.integers(episodes.max() + 1, size=count)))

    def _compute_loss_weights(
        self, outcomes: Outcomes, remaining: float, values: np.ndarray
    ) -> LossWeights:
        settings, prior = self.settings, None
        entropy = settings.entropy if self.setup.several_actions else settings.softmax_entropy
        # At a success rate of 0, the full act penalty collapses the policy to the empty action.
        penalty_scale = min(1.0, float(outcomes.success.mean()) / _FULL_PENALTY_SUCCESS_RATE)
        if self._has_prior:
            drops = compute_value_drops(outcomes.transitions, values)
            row_weights = settings.prior_weight * penalty_scale + settings.value_drop_weight * drops
            prior = create_prior(self.setup.actions, remaining * row_weights)
        return LossWeights(
            settings.clip,
            entropy * remaining,
            settings.log_barrier * remaining,
            settings.act_penalty * penalty_scale,
            settings.mask_penalty,
            prior,
        )

    def _prepare_batch(self, outcomes: Outcomes) -> list[np.ndarray]:
        """Count the episodes, and return the arguments of `ActorCritic.evaluate_actions`."""
        if not self.episode_count:
            self.model.fit_first_epoch(outcomes.transitions.features)
        self.episode_count += len(outcomes.success)
        return self.model.prepare_inputs(outcomes)

    def _compute_advantages(
        self, transitions: Transitions, values: np.ndarray, remaining: float = 1.0
    ) -> np.ndarray:
        """Compute GAE with the lambda for the `remaining` fraction of the run."""
        gae_lambda, final_lambda = self.settings.gae_lambda, self.settings.final_gae_lambda
        if final_lambda is not None:
            gae_lambda = final_lambda + (gae_lambda - final_lambda) * remaining**2
        return self._compute_gae(transitions, values, gae_lambda)

    def _compute_gae(
        self, transitions: Transitions, values: np.ndarray, gae_lambda: float
    ) -> np.ndarray:
        return compute_gae(
            transitions, values, self.setup.reward_bounds.scale, self.discount, gae_lambda
        )
