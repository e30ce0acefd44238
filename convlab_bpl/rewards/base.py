"""The base class of rewards, which computes the base reward (BPL, equation 2)."""

from dataclasses import dataclass

import numpy as np

from convlab_bpl.dialogues import Outcomes, RewardBounds
from convlab_bpl.errors import InputError


@dataclass(frozen=True)
class Reward:
    """The base reward: -1 for each step, but 2L for success or -L for failure at the last step.

    L is `max_turns`. A run may set the three values. Curricula see the base reward with the run's
    values, and evaluation uses the paper's. A subclass overrides `pay` to change the learner's
    reward, and `bounds` if its range differs. It must be stateless, since it is not checkpointed.
    """

    max_turns: int
    act_cost: float = 0.0
    curiosity: float = 0.0
    turn_cost: float = 1.0
    success_reward: float | None = None
    failure_reward: float | None = None

    def pay(self, outcomes: Outcomes) -> np.ndarray:
        """Return the training reward of each transition, with shape (transition,).

        `outcomes.transitions.reward` holds the base reward.
        """
        return outcomes.transitions.reward

    def bounds(self, max_slots: int) -> RewardBounds:
        """Return the range of the rewards, for goals with at most `max_slots` slots."""
        return RewardBounds(self.turn, self.failure, self.success, self.failure, self.success)

    def apply_shaping(self, outcomes: Outcomes) -> Outcomes:
        """Return `outcomes` with the rewards of `pay`, minus act costs, plus a curiosity bonus."""
        transitions, rewards = outcomes.transitions, np.asarray(self.pay(outcomes), np.float32)
        if rewards.shape != transitions.reward.shape or not np.isfinite(rewards).all():
            raise InputError(
                f"{type(self).__name__}.pay must return a finite reward for each transition: "
                f"expected shape {transitions.reward.shape}, got shape {rewards.shape} with "
                f"{np.count_nonzero(~np.isfinite(rewards))} non-finite values"
            )
        rewards = rewards - self.act_cost * transitions.actions.sum(axis=1, dtype=np.float32)
        if outcomes.surprise is not None:
            rewards = rewards + self.curiosity * outcomes.surprise
        return outcomes._replace(transitions=transitions._replace(reward=rewards))

    @property
    def turn(self) -> float:
        """The base reward of a non-terminal step."""
        return -self.turn_cost

    @property
    def success(self) -> float:
        """The base reward for success on a full goal."""
        return 2.0 * self.max_turns if self.success_reward is None else self.success_reward

    @property
    def failure(self) -> float:
        """The base reward for failure."""
        return -float(self.max_turns) if self.failure_reward is None else self.failure_reward

    def compute_success_rewards(
        self, subgoal_sizes: np.ndarray, goal_sizes: np.ndarray
    ) -> np.ndarray:
        """Compute each episode's base reward for success on its subgoal."""
        return self.success * subgoal_sizes / goal_sizes

    def compute_returns(
        self,
        success: np.ndarray,
        step_counts: np.ndarray,
        success_rewards: np.ndarray | None = None,
    ) -> np.ndarray:
        """Compute each episode's sum of base rewards. `success_rewards=None` means full goals."""
        final_rewards = self.success if success_rewards is None else success_rewards
        return np.where(success, final_rewards, self.failure) + self.turn * (step_counts - 1)
