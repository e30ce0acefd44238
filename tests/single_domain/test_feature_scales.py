"""Policies and checkpoints stay valid when the scale of the match count features changes."""

import numpy as np
import pytest
from helpers import BIKES, collect_outcomes

from convlab_bpl.experiment import run
from convlab_bpl.experiment.config import Config
from convlab_bpl.policies import load_policy
from convlab_bpl.tasks import open_task
from convlab_bpl.tasks.single_domain import custom


def create_config(preset):
    return Config.load(preset, task=str(BIKES), dialogues=140, evaluations=2, seed=100)


@pytest.mark.parametrize("preset", ["ppo", "hrl"])
def test_policy_actions_are_invariant_to_feature_scale(tmp_path, monkeypatch, preset):
    def collect_transitions():
        task = open_task(str(BIKES))
        policy = load_policy(tmp_path / "run", task.features, task.actions)
        return collect_outcomes(task, task.goals.take(slice(50)), policy).transitions

    run.train(create_config(preset), tmp_path / "run")
    before = collect_transitions()
    monkeypatch.setattr(custom, "_MAX_UNSCALED_ROWS", 1)
    after = collect_transitions()
    assert after.features[:, -1].max() < before.features[:, -1].max()
    assert np.array_equal(after.actions, before.actions)


def test_resumed_run_keeps_feature_scale(tmp_path, monkeypatch):
    def stop_training(episode_count, metrics):
        if metrics["dialogues"]:
            raise KeyboardInterrupt

    config = create_config("dqn")
    monkeypatch.setattr(run, "CHECKPOINT_SECONDS", 0)
    run.train(config, tmp_path / "uninterrupted")
    with pytest.raises(KeyboardInterrupt):
        run.train(config, tmp_path / "resumed", progress=stop_training)
    monkeypatch.setattr(custom, "_MAX_UNSCALED_ROWS", 1)
    run.train(config, tmp_path / "resumed", resume=True)
    expected, resumed = (
        tmp_path / name / "policy.safetensors" for name in ("uninterrupted", "resumed")
    )
    assert resumed.read_bytes() == expected.read_bytes()
