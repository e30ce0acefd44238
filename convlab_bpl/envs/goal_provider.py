"""Goals and seeds for an external framework that runs the dialogues with its own user."""

import numpy as np

from convlab_bpl.curricula import Curriculum
from convlab_bpl.dialogues import Assignments
from convlab_bpl.envs.curriculum_server import CurriculumServer
from convlab_bpl.envs.goal_split import Partition
from convlab_bpl.envs.run_settings import RunSettings
from convlab_bpl.envs.seeding import RngStream, sample_episode_seeds
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.envs.trajectory_buffer import TrajectoryBuffer
from convlab_bpl.errors import InputError
from convlab_bpl.goals import Goal, GoalPool
from convlab_bpl.rewards import Reward
from convlab_bpl.simulation.base import SINGLE_ENV, Simulator
from convlab_bpl.tasks.base import Task


class Episode:
    """Records one dialogue on a subgoal, and reports its outcome to `server`, if there is one.

    Run the dialogue on `subgoal` with `seeds`. Call `record_reset` after the user's first turn,
    `record_step` after each later one, and `finish_episode` at the end. `reward` is the base reward
    (BPL, equation 2) of the last step.
    """

    def __init__(
        self,
        task: Task,
        full_goal: GoalPool,
        assignment: Assignments,
        seeds: np.ndarray,
        base_reward: Reward,
        server: CurriculumServer | None,
    ) -> None:
        self.subgoal, self.seeds = task.make_subgoals(full_goal, assignment.slots), seeds
        self._full_goal, self._assignment, self._server = full_goal, assignment, server
        self._base_reward, self.reward = base_reward, base_reward.turn
        self._is_in_progress = False

    def record_reset(self, simulator: Simulator) -> None:
        """Record the first state of `simulator`, whose batch has only this dialogue."""
        self._buffer = TrajectoryBuffer(simulator, self._base_reward, num_envs=1)
        self._buffer.record_reset(SINGLE_ENV)

    def record_step(self, actions: np.ndarray) -> None:
        """Record the simulator's last step. `actions` is a mask of shape (action,)."""
        self._buffer.record_step(SINGLE_ENV, actions[None])
        self._is_in_progress = True

    def finish_episode(self, strict_success: bool = False) -> None:
        """Set the terminal reward and report the outcome. No-op before a step or once finished."""
        if not self._is_in_progress:
            return
        self._is_in_progress = False
        outcomes = self._buffer.get_outcomes(
            SINGLE_ENV, self._assignment, self._full_goal, np.array([strict_success])
        )
        self.reward = float(outcomes.transitions.reward[-1])
        if self._server:
            self._server.report_rollouts(outcomes)


class GoalProvider:
    """Samples each dialogue's goal and seeds. Its copies in all processes share one sequence.

    Args:
        partition: The partition that `sample_goal` samples from.
        chooses_goals: If false, the framework samples goals with its own generator.
        is_seeded: If false, the seeds do not depend on `config.seed`.
    """

    def __init__(
        self,
        env: TaskEnvironment,
        config: RunSettings,
        curriculum: Curriculum | None,
        partition: Partition,
        chooses_goals: bool,
        is_seeded: bool,
    ) -> None:
        self.env, self.config, self.chooses_goals = env, config, chooses_goals
        self._partition, self._is_seeded = partition, is_seeded
        seeded_rng = RngStream.TRAINING_USERS.create_rng(config.seed)
        self.server = CurriculumServer(
            curriculum, seeded_rng if is_seeded else np.random.default_rng()
        )

    @property
    def needs_seeds(self) -> bool:
        """Whether the framework must use `sample_seeds` instead of the global generators."""
        # Forked workers inherit NumPy's global state, and would all sample the same goals.
        return self._is_seeded or not self.server.is_local

    def create_episode(self, ini_goal: Goal | None = None) -> Episode:
        """Create an episode on the next subgoal, or an unreported one on `ini_goal`."""
        task, (seeds, assignment, goal_arrays) = self.env.task, self.server.sample_episodes()
        reward = self.config.create_reward(task)
        if ini_goal is not None:
            goal = GoalPool.from_goals(task.ontology, [ini_goal])
            if errors := task.find_goal_errors(goal):
                raise InputError(f"ini_goal cannot be played: {errors[0]}")
            return Episode(task, goal, Assignments(SINGLE_ENV, goal.slots), seeds, reward, None)
        assert assignment is not None, "without a curriculum, use sample_seeds and sample_goal"
        goal = GoalPool(task.ontology, *goal_arrays)
        return Episode(task, goal, assignment, seeds, reward, self.server)

    def sample_seeds(self, global_seed: int | None = None) -> np.ndarray:
        """Return the two seeds of a dialogue without a curriculum. `global_seed` fixes them."""
        seeds = self.server.sample_episodes().seeds
        if global_seed is not None and self.server.is_local:
            seeds = sample_episode_seeds(np.random.default_rng([self.config.seed, global_seed]), 1)
        return seeds[0]

    def sample_goal(self, seed: int) -> Goal:
        """Sample a full goal of the partition, without a curriculum."""
        goals, rng = self.env.goals, np.random.default_rng(seed)
        if goals.listed_goals:
            pool = goals.listed_goals[self._partition]
            return pool[int(rng.integers(len(pool)))]
        return goals.sample_goals(1, self._partition, rng)[0]
