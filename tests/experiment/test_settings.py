"""The turn limit, the base reward settings, and the package's top-level names."""

import numpy as np
import pytest
from helpers import (
    BIKES,
    PHONE_GOAL,
    create_pool,
    create_scripted_policy,
    create_trainer,
    run_python,
)

import convlab_bpl
from convlab_bpl import Config, Curriculum, InputError, compare, train
from convlab_bpl.envs.run_settings import RunSettings
from convlab_bpl.envs.settings import EnvironmentSettings
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.evaluation.loop import create_episode_runner, evaluate_policy

SMALL_RUN = {"training_goals": 20, "validation_goals": 5, "test_goals": 5, "evaluations": 1}


class RecordingCurriculum(Curriculum):
    def observe(self, outcomes):
        self.last_outcomes = outcomes


def test_stalled_episode_ends_at_max_turns(multiwoz):
    env = TaskEnvironment(EnvironmentSettings(max_turns=10))
    for task, turns in ((env.task, 10), (multiwoz, 40)):
        run_episodes = create_episode_runner(
            task.create_simulator(env.create_simulator().channel),
            create_scripted_policy(task, "request_area"),
        )
        scores = evaluate_policy(task, run_episodes, [create_pool(task, PHONE_GOAL)], 0)
        assert (scores["turns"], scores["reward"]) == (turns, -turns - (turns / 2 - 1))


def test_single_domain_run_is_evaluated_with_its_max_turns(tmp_path):
    config = Config.load(
        "dqn", task=BIKES, max_turns=6, dialogues=10, demonstrations=5, **SMALL_RUN
    )
    _, rule = compare([train(config, tmp_path / "run").path, "rule"], 20)
    assert (rule["max_turns"], rule["strict_success"]) == (6, 0) and rule["turns"] <= 8


def test_learner_and_curriculum_receive_the_configured_rewards(multiwoz):
    rewards = {"turn_cost": 0.5, "success_reward": 10, "failure_reward": 0}
    overrides = {
        "curriculum": f"{__name__}:RecordingCurriculum",
        "dialogues_per_epoch": 200,
        "act_cost": 0,
    }
    trainer = create_trainer("ppo", domains=1, **overrides, **rewards, **SMALL_RUN)
    learner_batches = []
    trainer.learner.learn = learner_batches.append
    trainer.run_epoch()
    for outcomes in (trainer.curriculum.last_outcomes, *learner_batches):
        transitions = outcomes.transitions
        assert set(transitions.reward[~transitions.last]) == {-0.5}
        assert set(transitions.reward[transitions.last]) == {0, 10}
        assert np.allclose(outcomes.returns, np.bincount(transitions.dialogue, transitions.reward))
    assert trainer.curriculum.setup.reward_bounds.scale == 5


@pytest.mark.parametrize(
    "overrides",
    [{"max_turns": 3}, {"turn_cost": -1}, {"success_reward": 0}, {"failure_reward": 40}],
)
def test_out_of_range_setting_is_rejected(overrides):
    with pytest.raises(InputError, match=next(iter(overrides))):
        Config.load(**overrides)


def test_top_level_names_are_imported_lazily():
    assert [getattr(convlab_bpl, name).__name__ for name in convlab_bpl.__all__] == list(
        convlab_bpl._MODULES
    )
    assert not hasattr(convlab_bpl, "trian")
    assert (
        run_python("-c", "import convlab_bpl, sys; print('numpy' in sys.modules)").stdout
        == "False\n"
    )


def test_stored_settings_equal_the_config_and_train_to_the_same_weights(tmp_path):
    config = Config.load("dqn", task=BIKES, dialogues=10, demonstrations=5, **SMALL_RUN)
    run = train(config, tmp_path / "first")
    stored = run.read_config()
    assert type(stored) is RunSettings
    assert stored == config == Config.load(run.path / "config.json")
    assert stored != config.model_copy(update={"seed": 1})
    paths = (run.path, train(stored, tmp_path / "second").path)
    assert len({(path / "policy.safetensors").read_bytes() for path in paths}) == 1
