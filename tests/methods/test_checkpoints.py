"""Strict loading of state, and the upgrade of checkpoints that the releases wrote."""

import shutil
from collections import deque
from pathlib import Path

import numpy as np
import pytest
from helpers import BOOKING_GOAL, ROOT, TWO_PHONES, create_pool
from method_helpers import create_curriculum, restore_trainer

from convlab_bpl.curricula import Curriculum
from convlab_bpl.curricula.bpl import BPL
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.errors import InputError
from convlab_bpl.experiment.run import train
from convlab_bpl.goals.subgoals import make_playable
from convlab_bpl.migrations.checkpoint import upgrade_state
from convlab_bpl.networks.replay_buffer import ReplayBuffer
from convlab_bpl.policies.files import load_as_trained
from convlab_bpl.training.checkpoint import load_checkpoint
from convlab_bpl.training.run_directory import RunDirectory
from convlab_bpl.training.trainer import Trainer

# Stopped runs, each written by the release in its name. Never regenerate them.
DATA = Path(__file__).parent / "data"


class Custom(Curriculum):
    """Has attributes with the old names of SDPL's and ACL's, and a built-in component."""

    def __init__(self, *args):
        super().__init__(*args)
        self.plays, self.picks, self.buffer = np.zeros(1), {"added": 0}, ReplayBuffer(2)


class CustomLoading(Curriculum):
    def __init__(self, *args):
        super().__init__(*args)
        self.recent = deque()

    def state_dict(self):
        return super().state_dict() | {"recent": list(self.recent)}

    def load_state_dict(self, state):
        self.recent = deque(state.pop("recent"))
        super().load_state_dict(state)


@pytest.fixture
def pool(multiwoz):
    return create_pool(multiwoz, TWO_PHONES)


@pytest.mark.parametrize(("cls", "key"), [(BPL, "evolutions"), (Custom, "plays")])
def test_missing_key_raises_input_error(multiwoz, pool, cls, key):
    curriculum = create_curriculum(cls, multiwoz, pool)
    state = curriculum.state_dict()
    state["renamed"] = state.pop(key)
    with pytest.raises(InputError, match=rf"{cls.__name__}: missing keys \['{key}'\]"):
        curriculum.load_state_dict(state)


def test_unknown_key_of_built_in_class_raises_input_error(multiwoz, pool):
    curriculum = create_curriculum(Custom, multiwoz, pool)
    state = curriculum.state_dict()
    state["buffer"]["added"] = 1
    with pytest.raises(InputError, match=r"ReplayBuffer: unknown keys \['added'\]"):
        curriculum.load_state_dict(state)


def test_array_of_wrong_shape_raises_input_error(multiwoz, pool):
    curriculum = create_curriculum(BPL, multiwoz, pool)
    with pytest.raises(InputError, match=r"failure_streaks needs shape \(1,\), got \(2,\)"):
        curriculum.load_state_dict(curriculum.state_dict() | {"failure_streaks": np.zeros(2)})


def test_custom_load_state_dict_may_consume_keys(multiwoz, pool):
    saved, restored = (create_curriculum(CustomLoading, multiwoz, pool) for _ in range(2))
    saved.recent.append(7)
    restored.load_state_dict(saved.state_dict())
    assert restored.recent == deque([7])


def test_upgrade_keeps_attribute_names_of_custom_class(multiwoz, pool):
    curriculum = create_curriculum(Custom, multiwoz, pool)
    state = curriculum.state_dict() | {"plays": np.ones(3), "picks": {"added": 4}, "kept": 5}
    state["buffer"] = {"capacity": 2, "added": 6, "columns": {}}
    curriculum.load_state_dict(upgrade_state(curriculum, state, make_playable))
    assert (curriculum.plays.tolist(), curriculum.picks) == ([1, 1, 1], {"added": 4})
    assert (curriculum.kept, curriculum.buffer.added_count) == (5, 6)


def test_upgrade_restores_booking_slots_of_format_1_subgoal(multiwoz):
    pool = create_pool(multiwoz, TWO_PHONES | BOOKING_GOAL)
    curriculum = create_curriculum(BPL, multiwoz, pool)
    partial_booking = {"restaurant": BOOKING_GOAL["restaurant"] | {"book": {"day": "monday"}}}
    state = curriculum.state_dict() | {"subgoals": create_pool(multiwoz, partial_booking).slots}
    del state["is_shortened"]
    curriculum.load_state_dict(upgrade_state(curriculum, state, make_playable))
    assert np.array_equal(curriculum.subgoals, create_pool(multiwoz, BOOKING_GOAL).slots)
    assert curriculum.is_shortened.tolist() == [True]


