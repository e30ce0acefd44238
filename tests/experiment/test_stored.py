"""Files that a release stored open in every later one. Never regenerate them."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import torch
from helpers import ROOT

from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.study.storage import StudyFile
from convlab_bpl.training.run_directory import RunDirectory
from convlab_bpl.training.trainer import Trainer


@pytest.fixture(autouse=True)
def stored_files(empty_directory):
    shutil.copytree(ROOT / "tests/data/format-1", ".", dirs_exist_ok=True)
    shutil.copytree(ROOT / "tests/data/format-2", "format-2")


@pytest.mark.parametrize("run", ["finished", "hierarchical"])
def test_stored_policy_scores_at_least_its_summary(cli, run):
    summary = json.loads(Path(run, "summary.json").read_text())
    result = json.loads(cli("evaluate", run, "--dialogues", 50, "--json")[1])
    assert result["strict_success"] >= summary["strict_success"] > 0.2
    # Action preconditions now prevent some errors of these weak policies, so episodes differ.
    assert result["turns"] <= summary["turns"]
    assert result["inform_f1"] >= summary["inform_f1"]


@pytest.mark.parametrize(
    "run", ["stopped", "stopped-ddq", "format-2/stopped", "format-2/stopped-ddq"]
)
def test_stored_checkpoint_resumes(cli, run):
    before = Path(run, "metrics.jsonl").read_text()
    assert cli("train", "--resume", "--out", run)[0] == 0
    after = Path(run, "metrics.jsonl").read_text()
    assert after.startswith(before) and after.count("\n") == before.count("\n") + 1


def test_format_2_policy_uses_its_space_and_reproduces_its_score(cli):
    summary = json.loads(Path("format-2/finished/summary.json").read_text())
    result = json.loads(cli("evaluate", "format-2/finished", "--dialogues", 50, "--json")[1])
    assert result["space"] == "convlab2" and result["success"] == summary["success"] > 0.2


def test_stored_subgoals_are_replayed():
    recorded = {"name": "recorded", "file": "format-2/finished/subgoals.npz"}
    config = (
        RunDirectory(Path("format-2/finished"))
        .read_config()
        .model_copy(update={"curriculum": recorded})
    )
    trainer = Trainer(config, TaskEnvironment(config))
    trainer.run_until(config.dialogues)
    summary = json.loads(Path("format-2/finished/summary.json").read_text())
    assert trainer.goal_use.get_summary()["shortened_goals"] == summary["shortened_goals"] > 0


@pytest.mark.parametrize(
    ("results", "row"),
    [
        ("results.csv.gz", "| ppo | 5 | 100,000 |"),
        ("format-2/results.csv", "| bpl-ppo | 1 | 3,000 |"),
    ],
)
def test_stored_results_are_reported(cli, results, row):
    assert row in cli("report", results, "--out", "report")[1].replace("*", "")


def test_stored_runs_and_study_are_reported(cli):
    answers = StudyFile(Path("study/study.sqlite")).get_answers()
    assert [(a["score"], a["turns"][0]["user"]) for a in answers] == [
        (4, "I need a cheap hotel"),
        (2, "I need a cheap hotel"),
    ]
    status, stdout, _ = cli("report", "finished", "hierarchical", "study", "--out", "report")
    assert status == 0 and "| sdn | 1 | 600 |" in stdout and "scripted for a test" in stdout


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("finished/config.json", "evaluate finished"),
        ("finished/summary.json", "report finished"),
        ("finished/policy.safetensors", "evaluate finished"),
        ("stopped/checkpoint.pt", "train --resume --out stopped"),
        ("stopped/config.json", "train --resume --out stopped"),
        ("study/study.sqlite", "report study"),
    ],
)
def test_newer_format_is_rejected_with_the_file_name(cli, file, command):
    path = Path(file)
    if path.suffix == ".pt":
        torch.save({"format": 9}, path)
    elif path.suffix == ".sqlite":
        with closing(sqlite3.connect(path)) as db:
            db.execute("PRAGMA user_version = 9")
    else:
        content = path.read_bytes().replace(b'"format": 1', b'"format": 9')
        path.write_bytes(
            content.replace(b'format\\": 1', b'format\\": 9').replace(b'"seed"', b'"new"')
        )
    status, _, stderr = cli(*command.split())
    assert status == 2 and file in stderr and "has format 9; upgrade" in stderr
