"""Hierarchical DQN (Peng et al. 2017).

The top level selects an option, and the low level selects actions until the current subtask
changes. An intrinsic critic rewards the low level for completing the option's part of the goal.
"""

import numpy as np
from pydantic import Field

from convlab_bpl.dialogues import Outcomes, Setup, Transitions, View
from convlab_bpl.errors import InputError
from convlab_bpl.learners.dqn import DQN
from convlab_bpl.networks.q_function import QFunction
from convlab_bpl.networks.q_model import MLPQModel
from convlab_bpl.networks.replay_buffer import Batch, ReplayBuffer
from convlab_bpl.policies import BasePolicy, OptionPolicy


class HRL(DQN):
    """Two DQNs, each with a replay buffer: `top` selects options, and `q` selects actions."""

    class Settings(DQN.Settings):
        """The `learner.*` settings of HRL."""

        extrinsic: float = Field(1.0, ge=0, le=1)
        """The weight of the return after an option in the low level's target. The paper uses 0."""

    settings: Settings
    q: MLPQModel
    _EXCLUDED_FROM_STATE = DQN._EXCLUDED_FROM_STATE | {"_indicator_features", "_top_step_count"}

    def __init__(
        self, settings: Settings, setup: Setup, rng: np.random.Generator, option_count: int = 0
    ) -> None:
        if settings.network != "mlp":
            raise InputError(
                f"{type(self).__name__} requires learner.network = 'mlp', got "
                f"{settings.network!r}: it has one network that selects options and one that "
                "reads them"
            )
        self.option_count = option_count or len(setup.subtasks)
        super().__init__(settings, setup, rng, self.option_count)
        self.top = QFunction(settings, len(setup.features), self.option_count, rng)
        self.top_replay = ReplayBuffer(settings.replay_size)
        # Shape (subtask, feature).
        self._indicator_features = np.array(
            [np.isin(setup.features, subtask.signs) for subtask in setup.subtasks], np.float32
        )
        # For each timestep of the epoch: the one-hot options, and whether each has just started.
        self.trace: list[tuple[np.ndarray, np.ndarray]] = []

    def policy(self) -> OptionPolicy:
        return OptionPolicy(
            self.setup.features,
            self.setup.actions,
            self.q.copy_layers(),
            top=self.top.copy_layers(),
            ending=[(self._indicator_features.T, np.zeros(len(self.setup.subtasks), np.float32))],
            kind="subtasks",
        )

    def explore(self, policy: BasePolicy, view: View) -> np.ndarray:
        assert isinstance(policy, OptionPolicy)
        options, starts = policy.select_options(view, self.sample_epsilon_greedy)
        self.trace.append((options, starts))
        q_values = policy.scores(np.hstack([view.features, options]))
        return self.sample_epsilon_greedy(q_values, view.allowed)

    def warm_start(self, outcomes: Outcomes) -> None:
        """Label each demonstrated step with the option of its state: the expert has no options."""
        transitions, episode_count = outcomes.transitions, len(outcomes.success)
        termination_fn = self.policy().create_termination_fn(episode_count)
        options = np.zeros((episode_count, self.option_count), bool)
        for rows in (transitions.step == step for step in range(transitions.step.max() + 1)):
            episodes = transitions.dialogue[rows]
            starts, state_options = termination_fn(episodes, transitions.features[rows])
            options[episodes[starts]] = np.eye(self.option_count)[state_options[starts]]
            self.trace.append((options[episodes], starts))
        super().warm_start(outcomes)

    def batches(self, steps: int) -> Batch:
        """Train the top level, and return the low level's minibatches."""
        self.top.fit(
            self.top_replay.sample(self._top_step_count * self.settings.batch_size, self.rng)
        )
        return super().batches(steps)

    def rows(self, outcomes: Outcomes) -> Batch:
        """Return the low level's transitions, and add the top level's to `top_replay`."""
        order = np.argsort(outcomes.transitions.dialogue, kind="stable")
        transitions = Transitions(*(column[order] for column in outcomes.transitions))
        options, starts = (np.concatenate(part)[order] for part in zip(*self.trace, strict=True))
        ends, self.trace = np.roll(starts, -1), []
        self._store_options(transitions, options, starts, ends)

        outcomes = outcomes._replace(transitions=transitions, met=outcomes.met[order])
        bounds = self.setup.reward_bounds
        is_completed = self.find_completed_options(outcomes, options, ends)
        intrinsic = np.where(is_completed, bounds.success / self.option_count, bounds.turn)
        batch = super().rows(outcomes)
        extrinsic_weights = np.where(ends, self.settings.extrinsic, 1)
        end_rewards = intrinsic + extrinsic_weights * (transitions.reward - bounds.turn)
        return batch | {
            "features": np.hstack([transitions.features, options]),
            "next_features": np.hstack([transitions.next_features, np.roll(options, -1, axis=0)]),
            "reward": np.where(ends, end_rewards, transitions.reward),
            "discount": extrinsic_weights * batch["discount"],
        }

    def find_completed_options(
        self, outcomes: Outcomes, options: np.ndarray, ends: np.ndarray
    ) -> np.ndarray:
        """Mark the transitions that complete an option for the first time in their episode.

        A bonus that could be earned again would reward loops.

        Args:
            options: The one-hot option of each transition.
            ends: Whether each transition is the last of its option.
        """
        option_indices = options.argmax(axis=1)
        candidates = np.flatnonzero(ends & self._is_subgoal_reached(outcomes, option_indices))
        keys = (outcomes.transitions.dialogue * self.option_count + option_indices)[candidates]
        return np.isin(np.arange(len(ends)), candidates[np.unique(keys, return_index=True)[1]])

    def _is_subgoal_reached(self, outcomes: Outcomes, option_indices: np.ndarray) -> np.ndarray:
        """Return, for each transition, whether its option has slots and all are achieved."""
        episodes = outcomes.transitions.dialogue
        constraints, requests = np.array([s[2:] for s in self.setup.subtasks]).swapaxes(0, 1)
        slots = np.where(
            outcomes.requests[episodes], requests[option_indices], constraints[option_indices]
        )
        slots &= outcomes.assignments.slots[episodes]
        return slots.any(axis=(1, 2)) & ~(slots & ~outcomes.met).any(axis=(1, 2))

    def _store_options(
        self, transitions: Transitions, options: np.ndarray, starts: np.ndarray, ends: np.ndarray
    ) -> None:
        """Store each option as one transition: its discounted return, and discount ** length."""
        segment_indices, discount = np.cumsum(starts) - 1, self.settings.discount
        elapsed = transitions.step - transitions.step[starts][segment_indices]
        self._top_step_count = int(starts.sum())
        self.top_replay.add(
            {
                "features": transitions.features[starts],
                "actions": options[starts],
                "reward": np.bincount(segment_indices, discount**elapsed * transitions.reward),
                "discount": (discount ** (elapsed + 1) * ~transitions.last)[ends],
                "next_features": transitions.next_features[ends],
                "next_allowed": np.ones_like(options[ends]),
            }
        )
