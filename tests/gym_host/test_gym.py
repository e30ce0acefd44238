"""Rewards, curricula and masks of the Gymnasium and Stable-Baselines3 environments."""

import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env
from helpers import BIKES, collect_outcomes, sample_seeds
from sb3_contrib import MaskablePPO
from stable_baselines3.common import env_checker

from convlab_bpl import Config, Curriculum, InputError, compare, load_policy
from convlab_bpl.curricula import CURRICULA
from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.gym import DialogueEnv, DialogueVectorEnv, save_result
from convlab_bpl.gym.sb3 import DialogueVecEnv
from convlab_bpl.report.options import ReportOptions
from convlab_bpl.report.results import group_by_task, read_results
from convlab_bpl.report.tables import build_task_tables

ENV_ID = "convlab_bpl/Dialogue-v0"
SMALL = {"training_goals": 30, "seed": 100}


class RecordingCurriculum(Curriculum):
    def __init__(self, *args):
        super().__init__(*args)
        self.history = []

    def observe(self, outcomes):
        self.history.append(outcomes)


RECORDING = f"{__name__}:RecordingCurriculum"


def run_noisy_expert(env, step_count, noise_probability=0.05):
    """Run the rule policy with extra random actions. Return each finished episode's rewards."""
    rng, finished = np.random.default_rng(0), []
    env.reset()
    episode_rewards, done = [[] for _ in range(env.num_envs)], np.zeros(env.num_envs, bool)
    for _ in range(step_count):
        actions = env.advice() | (rng.random(env.action_space.shape) < noise_probability)
        _, rewards, terminated, truncated, _ = env.step(actions)
        assert not rewards[done].any()
        for index in np.flatnonzero(~done):
            episode_rewards[index].append(rewards[index])
        done = terminated | truncated
        for index in np.flatnonzero(done):
            finished.append(episode_rewards[index])
            episode_rewards[index] = []
    return finished


@pytest.mark.parametrize(
    "settings",
    [
        {"curriculum": "bpl-ar", "domains": 3, "user": "mixed", "slot_error": 0.1},
        {"space": "convlab2", "reward": "progress"},
        {"task": BIKES},
        {"curriculum": "sdpl", "dialogues": 100},
    ],
)
def test_env_checkers_pass_without_warnings(settings, multiwoz):
    env = gymnasium.make(ENV_ID, training_goals=30, **settings).unwrapped
    with warnings.catch_warnings(action="error"):
        check_env(env, skip_close_check=True, skip_render_check=True)
        env_checker.check_env(env)


def test_episode_has_base_reward_and_renders(multiwoz):
    env = DialogueEnv(domains=1, render_mode="ansi", **SMALL)
    env.reset()
    assert env.render().startswith("user: ")
    rewards, terminated = [], False
    while not terminated:
        _, reward, terminated, truncated, info = env.step(env.advice())
        rewards.append(reward)
    assert rewards == [-1] * (len(rewards) - 1) + [80] and info["is_success"] and not truncated
    assert env.render().startswith("system: ") and env.curriculum.dialogues == 1
    with pytest.raises(ResetNeeded):
        env.step(env.advice())


@pytest.mark.parametrize("reward", ["paper", "progress", "hindsight", "convlab2"])
def test_episode_returns_equal_the_trainers(reward, multiwoz):
    settings = {"reward": reward, "act_cost": 0.5, "max_turns": 14}
    env = DialogueVectorEnv(8, RECORDING, **settings, **SMALL)
    actual, history = run_noisy_expert(env, 30), env.curriculum.history
    apply_shaping = Config.load("dqn", **settings).create_reward(env.task).apply_shaping
    expected = [
        transitions.reward[transitions.dialogue == episode_index]
        for transitions in (apply_shaping(outcomes).transitions for outcomes in history)
        for episode_index in np.unique(transitions.dialogue)
    ]
    assert len(expected) > 20
    assert {success for outcomes in history for success in outcomes.success} == {0, 1}
    assert [sum(rewards) for rewards in actual] == [rewards.sum() for rewards in expected]
    if reward in ("paper", "progress"):
        assert actual == [rewards.tolist() for rewards in expected]


