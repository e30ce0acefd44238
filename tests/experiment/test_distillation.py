"""Export of networks other than ConvLab-2's MLP."""

import json
from pathlib import Path

import pytest
from helpers import create_trainer

from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.experiment.comparison import compare
from convlab_bpl.experiment.config import Config
from convlab_bpl.policies import serialize_policy
from convlab_bpl.training import distillation
from convlab_bpl.training.provenance import collect_run_provenance
from convlab_bpl.training.run_directory import RunDirectory


def set_budget(monkeypatch, episode_count, step_count):
    for name in ("EPISODES_PER_ROUND", "TEST_EPISODE_COUNT"):
        monkeypatch.setattr(distillation, name, episode_count)
    monkeypatch.setattr(distillation, "STEPS_PER_ROUND", step_count)
    monkeypatch.setattr(distillation, "ROUND_COUNT", 2)


def test_student_without_a_mask_imitates_the_expert(monkeypatch):
    set_budget(monkeypatch, 200, 200)
    env = TaskEnvironment(Config.load(space="convlab2", domains="restaurant"))
    student = distillation.distill_policy(get_expert_actions, env, (340, 100, 100, 209))
    report = distillation.evaluate_distillation(get_expert_actions, student, env)
    assert report["agreement"] > 0.7 and report["copy"]["success"] > 0.85


@pytest.mark.parametrize(
    ("preset", "overrides", "method"),
    [
        ("bpl-relational", {}, "ppo"),
        ("bpl-ppo", {"learner.network": "gru"}, "ppo"),
        ("dqn", {"learner.hidden": [50, 50]}, "dqn"),
        ("hrl", {}, "dqn"),
    ],
)
def test_report_has_the_scores_of_the_written_checkpoint(
    cli, monkeypatch, data_with_combinations, preset, overrides, method
):
    set_budget(monkeypatch, 10, 10)
    settings = {"space": "convlab2", "data": data_with_combinations, "training_goals": 5}
    trainer, run = create_trainer(preset, **settings | overrides), RunDirectory(Path("run"))
    run.write_config(trainer.config, collect_run_provenance(trainer.config, {}))
    run.write_file("policy.safetensors", serialize_policy(trainer.policy, trainer.config.space))
    status, stdout, _ = cli("export", "run", "--out", "save")
    report = json.loads(Path(f"save/best_{method}.distillation.json").read_text())
    assert status == 0 and f"in {report['agreement']:.1%} of its turns" in stdout
    results = compare(["run", f"convlab2:{method}=save/best"], dialogues=10)
    for name, result in zip(("original", "copy"), results, strict=True):
        assert report[name] == {score: result[score] for score in report[name]}
