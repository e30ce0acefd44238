"""The training loop, for every combination of curriculum, learner and task."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from convlab_bpl.core.components import Checkpointable
from convlab_bpl.curricula.goal_use import GoalUse
from convlab_bpl.curricula.recorded import Recording
from convlab_bpl.dialogues import Actor, Assignments, Outcomes
from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.envs.run_settings import RunSettings
from convlab_bpl.envs.seeding import RngStream, sample_episode_seeds
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.envs.vector_env import VectorEnv
from convlab_bpl.errors import DivergedError, InputError
from convlab_bpl.goals.pool import count_slots
from convlab_bpl.policies import BasePolicy, OptionPolicy, load_policy
from convlab_bpl.tasks.base import Task


class Trainer(Checkpointable):
    """In each epoch, collects rollouts on the curriculum's goals and updates the learner.

    The checkpoint state is the curriculum, the learner, the users' generator and the counters.
    """

    _EXCLUDED_FROM_STATE = frozenset(
        {"config", "task", "channel", "simulator", "reward", "env", "policy"}
    )

    def __init__(self, config: RunSettings, task_env: TaskEnvironment) -> None:
        self.config, self.task = config, task_env.task
        self.channel = task_env.create_training_channel(config.error_model_dialogues)
        channel = self.channel.add_noise(config.error_model_noise)
        self.simulator = task_env.create_simulator(channel=channel)
        if config.inform_cost:  # fails before the run directory exists, if it is unsupported
            self.simulator.count_needless_informs(np.arange(0))
        self.reward = config.create_reward(task_env.task)
        self.env = VectorEnv(
            self.task, self.simulator, self.reward, counts_informs=config.inform_cost > 0
        )
        self.curriculum = task_env.create_curriculum(config)
        self.learner = config.get_learner_class()(
            config.parse_learner_settings(),
            self.curriculum.setup,
            RngStream.LEARNER.create_rng(config.seed),
        )
        if config.initial_policy:
            network = config.learner.get("network")
            self.learner.start_from(_load_initial_policy(config.initial_policy, self.task, network))
        self.users = RngStream.TRAINING_USERS.create_rng(config.seed)
        self.dialogues = self.turns = self.epochs = self.successes = self.slots = 0
        self.trained_domains = np.zeros(len(task_env.task.ontology.domains), bool)
        self.goal_use = GoalUse(len(self.curriculum.pool), config.dialogues)
        self.recording = Recording() if config.record_subgoals else None
        # The most recent policy whose weights are finite.
        self.policy = self.learner.policy()
        if not isinstance(self.policy, BasePolicy):
            raise InputError(
                "a learner's policy() must give a convlab_bpl.policies.Policy, "
                f"got {type(self.policy).__name__}"
            )

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self.policy = self.learner.policy()

    def run_until(self, episode_count: int) -> None:
        """Train until `episode_count` episodes have run, or the budget is exhausted.

        It runs complete epochs, so the points at which a run pauses do not affect its result.
        """
        while self.dialogues < min(episode_count, self.config.dialogues):
            try:
                self.run_epoch()
            except DivergedError as error:
                raise DivergedError(
                    f"{error} in epoch {self.epochs + 1}, after {self.dialogues:,} dialogues"
                ) from None

    def run_epoch(self) -> None:
        """Run one epoch. The first is the warm start, if `config.demonstrations` is positive."""
        config, curriculum, learner = self.config, self.curriculum, self.learner
        if self.dialogues < config.demonstrations:
            assignments = curriculum.entire(curriculum.draw(config.demonstrations))
            outcomes = self._collect_rollouts(get_expert_actions, assignments)
            outcomes = curriculum.record_rollouts(outcomes, demonstrated=True)
            learner.warm_start(self._apply_shaping(outcomes))
        else:
            size = min(config.dialogues_per_epoch, config.dialogues - self.dialogues)
            assignments = curriculum.sample_valid_goals(size)
            goals, slots = assignments
            self.goal_use.record_assignments(
                goals, count_slots(slots) < curriculum.slot_counts[goals]
            )
            if self.recording:
                self.recording.record_assignments(assignments)
            outcomes = self._collect_rollouts(partial(learner.explore, self.policy), assignments)
            learner.learn(self._apply_shaping(curriculum.record_rollouts(outcomes)))
            self.epochs += 1
        policy = learner.policy()
        if not policy.is_finite():
            raise DivergedError("a weight is not finite")
        self.policy = policy

    def _apply_shaping(self, outcomes: Outcomes) -> Outcomes:
        """Return the last rollouts with the learner's rewards."""
        outcomes = self.reward.apply_shaping(outcomes)
        if not self.config.inform_cost:
            return outcomes
        transitions = outcomes.transitions
        costs = self.config.inform_cost * self.env.buffer.count_needless_informs(transitions)
        return outcomes._replace(
            transitions=transitions._replace(reward=transitions.reward - costs)
        )

    def _collect_rollouts(self, policy: Actor, assignments: Assignments) -> Outcomes:
        seeds = sample_episode_seeds(self.users, len(assignments.goals))
        outcomes = self.env.collect_rollouts(policy, self.curriculum.pool, assignments, seeds)
        self.dialogues += len(seeds)
        self.turns += 2 * len(outcomes.transitions.step)
        self.successes += int(outcomes.success.sum())
        self.slots += int(count_slots(assignments.slots).sum())
        self.trained_domains |= assignments.slots.any(axis=(0, 2))
        return outcomes


def _load_initial_policy(name: str, task: Task, network: str | None) -> BasePolicy:
    policy = load_policy(name, task.features, task.actions, network)
    if isinstance(policy, OptionPolicy):
        raise InputError(f"initial_policy must be one network, got {name}, which has options")
    return policy
