"""The contract of both simulators: batches, evaluation and the channel."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import create_scripted_policy, sample_seeds

from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.errors import InputError
from convlab_bpl.evaluation.loop import create_episode_runner
from convlab_bpl.simulation.base import Channel, LazyObservationBatch, NoiseChannel


@pytest.fixture(params=["multiwoz", "bikes"])
def task(request):
    return request.getfixturevalue(request.param)


def get_goals(task, count):
    if task.goals:
        return task.goals.take(np.arange(count))
    return task.sample(count, None, False, np.random.default_rng(0))


def start_simulator(task, channel, count):
    simulator = task.create_simulator(channel)
    simulator.reset(get_goals(task, count), sample_seeds(count))
    return simulator


def get_true_acts(simulator):
    return list(map(simulator.get_true_user_acts, range(len(simulator.system_state))))


def get_observed_acts(simulator):
    return [simulator.get_last_turn(index)[1] for index in range(len(simulator.system_state))]


def run_expert(task, channel, goals, seeds):
    runner = create_episode_runner(task.create_simulator(channel), get_expert_actions)
    return runner(goals, seeds, [])


def test_reset_envs_reproduces_episodes_of_full_batch(task):
    goals, seeds, channel = get_goals(task, 12), sample_seeds(12), NoiseChannel(0.1, 0.1)
    expected = run_expert(task, channel, goals, seeds)

    simulator, episode_indices, results = task.create_simulator(channel), np.arange(3), {}
    simulator.reset(goals.take(episode_indices), seeds[episode_indices])
    env_indices, next_episode = np.arange(3), 3
    while len(env_indices):
        done = simulator.step(env_indices, simulator.get_expert_actions(env_indices))
        for index in env_indices[done]:
            [result] = simulator.get_results(np.array([index]))
            results[episode_indices[index]] = result
            assert simulator.get_step_counts([index]) == result["acts"]
            if next_episode < 12:
                goal, seed = goals.take([next_episode]), seeds[[next_episode]]
                simulator.reset_envs(np.array([index]), goal, seed)
                episode_indices[index], next_episode = next_episode, next_episode + 1
            else:
                env_indices = env_indices[env_indices != index]
    fields = ["strict_success", "acts", "cause"]
    assert [results[index][fields].tolist() for index in range(12)] == expected[fields].tolist()


def test_truncation_differs_from_termination(task):
    action = "request_day" if task.name == "multiwoz" else "confirm_question"
    stalling_policy = create_scripted_policy(task, action)
    simulator, env_indices = task.create_simulator(NoiseChannel()), np.arange(2)
    simulator.reset(get_goals(task, 1).take([0, 0]), sample_seeds(2))
    while len(env_indices):
        batch = LazyObservationBatch(simulator, env_indices, 0)
        uses_expert = (env_indices == 0)[:, None]
        actions = np.where(uses_expert, get_expert_actions(batch), stalling_policy(batch))
        env_indices = env_indices[~simulator.step(env_indices, actions)]
    assert simulator.get_truncated(np.arange(2)).tolist() == [False, True]
    expert_steps, stalled_steps = simulator.get_step_counts(np.arange(2))
    assert stalled_steps >= task.max_turns // 2 > expert_steps


def test_threads_sharing_task_and_channel_are_isolated(task):
    goals, seeds, channel = get_goals(task, 2_000), sample_seeds(2_000), NoiseChannel(0.1)

    def run_batch(_):
        return run_expert(task, channel, goals, seeds).tobytes()

    with ThreadPoolExecutor(4) as executor:
        assert set(executor.map(run_batch, range(8))) == {run_batch(0)}


def test_wrong_action_shape_raises_input_error(task):
    simulator = start_simulator(task, NoiseChannel(), 2)
    with pytest.raises(InputError, match=rf"shape \(2, {len(task.actions)}\), got \(2, 1\)"):
        simulator.step(np.arange(2), np.ones((2, 1), bool))


def test_strict_success_uses_overridden_evaluate_episodes(task):
    simulator = start_simulator(task, NoiseChannel(), 3)
    assert simulator.get_strict_success().tolist() == [False, False, False]

    class LenientSimulator(type(simulator)):
        def evaluate_episodes(self, env_indices, strict_only=False):
            results = super().evaluate_episodes(env_indices, strict_only)
            results["strict_success"] = env_indices == 1
            return results

    simulator.__class__ = LenientSimulator
    assert simulator.get_strict_success().tolist() == [False, True, False]
    assert simulator.get_strict_success(np.array([1])).tolist() == [True]


def test_noise_changes_observed_acts_and_preserves_true_acts(task):
    noiseless = start_simulator(task, NoiseChannel(), 20)
    noisy = start_simulator(task, NoiseChannel(1, 1), 20)
    if task.name != "multiwoz":
        # The platform never corrupts the first turn, so compare the second.
        assert get_observed_acts(noisy) == get_true_acts(noisy) == get_true_acts(noiseless)
        for simulator in (noiseless, noisy):
            simulator.step(np.arange(20), simulator.get_expert_actions(np.arange(20)))
    assert get_true_acts(noisy) == get_true_acts(noiseless) == get_observed_acts(noiseless)
    assert get_observed_acts(noisy) != get_true_acts(noisy)


class ErasingChannel(Channel):
    """Logs the true acts of each call, and erases the turns."""

    def __init__(self):
        self.calls = []

    def transmit_turns(self, simulator, env_indices):
        self.calls.append(list(map(simulator.get_true_user_acts, env_indices)))
        turns = simulator.system_state["user_turn"]
        turns[env_indices] = np.zeros((), turns.dtype)


def test_python_channel_receives_batches_and_determines_observations(task):
    channel = ErasingChannel()
    noiseless = start_simulator(task, NoiseChannel(), 3)
    erased = start_simulator(task, channel, 3)
    assert channel.calls == [get_true_acts(noiseless)] == [get_true_acts(erased)]
    assert len(np.unique(noiseless.get_observations(np.arange(3))[0], axis=0)) > 1
    assert len(np.unique(erased.get_observations(np.arange(3))[0], axis=0)) == 1

    erased.step(np.array([2]), erased.get_expert_actions(np.array([2])))
    assert channel.calls[1:] == [[erased.get_true_user_acts(2)]]
    assert erased.get_true_user_acts(0) == noiseless.get_true_user_acts(0)


def test_channel_is_not_called_without_noise(task):
    class InactiveChannel(ErasingChannel):
        is_noisy = False

    channel = InactiveChannel()
    results = run_expert(task, channel, get_goals(task, 10), sample_seeds(10))
    assert results["strict_success"].any() and not channel.calls


def test_multi_domain_task_rejects_single_domain_error_mode(multiwoz):
    with pytest.raises(InputError, match=r"slot_error_mode must be 'value'.*got 'drop'"):
        multiwoz.create_simulator(NoiseChannel(0.1, 0, "drop"))
