"""A sweep reuses, trains and reports only runs with the provenance that it planned."""

import json
import shutil
import sys
from collections import Counter
from pathlib import Path

import pytest
from helpers import BIKES

from convlab_bpl.errors import InputError
from convlab_bpl.experiment.config import Config
from convlab_bpl.experiment.run import train
from convlab_bpl.report.results import read_results
from convlab_bpl.sweep import cluster
from convlab_bpl.sweep.executor import train_locally
from convlab_bpl.sweep.grid import plan_runs
from convlab_bpl.sweep.progress import find_finished_runs
from convlab_bpl.sweep.transfer import list_method_files, unpack_inputs
from convlab_bpl.training import provenance
from convlab_bpl.training.run_directory import RunDirectory

SMALL_RUN = {"dialogues": 8, "evaluations": 1, "test_goals": 5, "validation_goals": 5}
CURRICULUM_SOURCE = "from convlab_bpl import Curriculum\nclass Custom(Curriculum): pass\n"


@pytest.fixture(autouse=True)
def sweep_file(empty_directory, monkeypatch):
    shutil.copytree(BIKES.parent, "task")
    settings = "".join(f"settings.{name} = {value}\n" for name, value in SMALL_RUN.items())
    Path("sweep.toml").write_text(
        f'presets = "ppo"\ntasks = "task/bikes.toml"\nseeds = 2\n{settings}'
    )
    Path("sweep_plugin.py").write_text(CURRICULUM_SOURCE)
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    sys.modules.pop("sweep_plugin", None)


@pytest.fixture(scope="module")
def scheduler_address():
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp://"}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **options) as scheduler:
        yield scheduler.scheduler_address


def train_small_run(output_directory, **overrides):
    return train(
        Config.load("ppo", **SMALL_RUN | {"task": "task/bikes.toml"} | overrides), output_directory
    )


def test_replaced_initial_policy_gives_new_runs_and_a_moved_one_does_not():
    Path("first").mkdir()
    Path("first/policy.safetensors").write_bytes(b"weights")
    original = plan_runs("sweep.toml", {"initial_policy": "first"}).keys()
    shutil.copytree("first", "copy")
    assert plan_runs("sweep.toml", {"initial_policy": "copy"}).keys() == original
    Path("first/policy.safetensors").write_bytes(b"other weights")
    assert not plan_runs("sweep.toml", {"initial_policy": "first"}).keys() & original


@pytest.mark.parametrize("component", ["user", "space"])
def test_edited_user_or_space_gives_new_runs(component):
    source = (
        "from convlab_bpl.core.components import import_object\n"
        "from convlab_bpl.simulation.multi_domain.spaces import SPACES\n"
        "from convlab_bpl.simulation.multi_domain.users import USERS\n"
        "user = import_object(USERS['agenda'], 'user')\n"
        "space = import_object(SPACES['summary'], 'space')\n"
    )
    Path("sweep_plugin.py").write_text(source)
    overrides = {"task": "multiwoz", component: f"sweep_plugin:{component}"}
    original = plan_runs("sweep.toml", overrides).keys()
    Path("sweep_plugin.py").write_text(source + "# edited\n")
    assert not plan_runs("sweep.toml", overrides).keys() & original


def test_edited_package_gives_new_runs(monkeypatch):
    original = plan_runs("sweep.toml", {}).keys()
    monkeypatch.setattr(provenance, "hash_package_source", lambda: "edited")
    assert not plan_runs("sweep.toml", {}).keys() & original


def test_table_edited_during_a_sweep_is_rejected():
    outcomes = train_locally(plan_runs("sweep.toml", {}), worker_count=1)
    assert next(outcomes)[1] is None
    [table] = Path("task").glob("*.csv")
    header, *rows = table.read_text().splitlines()
    table.write_text("\n".join([header, *reversed(rows)]))
    directory, failure = next(outcomes)
    assert f"the data file {table.name} has changed" in failure and not directory.exists()


def test_worker_with_another_copy_of_a_module_is_rejected(scheduler_address):
    runs = plan_runs("sweep.toml", {"curriculum": "sweep_plugin:Custom"})
    Path("sweep_plugin.py").write_text(CURRICULUM_SOURCE + "# the worker's copy\n")
    outcomes = dict(cluster.train_on_cluster(runs, scheduler_address))
    assert len(outcomes) == 2
    for directory, failure in outcomes.items():
        assert "the custom code sweep_plugin has changed" in failure and not directory.exists()


def test_worker_with_another_package_source_is_rejected():
    with pytest.raises(InputError, match=r"the worker has .* and the sweep 0\.3\.0 \(source abc\)"):
        cluster._train_on_worker("{}", {}, "0.3.0 (source abc)")


def test_initial_policy_and_curriculum_file_are_sent(scheduler_address, monkeypatch):
    overrides = {"task": "multiwoz", "user": "agenda"}
    train_small_run("source", record_subgoals=True, **overrides)
    overrides |= {"initial_policy": "source", "learner.imitation_steps": 1, "goals_seed": 0}
    overrides |= {"curriculum": "recorded", "curriculum.file": "source/subgoals.npz"}
    path, run = next(iter(plan_runs("sweep.toml", overrides).items()))
    local = train(run.config, "local")

    def unpack_without_shared_disk(*args):
        shutil.rmtree("source")
        return unpack_inputs(*args)

    monkeypatch.setattr(cluster, "unpack_inputs", unpack_without_shared_disk)
    assert list(cluster.train_on_cluster({path: run}, scheduler_address)) == [(path, None)]
    assert not Path("source").exists()
    for name in ("policy.safetensors", "config.json"):
        assert (path / name).read_bytes() == (local.path / name).read_bytes()


def test_convlab2_checkpoint_keeps_its_method_on_a_worker():
    Path("best_ppo.pol.mdl").write_bytes(b"weights")
    config = Config(initial_policy="convlab2:ppo=best")
    contents = {name: path.read_bytes() for name, path in list_method_files(config).items()}
    unpacked = unpack_inputs(config, contents, Path("worker"))
    assert unpacked.initial_policy == "convlab2:ppo=worker/.initial_policy/best_ppo.pol.mdl"


def count_seeds_by_name(sources):
    results = read_results(sources)
    return Counter((result.task, result.method) for result in results if result.point == "final")


@pytest.mark.parametrize("is_earlier_release", [True, False])
def test_runs_of_another_package_are_reported_and_never_mixed(cli, monkeypatch, is_earlier_release):
    sweep = ("sweep", "sweep.toml", "--out", "runs", "--workers", 1)
    with monkeypatch.context() as patch:
        patch.setattr(provenance, "hash_package_source", lambda: "earlier")
        cli(*sweep)
    for path in Path("runs").rglob("config.json") if is_earlier_release else ():
        record = json.loads(path.read_text())
        del record["packages"], record["weights"], record["config"]["split_version"]
        record["versions"]["convlab-bpl"] = "0.1.9"
        RunDirectory(path.parent).write_json(path.name, record | {"format": 2})
    sources, runs = [Path("runs")], plan_runs("sweep.toml", {})
    assert list(count_seeds_by_name(find_finished_runs(sources, runs)).values()) == [2]
    with pytest.raises(InputError, match="no run of that sweep is finished"):
        find_finished_runs(sources, plan_runs("sweep.toml", {"dialogues": 9}))
    assert "0 finished, 2 to do" in cli(*sweep)[1]
    assert list(count_seeds_by_name(sources).values()) == [2, 2]
    assert find_finished_runs(sources, runs) == ["runs" / path for path in runs]
