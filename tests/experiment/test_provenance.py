"""Results identify their settings and inputs, and differing ones are never pooled."""

import importlib
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import typer
from helpers import BIKES, PHONE_GOAL, ROOT

from convlab_bpl.cli import app
from convlab_bpl.errors import InputError
from convlab_bpl.experiment.comparison import compare
from convlab_bpl.experiment.config import Config
from convlab_bpl.experiment.run import train
from convlab_bpl.policies import Policy, load_policy, serialize_policy
from convlab_bpl.report import results
from convlab_bpl.sweep import grid
from convlab_bpl.tasks import open_task

SMALL_RUN = {"dialogues": 8, "evaluations": 1, "test_goals": 10, "validation_goals": 10}
PUBLISHED = ROOT / "tests/data/format-1/results.csv.gz"


def train_small_run(output_directory, **overrides):
    return train(Config.load("ppo", **SMALL_RUN | overrides), output_directory).path


def group_seeds_by_name(*sources):
    seeds = {}
    for result in results.read_results([Path(source) for source in sources]):
        seeds.setdefault((result.task, result.method), set()).add(result.seed)
    return seeds


def normalize_lines(text):
    return [" ".join(line.split()) for line in text.splitlines()]


@pytest.fixture
def custom_curriculum(empty_directory, monkeypatch):
    """Yield the name of a custom curriculum that imports a constant from another module."""
    Path("custom_rate.py").write_text("RATE = 1\n")
    Path("custom_order.py").write_text(
        "from custom_rate import RATE\nfrom convlab_bpl.curricula import Curriculum\n"
        "class Custom(Curriculum): pass\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    yield "custom_order:Custom"
    del sys.modules["custom_order"], sys.modules["custom_rate"]


def test_method_names_are_consistent_across_csv_files_and_directories(cli):
    for name, seed, hidden in (("a", 100, 16), ("b", 101, 32), ("c", 102, 16)):
        train_small_run(name, seed=seed, **{"learner.hidden": hidden})
    small, large = ("multiwoz", "ppo learner.hidden=16"), ("multiwoz", "ppo learner.hidden=32")
    cli("report", "a")
    assert group_seeds_by_name("a/report/results.csv", "b") == {small: {100}, large: {101}}
    assert group_seeds_by_name("a/report/results.csv", "c", "a") == {
        ("multiwoz", "ppo"): {100, 102}
    }
    _, stdout, _ = cli("report", "a", "b", "--out", "both")
    assert group_seeds_by_name("both/results.csv", "c") == {small: {100, 102}, large: {101}}
    assert stdout.count("the intervals do not cover the draw of those goals") == 2


def test_format_1_results_load_and_are_not_pooled(cli):
    stored_seeds = group_seeds_by_name(PUBLISHED)
    assert stored_seeds["multiwoz", "bpl-ppo"] == {0, 1, 2, 3, 4}
    assert group_seeds_by_name(PUBLISHED, shutil.copy(PUBLISHED, "copy.csv.gz")) == stored_seeds
    train(Config.load(**SMALL_RUN, seed=100, split_version=1), "new")
    mixed = group_seeds_by_name("copy.csv.gz", "new")
    assert mixed.pop(("multiwoz", "bpl-ppo")) == {100}
    [stored_method] = [m for task, m in mixed if task == "multiwoz" and m.startswith("bpl-ppo")]
    assert (
        stored_method.startswith("bpl-ppo source=copy.csv.gz#")
        and len(mixed["multiwoz", stored_method]) == 5
    )


def test_runs_with_other_code_version_or_inputs_get_distinct_names(custom_curriculum):
    train_small_run("first", seed=100, curriculum=custom_curriculum)
    Path("custom_rate.py").write_text("RATE = 20\n")
    importlib.reload(sys.modules["custom_rate"])
    train_small_run("edited", seed=101, curriculum=custom_curriculum)
    assert [method.partition("=")[0] for _, method in group_seeds_by_name("first", "edited")] == [
        "ppo+Custom code"
    ] * 2
    path = shutil.copytree("first", "older") / Path("config.json")
    record = json.loads(path.read_text())
    path.write_text(
        json.dumps(record | {"packages": [record["packages"][0] | {"version": "0.0.1"}]})
    )
    assert ("multiwoz", "ppo+Custom version=0.0.1") in group_seeds_by_name("first", "older")
    path.write_text(json.dumps(record | {"data": {"table.csv": "other"}}))
    assert [task.partition("=")[0] for task, _ in group_seeds_by_name("first", "older")] == [
        "multiwoz inputs"
    ] * 2


def test_row_limit_is_checked_before_parsing(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "MAX_ROWS", 3)
    for rows, message in ((3, "row 2: task is missing"), (4, "more than 3 rows")):
        (tmp_path / "results.csv").write_text("seed\n" + "0\n" * rows)
        with pytest.raises(InputError, match=message):
            results.read_csv(tmp_path / "results.csv")


def test_sweep_plans_new_runs_after_an_edit_or_upgrade(custom_curriculum, monkeypatch):
    Path("sweep.toml").write_text(
        f'seeds = 1\nsettings.curriculum = ["{custom_curriculum}", "none"]'
    )
    custom, built_in = grid.plan_runs("sweep.toml", {})
    assert list(grid.plan_runs("sweep.toml", {})) == [custom, built_in]
    for module in map(Path, ("custom_order.py", "custom_rate.py")):
        module.write_text(module.read_text() + "RATE = 2\n")
        edited, unchanged = grid.plan_runs("sweep.toml", {})
        assert edited != custom and unchanged == built_in
        custom = edited
    monkeypatch.setattr("convlab_bpl.training.provenance.__version__", "99")
    assert not {custom, built_in} & grid.plan_runs("sweep.toml", {}).keys()


def test_sweep_data_applies_only_to_built_in_tasks(multiwoz, empty_directory):
    data = multiwoz.files["db/hotel_db.json"].parents[1].resolve()
    Path("sweep.toml").write_text(f"seeds = 1\ntasks = ['multiwoz', '{BIKES}']")
    runs = grid.plan_runs("sweep.toml", {"data": data}).values()
    assert [run.config.data for run in runs] == [data, None]
    Path("sweep.toml").write_text(f"seeds = 1\ntasks = '{BIKES}'")
    moved = shutil.copytree(BIKES.parent, Path("moved").resolve())
    assert [run.config.data for run in grid.plan_runs("sweep.toml", {"data": moved}).values()] == [
        moved
    ]


def test_copied_policy_is_not_labeled_held_out(empty_directory):
    trained_on_test_goals = train_small_run("seen", task=BIKES, hold_out=False)
    held_out = train_small_run("other", task=BIKES)
    copies = [
        shutil.copy(trained_on_test_goals / "policy.safetensors", destination)
        for destination in (".", "other/a.safetensors")
    ]
    scores = compare([*copies, held_out, held_out / "best.safetensors", "rule"], 10, task=BIKES)
    assert [result["held_out"] for result in scores] == [False, False, True, True, True]


def test_tables_count_invalid_goals(cli):
    invalid_goal = {"restaurant": {"info": {"food": "martian"}, "reqt": ["phone"]}}
    Path("goals.json").write_text(json.dumps([PHONE_GOAL, *[invalid_goal] * 9]))
    for command in ("evaluate", "train --dialogues 8 --user agenda --set test_goals=5 --out run"):
        stdout = cli(*command.split(), "--goals", "goals.json")[1]
        assert (
            "goals left out as unplayable 9 of 10" in normalize_lines(stdout)
            and "solvable goals" not in stdout
        )
    assert "Left out as unplayable: 9 of the file's goals" in cli("report", "run")[1]


def test_heading_names_noise_and_unfinished_runs(cli):
    shutil.copytree(ROOT / "tests/data/format-1", ".", dirs_exist_ok=True)
    noiseless = cli("evaluate", "finished", "--dialogues", 5)[1]
    assert ", no noise, " in normalize_lines(noiseless)[0] and "unfinished" not in noiseless
    noise = ("--slot-error", 0.1, "--intent-error", 0.2)
    noisy = normalize_lines(cli("evaluate", "finished", "stopped", "--dialogues", 5, *noise)[1])
    assert ", slot error 0.1 (value), intent error 0.2, " in noisy[0]
    assert noisy[1] == "stopped is of an unfinished run."


def test_policy_subclass_with_overridden_method_cannot_be_saved(cli, monkeypatch):
    class Tanh(Policy):
        def scores(self, features):
            return np.tanh(super().scores(features))

    class Documented(Policy):
        def describe_policy(self):
            return "a method that does not affect the actions"

    arguments = ("f",), ("a",), [(np.ones((1, 1)), np.ones(1))]
    assert serialize_policy(Documented(*arguments)) == serialize_policy(Policy(*arguments))
    with pytest.raises(InputError, match=r"Tanh cannot be saved: it has its own scores\(\)"):
        serialize_policy(Tanh(*arguments))
    monkeypatch.setattr("convlab_bpl.learners.ppo.learner.PPO.policy", lambda _: Tanh(*arguments))
    status, _, stderr = cli("train", "--out", "run")
    assert status == 2 and "Tanh cannot be saved" in stderr and not Path("run").exists()


def test_every_command_rejects_a_repeated_option(cli):
    commands = dict(typer.main.get_command(app).commands)
    commands["data get"] = commands.pop("data").commands["get"]
    options = [(name, p) for name, c in commands.items() for p in c.params if p.opts[0][0] == "-"]
    assert {p.opts[0] for _, p in options if p.multiple} == {"--set", "--at", "--network"}
    for name, option in (pair for pair in options if not pair[1].multiple):
        arguments = [option.opts[0], *["1"] * (not option.is_flag)]
        status, _, stderr = cli(*name.split(), *arguments, *arguments)
        assert status == 2 and option.opts[0] in stderr and "more than once" in stderr


@pytest.mark.parametrize(
    "command",
    [
        "train --hold-out --no-hold-out",
        "train --set seed=1 --set seed=2",
        "train --seed 1 --set seed=2",
        "sweep default --data a --set data=b",
    ],
)
def test_setting_with_two_values_is_rejected(cli, command):
    status, _, stderr = cli(*command.split())
    assert status == 2 and "more than once" in stderr


@pytest.mark.parametrize("path", [str, Path])
def test_paths_accept_strings_and_expand_home(path, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    shutil.copytree(BIKES.parent, tmp_path / "bikes")
    paths = {"task": path("~/bikes/bikes.toml"), "data": path("~/bikes")}
    assert train_small_run(path("~/run"), **paths) == tmp_path / "run"
    task = open_task(*paths.values())
    assert load_policy(path("~/run"), task.features, task.actions).actions == list(task.actions)
    [result] = compare(path("~/run"), 10, **paths)
    assert result["dialogues"] == 10 and result["held_out"]


def test_overlong_csv_line_is_rejected(cli):
    Path("results.csv").write_text("x" * 50_000)
    status, _, stderr = cli("report", "results.csv")
    assert status == 2 and stderr.endswith("it has a line of 10,000 characters or more\n")


def test_memory_error_exits_with_one_message(cli):
    status, _, stderr = cli("train", "--set", f"learner.hidden={10**15}")
    assert status == 1 and stderr.startswith("Error: Unable to allocate")
