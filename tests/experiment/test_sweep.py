"""Planning and training sweeps, in local processes and on a Dask cluster."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from helpers import BIKES, PHONE_GOAL
from joblib.externals.loky import get_reusable_executor

from convlab_bpl.core.settings import read_table
from convlab_bpl.errors import InputError
from convlab_bpl.sweep import cluster
from convlab_bpl.sweep.grid import SWEEP_DIRECTORY, Grid, _iterate_configs, _parse_grids, plan_runs
from convlab_bpl.training.run_directory import RunDirectory

SMALL_SWEEP = """
presets = ["dqn", "bpl-af"]
seeds = 2
[settings]
dialogues = 150
evaluations = 1
test_goals = 50
validation_goals = 20
"""
ONE_RUN_SWEEP = f"""
presets = "dqn"
tasks = '{BIKES}'
seeds = 1
[settings]
dialogues = 130
evaluations = 1
test_goals = 5
validation_goals = 5
"""


@pytest.fixture
def worker_pool():
    """Stop the worker processes that joblib keeps after a sweep."""
    yield
    get_reusable_executor(reuse=True).shutdown(kill_workers=True)


def read_weights(directory):
    return {
        p.relative_to(directory): p.read_bytes()
        for p in Path(directory).rglob("policy.safetensors")
    }


def test_sweep_is_the_union_of_its_grids(tmp_path):
    extra_grids = "learner.hidden = [8, 16]\n[[grid]]\ndomains = [1, 'hard']\n"
    extra_grids += (
        "[[grid]]\ndomains = [7, 3]\nseeds = [0]\nsettings = { learner = { hidden = 8 } }\n"
    )
    (tmp_path / "sweep.toml").write_text(SMALL_SWEEP + extra_grids)
    runs = [run.config for run in plan_runs(tmp_path / "sweep.toml", {}).values()]
    # The second grid's two runs on seven domains are in the first as well.
    assert len(runs) == 2 * 2 * 2 * 2 + 2
    assert {(c.seed, c.learner["hidden"]) for c in runs if c.domains == "3"} == {(0, 8)}


def test_dry_run_lists_runs_without_data(cli, monkeypatch):
    monkeypatch.setenv("CONVLAB_BPL_CACHE", "cache")
    status, stdout, stderr = cli("sweep", "bpl-table-4", "--dry-run")
    assert status == 0 and "255 runs: 0 finished, 255 to do" in stdout
    assert stdout.count("/multiwoz-3/dqn-????????/seed") == 5
    assert "255 runs need data that is not downloaded" in stderr
    assert not list(Path().iterdir())


def test_dry_run_with_data_lists_the_planned_directories(cli):
    Path("sweep.toml").write_text(SMALL_SWEEP)
    status, stdout, stderr = cli("sweep", "sweep.toml", "--dry-run")
    assert (status, stderr) == (0, "") and not Path("runs").exists()
    assert all(f"{path}: 150 dialogues" in stdout for path in plan_runs("sweep.toml", {}))


@pytest.mark.parametrize("path", sorted(SWEEP_DIRECTORY.iterdir()), ids=lambda path: path.stem)
def test_built_in_sweep_has_five_seeds_and_one_budget_per_task(path):
    # Tuning uses other seeds than the reported results.
    seeds = {"habits-left-out": 1, "benchmark-tuning": [100, 101]}.get(path.stem, 5)
    assert all(isinstance(g, Grid) and g.seeds == seeds for g in _parse_grids(read_table(path)))
    budgets = defaultdict(set)
    for _, config in _iterate_configs(read_table(path), path.parent, {}):
        budgets[config.task, config.domains, config.space].add(config.dialogues)
    assert {len(values) for values in budgets.values()} == {1}


def test_results_are_independent_of_worker_count_and_finished_runs_are_skipped(cli, worker_pool):
    Path("sweep.toml").write_text(SMALL_SWEEP)
    assert cli("sweep", "sweep.toml", "--out", "one", "--workers", 1)[0] == 0
    _, stdout, stderr = cli("sweep", "sweep.toml", "--out", "two", "--workers", 2)
    assert "4/4, 0:00:00 left" in stdout, stderr
    assert read_weights("one") == read_weights("two")
    assert len(set(read_weights("one").values())) == 4
    next(Path("one").rglob("summary.json")).unlink()
    assert "3 finished, 1 to do" in cli("sweep", "sweep.toml", "--out", "one", "--workers", 1)[1]
    assert read_weights("one") == read_weights("two")


def test_other_settings_or_goals_give_other_directories(tmp_path):
    sweep, goals = tmp_path / "sweep.toml", tmp_path / "goals.json"
    sweep.write_text(SMALL_SWEEP + 'goals = "goals.json"')
    goals.write_text(json.dumps([PHONE_GOAL]))
    first = plan_runs(sweep, {}).keys()
    assert not first & plan_runs(sweep, {"act_cost": 2}).keys()
    goals.write_text(json.dumps([PHONE_GOAL] * 2))
    assert not first & plan_runs(sweep, {}).keys()


def test_exception_and_crash_fail_only_their_runs(cli, worker_pool):
    Path("faulty.py").write_text(
        "import os\nfrom convlab_bpl.curricula import Curriculum\n"
        "class Raising(Curriculum):\n    def __init__(self, *_): 1 / 0\n"
        "class Crashing(Curriculum):\n    def __init__(self, *_): os._exit(1)\n"
    )
    curricula = ["faulty:Crashing", "faulty:Raising", "none"]
    Path("sweep.toml").write_text(f"{ONE_RUN_SWEEP}curriculum = {curricula}")
    status, _, stderr = cli("sweep", "sweep.toml", "--workers", 2)
    assert status == 1
    assert re.search("Raising.* failed: ZeroDivisionError", stderr)
    assert re.search("Crashing.* failed: its process died", stderr)
    assert len(list(Path("runs/sweep").rglob("summary.json"))) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('preset = "dqn"', "Did you mean 'presets'"),
        ('presets = ["dqn", "dqm"]', "unknown preset 'dqm'"),
        ("presets = []", "the list for preset is empty"),
        ("domains = [1, 9]", "domains must be a number from 1 to 7"),
        ("seeds = 1_000_000_000", "the limit is 100,000"),
        ("[settings]\nlearner.hidden = [8, 0]", "learner.hidden = 0"),
        ("grid = 3", "should be a [[grid]] table"),
    ],
)
def test_invalid_sweep_is_rejected_before_any_run(cli, text, message):
    Path("sweep.toml").write_text(text)
    status, _, stderr = cli("sweep", "sweep.toml")
    assert status == 2 and message in stderr and not Path("runs").exists()


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGKILL])
def test_workers_exit_with_a_killed_sweep(empty_directory, stop_signal):
    Path("blocking.py").write_text(
        "import time\nfrom convlab_bpl.curricula import Curriculum\n"
        "class Blocking(Curriculum):\n    def assign(self, count):\n"
        "        print('training', flush=True)\n        time.sleep(600)\n"
    )
    Path("sweep.toml").write_text(ONE_RUN_SWEEP + 'curriculum = "blocking:Blocking"')
    command = [sys.executable, "-m", "convlab_bpl", "sweep", "sweep.toml", "--workers", "2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as sweep:
        try:
            assert b"training\n" in sweep.stdout
            sweep.send_signal(stop_signal)
            # The pipe closes only when every process has exited, including the idle worker.
            sweep.communicate(timeout=60)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(sweep.pid, signal.SIGKILL)
    (config_path,) = Path("runs").rglob("config.json")
    with RunDirectory(config_path.parent).acquire_lock():
        assert not (config_path.parent / "summary.json").exists()


def test_sweep_warns_while_the_cluster_has_no_workers(cli, monkeypatch):
    from distributed import LocalCluster

    Path("sweep.toml").write_text(ONE_RUN_SWEEP)
    options = {"host": "127.0.0.1", "dashboard_address": None, "processes": False}
    with LocalCluster(n_workers=0, protocol="tcp://", threads_per_worker=1, **options) as scheduler:
        warnings = []

        def start_worker(message, *values):
            warnings.append(message % values)
            scheduler.scale(1)

        monkeypatch.setattr(cluster.log, "warning", start_worker)
        address = scheduler.scheduler_address
        # Ends the test if no warning is logged.
        fallback_timer = threading.Timer(60, scheduler.scale, [1])
        fallback_timer.start()
        status, _, stderr = cli("sweep", "sweep.toml", "--cluster", address)
        fallback_timer.cancel()
    assert status == 0, stderr
    assert (
        len(warnings) == 1
        and "no workers" in warnings[0]
        and f"dask worker {address}" in warnings[0]
    )


def test_cluster_without_shared_disk_survives_a_lost_worker(cli, tmp_path):
    from distributed import Client, LocalCluster

    shutil.copytree(BIKES.parent, "task")
    Path("goals.json").write_text(json.dumps([PHONE_GOAL]))
    grids = '[[grid]]\ntasks = "task/bikes.toml"\n[[grid]]\nsettings.goals = "goals.json"'
    Path("sweep.toml").write_text(SMALL_SWEEP.replace("150", "400") + grids)
    cli("sweep", "sweep.toml", "--out", "local", "--workers", 1)
    # The workers have no data cache, and the task's files are deleted once the jobs are sent.
    environment = os.environ | {"CONVLAB_BPL_CACHE": os.devnull}
    scheduler = LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None, processes=True)
    with scheduler, Client(scheduler) as client, ExitStack() as stack:
        address = scheduler.scheduler_address
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--no-nanny"]
        command += ["--nthreads=1", "--host=127.0.0.1", "--no-dashboard"]
        workers = [
            subprocess.Popen(command, cwd=tmp_path.parent, env=environment) for _ in range(2)
        ]
        for worker in workers:
            stack.callback(worker.kill)
        client.wait_for_workers(2, timeout=120)
        finished_counts = []

        def kill_worker_after_first_run():
            while not list(tmp_path.glob("cluster/*/*/*/summary.json")):
                time.sleep(0.01)
            workers[0].kill()
            shutil.rmtree(tmp_path / "task")
            finished_counts.append(len(list(tmp_path.glob("cluster/*/*/*/summary.json"))))

        threading.Thread(target=kill_worker_after_first_run, daemon=True).start()
        status, _, stderr = cli("sweep", "sweep.toml", "--out", "cluster", "--cluster", address)
    assert status == 0, stderr
    assert finished_counts[0] < 8
    assert read_weights("cluster") == read_weights("local") and len(read_weights("local")) == 8
    for run in read_weights("local"):
        assert (
            RunDirectory("cluster" / run.parent).read_config()
            == RunDirectory("local" / run.parent).read_config()
        )


def test_unresponsive_scheduler_is_named_in_the_error(cli, monkeypatch):
    import socket

    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    Path("sweep.toml").write_text(SMALL_SWEEP)
    with socket.socket() as unresponsive_socket:
        unresponsive_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unresponsive_socket.getsockname()[1]}"
        status, _, stderr = cli("sweep", "sweep.toml", "--cluster", address)
    assert status == 2 and f"cannot reach a Dask scheduler at {address}" in stderr


def test_report_selects_one_sweep_from_a_shared_directory(cli):
    Path("both.toml").write_text(SMALL_SWEEP.replace("seeds = 2", "seeds = 1"))
    Path("one.toml").write_text(SMALL_SWEEP.replace('"dqn", ', ""))
    assert cli("sweep", "both.toml", "--out", "runs", "--workers", 1)[0] == 0
    status, stdout, stderr = cli("report", "runs", "--sweep", "one.toml")
    assert status == 0 and "| bpl-af" in stdout and "| dqn" not in stdout
    assert "1 of the sweep's 2 runs are not finished" in stderr
    assert Path("runs/report-one/results.csv").is_file()
    status, _, stderr = cli("report", "runs", "--sweep", "one.toml", "--set", "dialogues=160")
    assert status == 2 and "no run of that sweep is finished in runs" in stderr
    assert cli("report", "runs", "--set", "dialogues=160")[0] == 2


def test_budgets_apply_per_split_and_only_selects_a_preset(tmp_path):
    path = tmp_path / "sweep.toml"
    path.write_text("domains = [1, 3]\nbudgets = { 3 = 200 }\n" + SMALL_SWEEP)
    runs = [run.config for run in plan_runs(path, {"curriculum": "plr"}, only="dqn").values()]
    budgets = {(config.preset, config.domains, config.dialogues) for config in runs}
    assert budgets == {("dqn+plr", "1", 150), ("dqn+plr", "3", 200)}
    assert {run.config.dialogues for run in plan_runs(path, {"domains": 3}).values()} == {200}
    with pytest.raises(InputError, match="has no preset 'ppo'"):
        plan_runs(path, {}, only="ppo")
    path.write_text("domains = 1\nbudgets = { 3 = 200 }\n" + SMALL_SWEEP)
    with pytest.raises(InputError, match="budgets has the split 3"):
        plan_runs(path, {})
