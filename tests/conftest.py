import importlib.util
import json
import os
import shutil
import sys
from itertools import combinations

import pytest
import torch
from filelock import FileLock
from helpers import BIKES, TOWN
from hypothesis import HealthCheck, settings
from precompile import precompile_kernels

from convlab_bpl.cli import main
from convlab_bpl.data.datasets import DATASETS
from convlab_bpl.experiment.config import Config
from convlab_bpl.experiment.run import train
from convlab_bpl.simulation.multi_domain.spaces.convlab2.names import SYSTEM_ACTS
from convlab_bpl.tasks import open_task
from convlab_bpl.tasks.multiwoz.task import MultiWOZ

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
torch.set_num_threads(1)  # `train` does the same


def pytest_addoption(parser):
    parser.addoption("--require-convlab2", action="store_true", help="Fail if it is missing.")
    parser.addoption("--require-convlab3", action="store_true", help="Fail if it is missing.")
    parser.addoption("--dialogues", type=int, default=300, help="Dialogues in each parity test.")
    parser.addoption("--record", action="store_true", help="Overwrite the recorded outputs.")


def pytest_configure(config):
    if config.getoption("--require-convlab2") and not importlib.util.find_spec("convlab2"):
        raise pytest.UsageError("ConvLab-2 is missing: put a checkout of it on PYTHONPATH")
    if config.getoption("--require-convlab3"):
        importlib.import_module("convlab_bpl.convlab3")
    # xdist sets this option to None in its workers.
    if process_count := config.getoption("numprocesses", None):
        precompile_kernels(process_count)


@pytest.fixture(scope="session")
def multiwoz():
    return MultiWOZ()


@pytest.fixture(scope="session")
def data_with_combinations(multiwoz, tmp_path_factory):
    """Return a `--data` directory whose action combinations are synthetic pairs of acts."""
    cache_directory = DATASETS["multiwoz"].cache_directory
    directory = shutil.copytree(cache_directory, tmp_path_factory.mktemp("data") / "data")
    base_acts = [act for act in SYSTEM_ACTS if act[-1] in "1?"]
    pairs = [
        f"{a};{b}" for a, b in combinations(base_acts, 2) if a.split("-")[:2] == b.split("-")[:2]
    ]
    pairs.sort(key=lambda pair: not pair.startswith(("Taxi", "Train")))
    (directory / "da_slot_cnt.json").write_text(json.dumps(dict.fromkeys(pairs, 1)))
    return directory


def train_once(config, name, tmp_path_factory):
    """Train `config` in the first worker that needs it. Return the run's directory."""
    base_directory = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        base_directory = base_directory.parent
    with FileLock(base_directory / f"{name}.lock"):
        return train(config, base_directory / name / "run", resume=True, threads=1).path


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """Return the directory of a short run of the default preset on all domains."""
    config = Config.load(dialogues=25_000, evaluations=2, seed=100)
    return train_once(config, "summary-run", tmp_path_factory)


@pytest.fixture(scope="session")
def trained_in_convlab2(tmp_path_factory):
    """Return the directory of a short run in ConvLab-2's space, on one domain."""
    config = Config.load(space="convlab2", domains=1, dialogues=30_000, evaluations=1, seed=100)
    return train_once(config, "convlab2-run", tmp_path_factory)


@pytest.fixture
def empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys, empty_directory, monkeypatch):
    """Return a function that runs the command and returns its exit status, stdout and stderr."""
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        return exit_info.value.code, *capsys.readouterr()

    return run_command


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for framework in ("convlab2", "convlab3"):
            if f"with_{framework}" in item.path.parts:
                item.add_marker(framework)


@pytest.fixture(scope="session")
def bikes():
    return open_task(str(BIKES))


@pytest.fixture(scope="session")
def town():
    return open_task(TOWN)
