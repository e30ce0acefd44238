"""A run records its provenance, and `--resume` checks it."""

import importlib
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import BIKES, ROOT, TOWN

from convlab_bpl import __version__
from convlab_bpl.core import source_hashes
from convlab_bpl.envs.settings import EnvironmentSettings
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.errors import InputError
from convlab_bpl.experiment import run
from convlab_bpl.experiment.config import Config
from convlab_bpl.training import provenance
from convlab_bpl.training.checkpoint import load_checkpoint, serialize_checkpoint
from convlab_bpl.training.run_directory import RunDirectory

SMALL_RUN = {"task": BIKES, "dialogues": 8, "dialogues_per_epoch": 4, "evaluations": 2}
SMALL_RUN |= {"test_goals": 5, "validation_goals": 5}
PLUGIN_SOURCE = """
from convlab_bpl import Curriculum, Reward

class Scaled(Reward):
    def pay(self, outcomes):
        from plugin_scale import SCALE
        return SCALE * super().pay(outcomes)

class Unsaveable(Curriculum):
    def __init__(self, *args):
        super().__init__(*args)
        self.callbacks = {"on_end": print}

class UnsaveableLater(Curriculum):
    def observe(self, outcomes):
        self.last_outcomes = outcomes
"""


@pytest.fixture(autouse=True)
def plugin_modules(empty_directory, monkeypatch):
    Path("plugin_components.py").write_text(PLUGIN_SOURCE)
    Path("plugin_scale.py").write_text("SCALE = 1\n")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(run, "CHECKPOINT_SECONDS", 0)
    yield
    for name in [name for name in sys.modules if name.startswith("plugin_")]:
        del sys.modules[name]


def train_and_interrupt(**overrides):
    def raise_interrupt(dialogues, _):
        if dialogues == 8:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run.train(Config.load("ppo", **SMALL_RUN | overrides), "run", progress=raise_interrupt)


def read_files(directory):
    return {path.name: path.read_bytes() for path in Path(directory).glob("[!.]*")}


@pytest.mark.parametrize("component", ["task", "space", "user", "reward", "curriculum", "learner"])
def test_each_custom_component_is_hashed_with_its_imports(component):
    Path("plugin_package").mkdir()
    Path("plugin_package/__init__.py").write_text("raise SystemExit('must not be executed')")
    Path("plugin_package/unused.py").touch()
    Path("plugin_package/used.py").write_text("import json, numpy, plugin_scale")
    Path("plugin_root.py").write_text("def load():\n    import plugin_package.used")
    name = "plugin_root:Part"
    config = Config(
        **{component: {"name": name} if component in ("user", "curriculum", "learner") else name}
    )
    expected = ["plugin_package", "plugin_package.used", "plugin_root", "plugin_scale"]
    assert list(provenance.collect_run_provenance(config, {}).code) == expected


def test_study_accepts_an_upgrade_and_rejects_an_edited_nlu(monkeypatch):
    envs = [TaskEnvironment(EnvironmentSettings(task=BIKES))]
    stored = provenance.collect_study_provenance(envs, ["a"], "plugin_components:NLU")
    monkeypatch.setattr(provenance, "__version__", "99")
    upgraded = provenance.collect_study_provenance(envs, ["a"], "plugin_components:NLU")
    continued = upgraded.continue_from(stored, "study")
    assert [package.version for package in continued.packages] == [__version__, "99"]
    assert upgraded.continue_from(continued, "study") == continued
    Path("plugin_scale.py").write_text("SCALE = 20\n")
    edited = provenance.collect_study_provenance(envs, ["b"], "plugin_components:NLU")
    with pytest.raises(InputError, match=r"policy number 1 has changed.*plugin_scale has changed"):
        edited.continue_from(stored, "study")


def test_package_hash_covers_nested_modules_and_their_names(monkeypatch):
    monkeypatch.setattr(source_hashes, "_PACKAGE_DIRECTORY", Path("package"))
    compute_hash = source_hashes.hash_package_source.__wrapped__
    Path("package/nested").mkdir(parents=True)
    module = Path("package/nested/a.py")
    module.write_bytes(b"x = 1\n")
    original_hash = compute_hash()
    module.write_bytes(b"x = 1\r\n")
    assert compute_hash() == original_hash
    module.write_bytes(b"x = 2\n")
    edited_hash = compute_hash()
    module.rename("package/nested/b.py")
    assert len({original_hash, edited_hash, compute_hash()}) == 3


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("plugin_components.py", "the custom code plugin_components has changed"),
        ("plugin_scale.py", "the custom code plugin_scale has changed"),
        ("task/bikes.toml", "the data file bikes.toml has changed"),
    ],
)
def test_resume_rejects_an_edited_file_until_it_is_restored(cli, path, message):
    shutil.copytree(BIKES.parent, "task")
    train_and_interrupt(task="task/bikes.toml", reward="plugin_components:Scaled")
    files, original = read_files("run"), Path(path).read_text()
    Path(path).write_text(original + "# edited\n")
    status, _, stderr = cli("train", "--resume", "--out", "run")
    assert status == 2 and message in stderr and read_files("run") == files
    Path(path).write_text(original)
    assert cli("train", "--resume", "--out", "run")[0] == 0
    assert len(RunDirectory(Path("run")).read_provenance().packages) == 1


