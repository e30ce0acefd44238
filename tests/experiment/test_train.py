"""The `train` and `evaluate` commands."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import BOOKING_GOAL, PHONE_GOAL, PIZZA, ROOT, run_python

from convlab_bpl.errors import InputError
from convlab_bpl.experiment.config import Config
from convlab_bpl.learners.ppo.learner import PPO
from convlab_bpl.policies import load_policy

SCORES = {"success", "strict_success", "book_rate", "turns", "reward", "dialogues"}
SCORES |= {"inform_precision", "inform_recall", "inform_f1"}
FEW_GOALS = ("--set=validation_goals=20", "--set=test_goals=50")
SHORT_RUN = ("--dialogues", 256, "--set=evaluations=2", *FEW_GOALS)


def read_weights(directory):
    return Path(directory, "policy.safetensors").read_bytes()


@pytest.mark.parametrize("domains", ["1", "3", "7", "all", "2-5"])
def test_run_directory_has_expected_files(cli, domains):
    status, stdout, _ = cli("train", "--domains", domains, *SHORT_RUN, "--out", "run")
    assert status == 0 and "strict success" in stdout
    assert {path.name for path in Path("run").glob("[!.]*")} == {
        "config.json",
        "metrics.jsonl",
        "policy.safetensors",
        "best.safetensors",
        "curve.png",
        "summary.json",
    }
    summary = json.loads(Path("run/summary.json").read_text())
    assert (summary["train_dialogues"], summary["dialogues"]) == (256, 50)
    last_row = json.loads(Path("run/metrics.jsonl").read_text().splitlines()[-1])
    assert (
        last_row["decompositions"] > 0 and last_row["subgoal_size"] <= 1.1 * last_row["goal_size"]
    )


def test_evaluate_reproduces_the_summary(cli, trained):
    result = json.loads(cli("evaluate", trained, "--json")[1])
    summary = json.loads((trained / "summary.json").read_text())
    assert {key: result[key] for key in SCORES} == {key: summary[key] for key in SCORES}
    assert result["strict_success"] > 0.97


def test_evaluate_prints_domains_causes_and_transcripts(cli, trained):
    _, stdout, _ = cli("evaluate", trained, "rule", "--slot-error", 0.3, "--failures", 1)
    assert "strict success by domain" in stdout and "first cause of failure" in stdout
    assert stdout.count("  goal    {") == 2


def test_goal_file_is_evaluated_once_and_invalid_goals_are_reported(cli):
    goals = {"a": PHONE_GOAL, "b": BOOKING_GOAL, "idle": {"restaurant": {"info": PIZZA}}}
    Path("goals.json").write_text(json.dumps(goals))
    _, stdout, stderr = cli("evaluate", "--goals", "goals.json", "--json")
    assert json.loads(stdout)["dialogues"] == 2
    assert stderr.count("goal idle cannot be played") == 1
    _, stdout, _ = cli("evaluate", "--goals", "goals.json", "--dialogues", 7, "--json")
    assert json.loads(stdout)["dialogues"] == 7


def test_run_never_overwrites_another(cli):
    cli("train", *SHORT_RUN)
    cli("train", *SHORT_RUN)
    first, _ = sorted(Path("runs").iterdir())
    summary = (first / "summary.json").read_bytes()
    status, _, stderr = cli("train", *SHORT_RUN, "--out", first)
    assert status == 2 and "never overwrites" in stderr
    assert (first / "summary.json").read_bytes() == summary


def test_weights_are_independent_of_process_and_evaluation_count(cli):
    commands = {
        preset: ["--config", preset, "--dialogues", dialogues, "--seed", "5", *FEW_GOALS]
        for preset, dialogues in (("bpl-ppo", "1000"), ("bpl-ae", "200"))
    }
    script = f"""
import contextlib, runpy, sys
for preset, options in {commands}.items():
    sys.argv[1:] = [*options, "--set=evaluations=7", f"--out=child/{{preset}}"]
    with contextlib.suppress(SystemExit):
        runpy.run_path({str(ROOT / "run/train_multiwoz.py")!r}, run_name="__main__")
