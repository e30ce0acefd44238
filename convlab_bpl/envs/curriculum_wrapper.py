"""Adds a curriculum's goals, step rewards and a time limit to the vector environment."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convlab_bpl.curricula import Curriculum
from convlab_bpl.curricula.bpl import BPL
from convlab_bpl.envs.goal_queue import GoalQueue
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.envs.vector_env import VectorEnv
from convlab_bpl.rewards import Reward


class StepResult(NamedTuple):
    """The result of a step, as arrays of shape (num_envs,). An inactive environment has zeros."""

    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    success: np.ndarray
    """Strict success on the subgoal, for an episode that terminated in this step."""
    out_of_turns: np.ndarray
    """Whether an episode that terminated in this step reached the task's `max_turns`."""


class CurriculumWrapper:
    """Wraps a `VectorEnv` for an external training loop, which needs a reward at every step.

    It samples each episode's goal from `curriculum`, and reports each finished episode to it.
    """

    def __init__(
        self,
        task_env: TaskEnvironment,
        curriculum: Curriculum,
        reward: Reward,
        num_envs: int,
        seed: int,
        max_episode_steps: int | None = None,
    ) -> None:
        self.task, self.curriculum = task_env.task, curriculum
        self._reward, self._max_episode_steps = reward, max_episode_steps
        self._uses_base_reward = type(reward) is Reward and not reward.curiosity
        # Storing observations takes a fifth of a step's time, and these two never read them.
        ignores_observations = type(curriculum) in (Curriculum, BPL) and not curriculum.predictor
        self.env = VectorEnv(
            self.task,
            task_env.create_simulator(channel=task_env.get_channel("validation")),
            reward,
            num_envs,
            achieved_slots_only=ignores_observations and self._uses_base_reward,
        )
        self._goal_queue = GoalQueue(self.task, curriculum, num_envs)
        self._goal_queue.set_seed(seed)
        self._cumulative_rewards = np.zeros(num_envs)

    def reset(self, env_indices: np.ndarray, seeds: Sequence[int | None] = ()) -> None:
        """Start new episodes, without reporting the unfinished ones that they replace.

        Args:
            seeds: Empty, or one for each of `env_indices`. A seed does not reset the curriculum.
        """
        if not len(env_indices):
            return
        episodes = (
            self._goal_queue.take_seeded_episodes(env_indices, seeds)
            if any(seed is not None for seed in seeds)
            else self._goal_queue.take_episodes(len(env_indices))
        )
        self.env.reset(env_indices, *episodes)
        self._cumulative_rewards[env_indices] = 0

    def step(self, actions: np.ndarray) -> StepResult:
        """Step each environment that is not done. `actions` is a mask, shape (num_envs, action)."""
        env, num_envs = self.env, len(actions)
        result = StepResult(np.zeros(num_envs), *np.zeros((4, num_envs), bool))
        if not len(active := np.flatnonzero(~env.done)):
            return result
        actions = actions[active]
        done = env.step(active, actions)
        if len(unfinished := active[~done]):
            result.rewards[unfinished] = self._compute_step_rewards(unfinished)
        if len(finished := active[done]):
            result.success[finished] = env.simulator.get_strict_success(finished)
            result.out_of_turns[finished] = env.simulator.get_truncated(finished)
            # Reaching max_turns has the failure reward, so a learner must not bootstrap there.
            result.terminated[finished] = True
            result.rewards[finished] = self._finish_episodes(finished, result.success[finished])
        if self._uses_base_reward and self._reward.act_cost:
            result.rewards[active] -= self._reward.act_cost * actions.sum(axis=1)
        self._cumulative_rewards += result.rewards
        if self._max_episode_steps:
            result.truncated[active] = env.buffer.episode_lengths[active] >= self._max_episode_steps
            self.truncate_episodes(np.flatnonzero(result.truncated))
        return result

    def truncate_episodes(self, env_indices: np.ndarray) -> None:
        """End the episodes that are in progress and have a step, and report them as failures."""
        has_step = self.env.buffer.episode_lengths[env_indices] > 0
        if len(env_indices := env_indices[has_step & ~self.env.done[env_indices]]):
            self._finish_episodes(env_indices, np.zeros(len(env_indices), bool))
            self.env.done[env_indices] = True

    def _compute_step_rewards(self, env_indices: np.ndarray) -> np.ndarray | float:
        """Return the reward of each unfinished episode's last step, from the steps up to it."""
        if self._uses_base_reward:
            return self._reward.turn
        success = np.zeros(len(env_indices), bool)
        outcomes = self.env.get_outcomes(env_indices, self.curriculum.pool, success, done=False)
        transitions = self._reward.apply_shaping(outcomes).transitions
        lengths = self.env.buffer.episode_lengths[env_indices]
        is_last_step = transitions.step + 1 == lengths[transitions.dialogue]
        return np.bincount(transitions.dialogue, transitions.reward * is_last_step)

    def _finish_episodes(self, env_indices: np.ndarray, success: np.ndarray) -> np.ndarray:
        """Update the curriculum with the finished episodes, and return their terminal rewards.

        A terminal reward is the episode's return minus the rewards that `step` has returned.
        """
        outcomes = self.env.get_outcomes(env_indices, self.curriculum.pool, success)
        outcomes = self.curriculum.record_rollouts(outcomes)
        if self._uses_base_reward:
            return np.where(success, outcomes.prizes, self._reward.failure)
        transitions = self._reward.apply_shaping(outcomes).transitions
        returns = np.bincount(transitions.dialogue, transitions.reward)
        return returns - self._cumulative_rewards[env_indices]