def test_curriculum_receives_the_trainers_outcomes(multiwoz, monkeypatch):
    monkeypatch.setattr(
        "convlab_bpl.envs.goal_queue.sample_episode_seeds", lambda _, count: sample_seeds(count)
    )
    env = DialogueVectorEnv(1, RECORDING, **SMALL)
    run_noisy_expert(env, 40, noise_probability=0)
    assert len(env.curriculum.history) > 2
    for outcomes in env.curriculum.history:
        expected = collect_outcomes(
            env.task, env.curriculum.pool, get_expert_actions, outcomes.assignments
        )
        np.testing.assert_equal(tuple(outcomes), tuple(expected))


@pytest.mark.parametrize("curriculum", sorted(CURRICULA.keys() - {"recorded"}))
def test_curriculum_receives_every_finished_episode(curriculum, multiwoz):
    env = gymnasium.make_vec(ENV_ID, num_envs=6, curriculum=curriculum, dialogues=20, **SMALL)
    assert len(run_noisy_expert(env, 25)) == env.curriculum.dialogues > 10


def test_subgoal_reward_is_proportional_and_repeated_seed_keeps_curriculum(multiwoz):
    env = DialogueVectorEnv(8, "bpl-ar", domains=3, max_turns=10, training_goals=8, seed=100)
    first, _ = env.reset(seed=100)
    assert any(0 < rewards[-1] < 20 for rewards in run_noisy_expert(env, 30))
    metrics = env.curriculum.report()
    assert (env.reset(seed=100)[0] == first).all()
    assert env.curriculum.report() == metrics and metrics["decompositions"]


def test_unseeded_environments_sample_different_goals(multiwoz):
    first, second = (DialogueVectorEnv(16, training_goals=30).reset()[0] for _ in range(2))
    assert (first != second).any()


def test_masked_action_is_dropped_and_has_no_cost(multiwoz):
    env = DialogueEnv(act_cost=1, **SMALL)
    mask = env.reset()[1]["action_mask"]
    assert not mask[env.task.actions.index("cancel")]
    assert env.step(mask == 0)[1] == -1


def test_invalid_settings_and_actions_raise_input_error(multiwoz):
    with pytest.raises(InputError, match=r"learner\.hidden"):
        DialogueEnv(**{"learner.hidden": 8})
    multi_binary, discrete = DialogueVectorEnv(2, **SMALL), DialogueVectorEnv(2, task=BIKES)
    with pytest.raises(ResetNeeded):
        discrete.step([0, 0])
    multi_binary.reset(), discrete.reset()
    for actions in ([0, 1], np.full(multi_binary.action_space.shape, 0.5)):
        with pytest.raises(InputError, match="0s and 1s"):
            multi_binary.step(actions)
    for actions in ([0], [0, -1], [0, 999], [0.5, 1]):
        with pytest.raises(InputError, match="2 integers"):
            discrete.step(actions)


def test_maskable_ppo_trains_and_takes_only_allowed_actions(multiwoz):
    env = DialogueVecEnv(4, "bpl-ar", training_goals=30)
    model = MaskablePPO("MlpPolicy", env, n_steps=24, batch_size=96, n_epochs=1, seed=100).learn(96)
    actions, masks = model.rollout_buffer.actions, model.rollout_buffer.action_masks[:, 1::2]
    assert env.curriculum.dialogues >= 4
    assert actions.any() and not masks.all() and (actions <= masks).all()


def test_policy_function_scores_as_stored_policy_and_appears_in_report(trained, multiwoz, tmp_path):
    policy = load_policy(trained, multiwoz.features, multiwoz.actions)
    stored, external = compare([trained, policy.select_actions])
    assert (
        external["policy"] == "select_actions"
        and external["hold_out"]
        and external["held_out"] is None
    )
    assert [external[name] for name in ("reward", "turns")] == [stored["reward"], stored["turns"]]

    save_result(tmp_path / "mine.csv", external, "mine", seed=100, dialogues=25_000)
    results = read_results([trained, tmp_path / "mine.csv"])
    tables = build_task_tables(
        "multiwoz", group_by_task(results)["multiwoz"], ReportOptions(at=[0])
    )
    final_methods, *other_methods = ({row[0].text for row in table.rows} for table in tables)
    # The external policy has no learning curve (two tables) and no goal usage (one).
    assert final_methods == {"bpl-ppo", "mine"} and other_methods == [{"bpl-ppo"}] * 3
    with pytest.raises(InputError, match="agenda user"):
        save_result(tmp_path / "x.csv", external | {"user": {"name": "people"}}, "mine", 0, 1)