"""
    process = run_python("-c", script, PYTHONHASHSEED="random")
    for preset, options in commands.items():
        assert Path("child", preset, "summary.json").exists(), process.stderr
        cli("train", *options, "--set=evaluations=1", "--out", preset)
        assert read_weights(preset) == read_weights(f"child/{preset}")


def test_seeds_give_different_weights(cli):
    for seed in "01":
        cli("train", *SHORT_RUN, "--seed", seed, "--out", seed)
    assert read_weights("0") != read_weights("1")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train --domains 9", "domains must be a number from 1 to 7"),
        ("train --config bpl-pop", "Did you mean 'bpl-ppo'"),
        ("train --config custom.toml", "no file custom.toml"),
        ("train --task multiwaz", "Did you mean 'multiwoz'"),
        ("train --set learner.hiden=3", "Did you mean 'learner.hidden'"),
        ("train --set learner.hidden=0", "learner.hidden = 0"),
        ("train --set act_cost=nan", "act_cost = nan"),
        ("train --set hidden", "should be KEY=VALUE"),
        ("train --set learner.hidden=[8,0]", "or a list of them"),
        ("train --config dqn --dialogues 100", "includes the 120 demonstrations"),
        ("train --dialogues 0", "dialogues = 0"),
        ("train --seed -1", "seed = -1"),
        ("train --backend other", "backend = 'other'"),
        ("train --device abacus", "device 'abacus' cannot be used"),
        ("train --goals none.json", "none.json: No such file"),
        ("train --resume", "--resume needs --out"),
        ("evaluate nowhere", "no policy at nowhere"),
        ("evaluate --slot-error 2", "slot_error = 2"),
    ],
)
def test_invalid_option_is_named_in_the_error(cli, arguments, message):
    status, _, stderr = cli(*arguments.split())
    assert status == 2 and message in stderr
    assert not list(Path().iterdir())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("preset", ["bpl-ppo", "bpl-ae"])
def test_training_on_cuda(cli, preset):
    assert cli("train", "--config", preset, *SHORT_RUN, "--device", "cuda", "--out", "run")[0] == 0
    assert cli("evaluate", "run")[0] == 0


def test_corrupt_or_incompatible_policy_is_rejected(multiwoz, trained, tmp_path):
    path = Path(shutil.copy(trained / "policy.safetensors", tmp_path))
    with pytest.raises(InputError, match=r"another action set.*shout"):
        load_policy(path, multiwoz.features, (*multiwoz.actions[1:], "shout"))
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(InputError, match="cannot use the policy"):
        load_policy(path, multiwoz.features, multiwoz.actions)


def test_nan_loss_stops_the_run_and_keeps_the_last_policy(cli, multiwoz, monkeypatch):
    learn = PPO.learn

    def inject_nan_reward(self, outcomes):
        outcomes.transitions.reward[0] = np.nan if self.episode_count else 0
        learn(self, outcomes)

    monkeypatch.setattr(PPO, "learn", inject_nan_reward)
    status, _, stderr = cli("train", *SHORT_RUN, "--out", "run")
    assert status == 1 and "the loss is not finite in epoch 2" in stderr
    assert load_policy(Path("run"), multiwoz.features, multiwoz.actions).is_finite()
    assert not Path("run/summary.json").exists()


def test_config_file_extends_a_preset(cli):
    Path("custom.toml").write_text('extends = "bpl-cf"\n[curriculum]\nfailures = 3\n')
    cli("train", "--config", "custom.toml", *SHORT_RUN, "--set", "learner.hidden=8", "--out", "run")
    config = json.loads(Path("run/config.json").read_text())["config"]
    assert (config["curriculum"]["decomposition"], config["curriculum"]["failures"]) == ("C", 3)
    assert (config["learner"]["name"], config["learner"]["hidden"]) == ("dqn", 8)


def test_data_lists_the_cache(cli):
    status, stdout, _ = cli("data")
    assert status == 0 and "db/hotel_db.json" in stdout


@pytest.mark.parametrize("arguments", ["train --backend convlab2", "evaluate convlab2:rule"])
def test_missing_convlab2_prints_installation_steps(cli, monkeypatch, arguments):
    monkeypatch.setitem(sys.modules, "convlab2", None)  # makes the import fail
    for name in [name for name in sys.modules if name.startswith("convlab_bpl.convlab2")]:
        monkeypatch.delitem(sys.modules, name)
    status, _, stderr = cli(*arguments.split())
    assert status == 2 and "git clone" in stderr


def test_learning_curve_is_a_png(cli, real_figures):
    cli("train", *SHORT_RUN, "--out", "run")
    assert Path("run/curve.png").read_bytes().startswith(b"\x89PNG")


def test_config_file_defaults_to_the_preset_of_its_learner(tmp_path):
    (tmp_path / "custom.toml").write_text('learner = "ddq"')
    config = Config.load(tmp_path / "custom.toml")
    assert (config.demonstrations, config.curriculum) == (120, {"name": "none"})
