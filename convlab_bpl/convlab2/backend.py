"""Implements `--backend convlab2` and the policies named `convlab2:NAME`."""

import copy
import importlib
from collections.abc import Mapping
from typing import Any, cast

import numpy as np
import torch

from convlab_bpl.convlab2 import CHECKOUT, upstream
from convlab_bpl.convlab2.simulator import ConvLab2Simulator
from convlab_bpl.convlab_common.randomness import seed_global_rngs
from convlab_bpl.envs.backends import Backend
from convlab_bpl.envs.rollouts import EpisodeRunner, Transcript
from convlab_bpl.errors import InputError
from convlab_bpl.goals import GoalPool
from convlab_bpl.policies.convlab2_files import PREFIX, ConvLab2Checkpoint
from convlab_bpl.simulation.base import Channel, Simulator
from convlab_bpl.tasks.base import Task
from convlab_bpl.tasks.multiwoz.task import MultiWOZ

# The module under `convlab2.policy`, the class, and its attribute that holds the weights.
_NEURAL_POLICIES = {
    "mle": ("mle.multiwoz", "MLE", "policy"),
    "pg": ("pg", "PG", "policy"),
    "ppo": ("ppo", "PPO", "policy"),
    "gdpl": ("gdpl", "GDPL", "policy"),
    "dqn": ("dqn", "DQN", "net"),
}


class ConvLab2Backend(Backend):
    """ConvLab-2's user, tracker, evaluator and policies, with the data of its checkout."""

    data = CHECKOUT

    def create_simulator(self, task: Task, channel: Channel, user: Mapping[str, Any]) -> Simulator:
        if dict(user) != {"name": "agenda"}:
            raise InputError(f"ConvLab-2 has only its agenda user, got user={user['name']!r}")
        return ConvLab2Simulator(cast(MultiWOZ, task), channel)

    def create_baseline_runner(self, spec: str, simulator: Simulator) -> EpisodeRunner:
        assert isinstance(simulator, ConvLab2Simulator)
        prototype = load_baseline(spec)

        def run_episodes(
            goals: GoalPool, seeds: np.ndarray, transcripts: list[Transcript]
        ) -> np.ndarray:
            simulator.reset(goals, seeds)
            for index, dialogue in simulator.upstream_dialogues.items():
                policy, done = _copy_policy_for_episode(prototype), False
                transcript = transcripts[index] if transcripts else []
                transcript.append(("user", dialogue.user_acts))
                with seed_global_rngs(seeds[index, 1]), torch.no_grad():
                    while not done:
                        state = dialogue.tracker.state
                        state["system_action"] = policy.predict(copy.deepcopy(state))
                        done = simulator.step_with_acts(index, state["system_action"])
                        transcript += [
                            ("system", dialogue.system_acts),
                            ("user", dialogue.user_acts),
                        ]
            return simulator.get_results()

        return run_episodes


def load_baseline(spec: str) -> Any:
    """Load the ConvLab-2 policy of `spec`, which is `NAME` or `NAME=CHECKPOINT`."""
    checkpoint = ConvLab2Checkpoint.from_name(PREFIX + spec)
    if checkpoint is None:
        if "=" in spec:
            raise InputError(f"convlab2:rule takes no checkpoint, got {PREFIX + spec!r}")
        policy = importlib.import_module("convlab2.policy.rule.multiwoz").RulePolicy()
        policy.policy.db = upstream.copy_prototype(upstream.IndexedDatabase)
        return policy
    module, class_name, network = _NEURAL_POLICIES[checkpoint.method]
    with torch.random.fork_rng(devices=[]):
        policy = getattr(importlib.import_module(f"convlab2.policy.{module}"), class_name)()
    # ConvLab-2's `load` silently keeps random weights if the file is missing.
    getattr(policy, network).load_state_dict(checkpoint.read_state_dict())
    policy.vector.db = upstream.copy_prototype(upstream.IndexedDatabase)
    return policy


def _copy_policy_for_episode(prototype: Any) -> Any:
    """Copy the policy, because `init_session` does not reset its current domain and offer."""
    policy = copy.copy(prototype)
    attribute = "vector" if hasattr(policy, "vector") else "policy"
    setattr(policy, attribute, copy.copy(getattr(policy, attribute)))
    policy.init_session()
    return policy
