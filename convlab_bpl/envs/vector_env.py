"""The vector environment of the trainer, Gymnasium and Stable-Baselines3."""

import numpy as np

from convlab_bpl.dialogues import Actor, Assignments, Outcomes
from convlab_bpl.envs.trajectory_buffer import TrajectoryBuffer
from convlab_bpl.goals import GoalPool
from convlab_bpl.rewards import Reward
from convlab_bpl.simulation.base import LazyObservationBatch, Simulator
from convlab_bpl.tasks.base import Task


class VectorEnv:
    """Runs and records a batch of episodes in one simulator. Any subset can be reset or stepped.

    Attributes:
        observations: The current observations, shape (num_envs, feature).
        action_masks: The valid actions, shape (num_envs, action).
        done: Marks the environments that have no episode in progress, shape (num_envs,).
    """

    def __init__(
        self,
        task: Task,
        simulator: Simulator,
        reward: Reward,
        num_envs: int = 0,
        achieved_slots_only: bool = False,
        counts_informs: bool = False,
    ) -> None:
        self.task, self.simulator, self.reward = task, simulator, reward
        self._buffer_options = achieved_slots_only, counts_informs
        self._allocate_arrays(num_envs)
        simulator.allocate_batch(num_envs)

    def reset(
        self,
        env_indices: np.ndarray,
        assignments: Assignments,
        subgoals: GoalPool,
        seeds: np.ndarray,
    ) -> None:
        """Start an episode in each of `env_indices`. Each argument has a row for each episode."""
        self.simulator.reset_envs(env_indices, subgoals, seeds)
        self._goal_indices[env_indices], self._slot_masks[env_indices] = assignments
        self.observations[env_indices], self.action_masks[env_indices] = self.buffer.record_reset(
            env_indices
        )
        self.done[env_indices] = False

    def step(self, env_indices: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Apply `actions`, a mask of shape (len(env_indices), action). Return the done mask."""
        self.done[env_indices] = done = self.simulator.step(env_indices, actions)
        self.observations[env_indices], self.action_masks[env_indices] = self.buffer.record_step(
            env_indices, actions
        )
        return done

    def get_outcomes(
        self, env_indices: np.ndarray, pool: GoalPool, success: np.ndarray, done: bool = True
    ) -> Outcomes:
        """Return `TrajectoryBuffer.get_outcomes` for episodes whose goals are from `pool`."""
        assignments = Assignments(self._goal_indices[env_indices], self._slot_masks[env_indices])
        full_goals = pool.take(assignments.goals)
        return self.buffer.get_outcomes(env_indices, assignments, full_goals, success, done)

    def collect_rollouts(
        self, policy: Actor, pool: GoalPool, assignments: Assignments, seeds: np.ndarray
    ) -> Outcomes:
        """Resize the batch to `assignments`, and run all episodes in lockstep until they are done.

        Args:
            policy: Called once for each timestep, with all active episodes.
            seeds: The user's seed and the channel's, shape (episode, 2).
        """
        if len(seeds) != len(self.env_indices):
            self._allocate_arrays(len(seeds))
        # Evaluation may have resized the simulator's batch since the last call.
        self.simulator.allocate_batch(len(seeds))
        subgoals = self.task.make_subgoals(pool.take(assignments.goals), assignments.slots)
        self.reset(self.env_indices, assignments, subgoals, seeds)
        active, timestep = self.env_indices, 0
        while len(active):
            view = LazyObservationBatch(self.simulator, active, timestep)
            view.observation = self.observations.take(active, 0), self.action_masks.take(active, 0)
            active, timestep = active[~self.step(active, policy(view))], timestep + 1
        return self.get_outcomes(self.env_indices, pool, self.simulator.get_strict_success())

    def _allocate_arrays(self, num_envs: int) -> None:
        task, ontology = self.task, self.task.ontology
        self.env_indices, self.done = np.arange(num_envs), np.ones(num_envs, bool)
        self.observations = np.zeros((num_envs, len(task.features)), np.float32)
        self.action_masks = np.zeros((num_envs, len(task.actions)), bool)
        self.buffer = TrajectoryBuffer(self.simulator, self.reward, num_envs, *self._buffer_options)
        self._goal_indices = np.zeros(num_envs, int)
        self._slot_masks = np.zeros((num_envs, len(ontology.domains), len(ontology.slots)), bool)
