"""The `convlab2` reward, which is computed from the achieved slots, against the evaluator's."""

import numpy as np
import pytest
from helpers import require_convlab2, sample_seeds

require_convlab2()

from convlab_bpl.dialogues import Assignments
from convlab_bpl.envs.settings import EnvironmentSettings
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.envs.vector_env import VectorEnv
from convlab_bpl.rewards.convlab2 import ConvLab2

pytestmark = pytest.mark.usefixtures("empty_directory")


@pytest.mark.parametrize(("epsilon", "min_agreement"), [(0, 0.99), (0.5, 0.9)])
def test_most_rewards_equal_the_evaluators(epsilon, min_agreement, request, monkeypatch):
    task_env = TaskEnvironment(EnvironmentSettings(backend="convlab2", space="convlab2"))
    count, rng = request.config.getoption("--dialogues"), np.random.default_rng(0)
    goals = task_env.goals.get_training_goals(count, 0)
    env = VectorEnv(task_env.task, task_env.create_simulator(), ConvLab2(40))
    expected, step = [], env.step

    def sample_noisy_expert(view):
        random_actions = view.allowed & (rng.random(view.allowed.shape) < 0.1)
        is_random = rng.random((len(random_actions), 1)) < epsilon
        return np.where(is_random, random_actions, view.advice())

    def step_and_record(env_indices, actions):
        done, dialogues = step(env_indices, actions), env.simulator.upstream_dialogues
        expected.extend(dialogues[index].bridge.evaluator.get_reward() for index in env_indices)
        return done

    monkeypatch.setattr(env, "step", step_and_record)
    assignments = Assignments(np.arange(count), goals.slots)
    outcomes = env.collect_rollouts(sample_noisy_expert, goals, assignments, sample_seeds(count))
    agreement = np.mean(env.reward.pay(outcomes) == expected)
    print(f"{agreement:.3f} of {len(expected)} steps")
    assert {-1, 40} <= set(expected) and agreement > min_agreement