def test_resume_rejects_a_replaced_initial_policy(cli):
    overrides = {"task": "multiwoz", "user": "agenda", "learner.imitation_steps": 1}
    for seed in (1, 2):
        run.train(Config.load("ppo", **SMALL_RUN | overrides, seed=seed), f"seed{seed}")
    train_and_interrupt(initial_policy="seed1", **overrides)
    shutil.copy("seed2/policy.safetensors", "seed1")
    status, _, stderr = cli("train", "--resume", "--out", "run")
    assert status == 2 and "the policy initial_policy has changed" in stderr


def test_train_rejects_a_module_that_was_edited_after_its_import():
    config = Config.load("ppo", **SMALL_RUN, reward="plugin_components:Scaled")
    run.train(config, "first")
    Path("plugin_scale.py").write_text("SCALE = 20\n")
    with pytest.raises(InputError, match="plugin_scale has changed since this process imported"):
        run.train(config, "second")
    importlib.reload(sys.modules["plugin_scale"])
    assert run.train(config, "second").has_file("summary.json")


@pytest.mark.parametrize(("stored_format", "version"), [(1, "0.1.0"), (2, "0.2.0")])
def test_resume_of_an_earlier_release_records_both_versions(cli, stored_format, version):
    shutil.copytree(ROOT / f"tests/data/format-{stored_format}/stopped", "run")
    status, _, stderr = cli("train", "--resume", "--out", "run")
    assert status == 0 and f"stopped under convlab-bpl {version} and continues under" in stderr
    record = json.loads(Path("run/config.json").read_text())
    assert (record["format"], record["config"]["split_version"]) == (3, 1)
    assert record["packages"] == [
        {"version": version, "source_hash": None},
        {"version": __version__, "source_hash": source_hashes.hash_package_source()},
    ]


def test_format_2_run_is_checked_on_the_modules_that_it_recorded(cli):
    train_and_interrupt(reward="plugin_components:Scaled")
    record = json.loads(Path("run/config.json").read_text())
    del record["packages"], record["weights"], record["code"]["plugin_scale"]
    Path("run/config.json").write_text(json.dumps(record | {"format": 2}))
    Path("plugin_components.py").write_text(PLUGIN_SOURCE + "# edited\n")
    assert "plugin_components has changed" in cli("train", "--resume", "--out", "run")[2]
    Path("plugin_components.py").write_text(PLUGIN_SOURCE)
    assert cli("train", "--resume", "--out", "run")[0] == 0


def test_resume_rejects_a_directory_without_a_run(cli):
    status, _, stderr = cli("train", "--resume", "--out", "rnu")
    assert status == 2 and "rnu has no config.json" in stderr and not Path("rnu").exists()


@pytest.mark.parametrize("stored_run", ["format-1/stopped-ddq", "format-2/stopped"])
def test_resume_rejects_a_checkpoint_with_a_zeroed_block(cli, stored_run):
    shutil.copytree(ROOT / "tests/data" / stored_run, "run")
    with Path("run/checkpoint.pt").open("r+b") as file:
        file.seek(20_480)
        file.write(bytes(4096))
    files = read_files("run")
    status, _, stderr = cli("train", "--resume", "--out", "run")
    assert status == 2 and "checkpoint.pt: it is damaged" in stderr and read_files("run") == files


def test_no_corrupted_byte_changes_a_loaded_checkpoint():
    content = serialize_checkpoint({"weights": np.arange(4), "step": 7})
    path = Path("checkpoint.pt")
    rejected_count = 0
    for offset in range(0, len(content), 3):
        path.write_bytes(content[:offset] + bytes([content[offset] ^ 0xFF]) + content[offset + 1 :])
        try:
            state = load_checkpoint(path)
        except InputError:
            rejected_count += 1
        else:  # the byte was padding or unused metadata
            assert (state["weights"].tolist(), state["step"]) == ([0, 1, 2, 3], 7), offset
    assert rejected_count > 100


def test_unsaveable_state_is_rejected_before_training(cli):
    status, _, stderr = cli(
        "train", "--task", BIKES, "--set", "curriculum=plugin_components:Unsaveable"
    )
    assert status == 2 and "Unsaveable.callbacks.on_end cannot be saved" in stderr
    assert not Path("runs").exists()


def test_state_that_becomes_unsaveable_is_rejected_even_if_no_checkpoint_is_due(monkeypatch):
    monkeypatch.setattr(run, "CHECKPOINT_SECONDS", 3600)
    config = Config.load("ppo", **SMALL_RUN, curriculum="plugin_components:UnsaveableLater")
    with pytest.raises(InputError, match=r"last_outcomes cannot be saved.*got Outcomes"):
        run.train(config, "run")


def test_noise_reports_the_settings_that_it_changes(cli, monkeypatch):
    def raise_input_error(*_):
        raise InputError("not trained")

    monkeypatch.setattr(run, "train", raise_input_error)
    stderr = cli("train", "--slot-error", 0.01, "--set", "learner.entropy=0.5")[2]
    for change in (
        "dialogues = 150000 (without noise: 100000)",
        "act_cost = 0.0 (without noise: 1.0)",
        "learner.critic_hidden = 64 (without noise: None)",
        "learner.learning_rate = 0.005 (without noise: 0.002)",
    ):
        assert change in stderr
    assert "entropy" not in stderr
    assert cli("train", "--config", "dqn", "--slot-error", 0.01)[2] == "Error: not trained\n"
    Path("sweep.toml").write_text(f"tasks = '{TOWN}'\nsettings.intent_error = [0, 0.1, 0.2]")
    assert cli("sweep", "sweep.toml", "--dry-run")[2].count("act_cost = 0.0 (without") == 1
