"""The statistics and the recording of a run's assignments, and the replay of a recording."""

from pathlib import Path

import numpy as np
import pytest
from method_helpers import create_trainer

from convlab_bpl.curricula.goal_use import GoalUse
from convlab_bpl.experiment.config import Config
from convlab_bpl.experiment.run import train
from convlab_bpl.training.provenance import collect_run_provenance

SMALL = {"domains": 3, "dialogues": 320, "training_goals": 40, "evaluations": 1}
SMALL |= {"validation_goals": 10, "test_goals": 10}


@pytest.mark.parametrize("fraction", [1, 0.5, 0.1])
def test_pool_in_use_estimates_sampled_fraction(fraction):
    goal_use, rng = GoalUse(1_000, 10_000), np.random.default_rng(0)
    for _ in range(200):
        goals = rng.choice(int(1_000 * fraction), 50, replace=False)
        goal_use.record_assignments(goals, np.arange(50) < 10)
    expected = {"shortened_goals": 0.2, "pool_in_use": fraction}
    assert goal_use.get_summary() == pytest.approx(expected, rel=0.05)


def test_revisit_oversamples_shortened_goals():
    curriculum = create_trainer("bpl-ar", domains=3, **{"curriculum.revisit": 0.5}).curriculum
    first_domain_only = curriculum.subgoals[:100] & (np.arange(7) < 1)[:, None]
    curriculum._replace_subgoals(np.arange(100), first_domain_only)
    batches = np.array([curriculum.assign(20).goals for _ in range(100)])
    assert np.mean(batches < 100) == pytest.approx(0.5 + 0.5 * 100 / 2_000, abs=0.04)
    assert all(len(set(goals)) == 20 for goals in batches)


def test_report_flags_inactive_curriculum(cli):
    for name, epochs in (("early", 0), ("never", 1_000)):
        settings = {"preset": name, "demonstrations": 0, "curriculum.epochs": epochs}
        train(Config.load("bpl-tf", **SMALL | settings), Path("runs", name))
    table = cli("report", "runs")[1].partition("how much the curriculum changed")[2]
    [early, never] = (line for line in table.splitlines() if line.startswith(("| ea", "| ne")))
    assert float(early.split("|")[2]) > 0.25 and "nothing" not in early
    assert float(never.split("|")[2]) == 0 and "did next to nothing" in never


@pytest.fixture(scope="module")
def recorded_run(tmp_path_factory):
    config = Config.load("bpl-ar", **SMALL, seed=7, record_subgoals=True)
    return train(config, tmp_path_factory.mktemp("recorded") / "run")


def get_replay_settings(run, **overrides):
    path = str(run.path / "subgoals.npz")
    return SMALL | {"curriculum": "recorded", "curriculum.file": path} | overrides


def test_recording_reproduces_its_run(recorded_run, tmp_path):
    replayed = train(Config.load("dqn", **get_replay_settings(recorded_run, seed=7)), tmp_path)
    # Both runs sample the goals of the demonstrations first, so those are equal too.
    policies = {(run.path / "policy.safetensors").read_bytes() for run in (recorded_run, replayed)}
    assert len(policies) == 1 and replayed.read("summary.json")["shortened_goals"] > 0


def test_recording_is_resampled_to_another_budget(recorded_run):
    settings = get_replay_settings(recorded_run, goals_seed=7, dialogues=400)
    curriculum = create_trainer("ppo", **settings).curriculum
    goals, slots = curriculum.assign(400)
    assert np.array_equal(goals[::2], curriculum.goals)
    assert np.array_equal(slots[::2], slots[1::2])


def test_invalid_recording_raises_input_error(cli, recorded_run):
    arguments = ["train", "--domains", 3, "--set", "curriculum=recorded", "--set"]
    status, _, errors = cli(*arguments, f"curriculum.file={recorded_run.path}/subgoals.npz")
    assert status == 2 and "its seed as goals_seed" in errors
    for path in ("nowhere.npz", recorded_run.path, recorded_run.path / "config.json"):
        status, _, errors = cli(*arguments, f"curriculum.file={path}")
        assert status == 2 and "is not the subgoals.npz of a run" in errors


def test_recording_is_hashed_in_provenance(recorded_run):
    provenance = collect_run_provenance(Config.load(**get_replay_settings(recorded_run)), {})
    assert list(provenance.code) == ["curriculum.file"]