def load_stored_run(path):
    """Return a trainer restored from the run in `path`, and the state as its release wrote it."""
    config = RunDirectory(path).read_config()
    env = TaskEnvironment(config)
    policy = load_as_trained(path, env.task.features, env.task.actions)
    env.task.features, env.task.actions = tuple(policy.features), tuple(policy.actions)
    stored_state = load_checkpoint(path / "checkpoint.pt")["state"]["trainer"]
    return restore_trainer(Trainer(config, env), path), stored_state


@pytest.mark.parametrize(
    ("run", "old_key", "new_key"),
    [
        ("hrl-acl-0.1.0", "picks", "sample_counts"),
        ("hrl-acl-0.2.0", "picks", "sample_counts"),
        ("dqn-vacl-0.2.0", "returns", "mean_returns"),
        ("dqn-lp-0.2.0", "fast", "fast_average"),
        ("ppo-plr-0.2.0", "played_at", "last_episode_indices"),
    ],
)
def test_released_checkpoint_keeps_renamed_state_and_resumes(run, old_key, new_key):
    trainer, stored = load_stored_run(DATA / run)
    assert np.any(stored["curriculum"][old_key] > 0)
    np.testing.assert_array_equal(
        getattr(trainer.curriculum, new_key), stored["curriculum"][old_key]
    )
    assert np.array_equal(trainer.trained_domains, trainer.curriculum.pool.slots.any(axis=(0, 2)))
    trainer.run_until(30)
    assert trainer.epochs == 4


def test_upgrade_divides_adam_state_between_actor_and_critic():
    trainer, stored = load_stored_run(DATA / "ppo-plr-0.2.0")
    updater, parameters = trainer.learner.updater, stored["learner"]["optimizer"]["state"]
    # 8 steps in each of 2 epochs. Only the actor took the 3 imitation steps.
    assert (updater.actor_adam.step_count, updater.critic_adam.step_count) == (19, 16)
    bias_moments = parameters[3]["exp_avg"].tolist()
    assert any(bias_moments)
    assert updater.actor_adam.exp_avg[-len(bias_moments) :].tolist() == bias_moments
    assert updater.critic_adam.exp_avg_sq[-1] == parameters[7]["exp_avg_sq"][-1] != 0


def test_upgrade_keeps_weights_and_adam_state_of_torch_world_model():
    trainer, stored = load_stored_run(ROOT / "tests/data/format-1/stopped-ddq")
    model, state = trainer.learner.model, stored["learner"]["model"]
    first_weight, *_, last_bias = state["network"].values()
    assert model.weights[1] == first_weight[0, 1] and model.weights[-1] == last_bias[-1]
    expected = state["optimizer"]["state"][3]
    assert model.adam.exp_avg[-1] == expected["exp_avg"][-1]
    assert model.adam.exp_avg_sq[-1] == expected["exp_avg_sq"][-1]
    # 5 steps on the demonstrations, and 4 in each of 4 epochs.
    assert model.adam.step_count == 21


def test_format_1_sdpl_scores_last_until_first_rescoring(tmp_path):
    # The run stopped after 35 of its 60 episodes.
    path = Path(shutil.copytree(DATA / "sdpl-0.1.0", tmp_path / "run"))
    # Resuming reads only the feature and action names from a run's policy.
    shutil.copy(ROOT / "tests/data/format-1/stopped/policy.safetensors", path)
    trainer, stored = load_stored_run(path)
    sums, counts = stored["curriculum"]["scores"].sum(axis=1), stored["curriculum"]["plays"]
    expected = sums / np.where(counts, counts.clip(max=3), np.nan)
    assert trainer.curriculum.get_learned_difficulty() == pytest.approx(expected, nan_ok=True)
    trainer.run_epoch()
    is_scored = np.isfinite(trainer.curriculum.get_learned_difficulty())
    assert is_scored.tolist() == (trainer.curriculum.episode_counts > counts).tolist()
    assert train(trainer.config, path, resume=True).read("summary.json")["train_dialogues"] == 60
