"""`GoalProvider`, with the built-in simulator as the external framework."""

import json

import numpy as np
import pytest

from convlab_bpl.convlab_common.settings import create_goal_provider
from convlab_bpl.envs.rollouts import get_expert_actions, iterate_steps
from convlab_bpl.errors import InputError


def create_provider(curriculum=None, **options):
    settings = {"training_goals": 20}
    return create_goal_provider(None, curriculum, settings=settings, seed=100, **options)


def get_empty_actions(view):
    return np.zeros_like(view.allowed)


def start_episode(provider, episode):
    simulator = provider.env.create_simulator()
    simulator.reset(episode.subgoal, episode.seeds)
    episode.record_reset(simulator)
    return simulator


def run_episode(provider, episode, policy):
    """Return the reward of each step."""
    simulator, rewards = start_episode(provider, episode), []
    for _, actions, done in iterate_steps(simulator, policy, 1):
        episode.record_step(actions[0])
        if done[0]:
            episode.finish_episode(simulator.get_results()["strict_success"][0])
        rewards.append(episode.reward)
    return rewards


def test_episode_has_base_reward_and_ini_goal_is_not_reported(multiwoz):
    provider = create_provider("bpl-af", domains=1)
    episode = provider.create_episode()
    *step_rewards, terminal_reward = run_episode(provider, episode, get_expert_actions)
    assert set(step_rewards) == {-1} and terminal_reward == 80
    ini_goal_episode = provider.create_episode(episode.subgoal[0])
    assert run_episode(provider, ini_goal_episode, get_empty_actions)[-1] == -40
    assert provider.server.curriculum.dialogues == 1


def test_global_seed_determines_episode_seeds(multiwoz):
    provider = create_provider(domains=2)
    first, unseeded, repeated = (provider.sample_seeds(seed).tolist() for seed in (7, None, 7))
    assert first == repeated != unseeded


def test_curriculum_with_held_out_raises_input_error():
    with pytest.raises(InputError, match="held_out=True requires curriculum=None, got 'bpl-af'"):
        create_provider("bpl-af", held_out=True)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("reward", "progress"),
        ("curiosity", 0.5),
        ("slot_error", 0.1),
        ("intent_error", 0.1),
        ("act_cost", 1.0),
        ("user", "people"),
    ],
)
def test_inapplicable_setting_raises_input_error(key, value, tmp_path):
    (config := tmp_path / "config.toml").write_text(f"{key} = {value!r}")
    with pytest.raises(InputError, match=f"cannot apply {key} = "):
        create_provider(config)
    with pytest.raises(InputError, match=f"cannot apply {key} = "):
        create_provider("bpl-af", **{key: value})


def test_preset_requires_dialogues_and_no_curiosity(multiwoz):
    with pytest.raises(InputError, match=r"curiosity = 1.0 .* settings=\{'curiosity': 0\}"):
        create_provider("ddq-sdpl", dialogues=500)
    with pytest.raises(InputError, match="'sdpl' follows a schedule and requires `dialogues`"):
        create_provider("ddq-sdpl", curiosity=0)
    provider = create_provider("ddq-sdpl", curiosity=0, dialogues=500)
    assert provider.server.curriculum.setup.dialogues == 500


@pytest.mark.parametrize("curriculum", ["bpl-ppo", "ppo", "short-goals", "acl"])
def test_unscheduled_curriculum_needs_no_settings(curriculum, multiwoz):
    assert len(create_provider(curriculum).create_episode().subgoal) == 1


def test_reward_setting_without_curriculum_raises_input_error():
    with pytest.raises(InputError, match=r"'success_reward'.* requires the argument `curriculum`"):
        create_provider(success_reward=7)


def test_held_out_without_test_goals_raises_input_error(multiwoz):
    with pytest.raises(InputError, match="got hold_out=False"):
        create_provider(held_out=True, hold_out=False)


def test_goal_file_has_disjoint_training_and_test_goals(multiwoz, tmp_path):
    pool = multiwoz.sample(40, (2,), None, np.random.default_rng(0))
    (path := tmp_path / "goals.json").write_text(json.dumps([goal.to_dict() for goal in pool]))
    training, test = (
        {str(provider.sample_goal(seed).to_dict()) for seed in range(200)}
        for provider in (create_provider(goals=path), create_provider(goals=path, held_out=True))
    )
    assert training and test and not training & test


def test_interrupted_episode_is_reported_once_as_failure(multiwoz, monkeypatch):
    provider, reported = create_provider("bpl-af"), []
    monkeypatch.setattr(provider.server.curriculum, "observe", reported.append)
    episode = provider.create_episode()
    simulator = start_episode(provider, episode)
    episode.finish_episode()
    assert not reported
    steps = iterate_steps(simulator, get_empty_actions, 1)
    for _, actions, _ in (next(steps) for _ in range(2)):
        episode.record_step(actions[0])
    episode.finish_episode()
    episode.finish_episode()
    [outcomes] = reported
    assert outcomes.transitions.reward.tolist() == [-1, -40] and outcomes.returns == [-41]
    assert outcomes.transitions.last.tolist() == [False, True]
