"""`VectorEnv` and its trajectory buffer."""

import numpy as np
from helpers import PHONE_GOAL, TWO_PHONES, create_pool, sample_seeds

from convlab_bpl.dialogues import Assignments
from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.envs.vector_env import VectorEnv
from convlab_bpl.rewards import Reward
from convlab_bpl.simulation.base import NoiseChannel


def create_env(task, num_envs=0, max_turns=40):
    return VectorEnv(task, task.create_simulator(NoiseChannel()), Reward(max_turns), num_envs)


def collect_outcomes(env, pool, policy=get_expert_actions):
    assignments = Assignments(np.arange(len(pool)), pool.slots)
    return env.collect_rollouts(policy, pool, assignments, sample_seeds(len(pool)))


def test_reused_env_does_not_modify_or_depend_on_earlier_rollouts(multiwoz):
    env, pool = create_env(multiwoz), create_pool(multiwoz, TWO_PHONES, PHONE_GOAL)
    pools = pool, pool.take([1, 0]), pool.take([1])
    reused = [collect_outcomes(env, goals) for goals in pools]
    np.testing.assert_equal(reused, [collect_outcomes(create_env(multiwoz), p) for p in pools])


def test_staggered_episodes_equal_lockstep_episodes(multiwoz):
    env, pool = create_env(multiwoz, 2), create_pool(multiwoz, TWO_PHONES, PHONE_GOAL)

    def step_active_envs():
        active = np.flatnonzero(~env.done)
        env.step(active, env.simulator.get_expert_actions(active))

    for env_indices in np.array([[0], [1]]):
        goal = pool.take(env_indices)
        seeds = sample_seeds(2)[env_indices]
        env.reset(env_indices, Assignments(env_indices, goal.slots), goal, seeds)
        step_active_envs()
    while not env.done.all():
        step_active_envs()
    outcomes = env.get_outcomes(env.env_indices, pool, np.ones(2, bool))
    np.testing.assert_equal(outcomes, collect_outcomes(create_env(multiwoz), pool))


def test_buffer_grows_for_episode_longer_than_max_turns(multiwoz):
    pool = create_pool(multiwoz, TWO_PHONES)
    grown, preallocated = (
        collect_outcomes(create_env(multiwoz, max_turns=limit), pool, lambda v: v.allowed & False)
        for limit in (4, 40)
    )
    assert grown.transitions.reward.tolist() == [-1] * 19 + [-4]
    np.testing.assert_equal(grown.transitions.next_features, preallocated.transitions.next_features)
