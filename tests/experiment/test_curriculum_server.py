"""`CurriculumServer` across copies and worker processes."""

import copy
import gc
import multiprocessing
import pickle

import numpy as np
import pytest
from helpers import collect_outcomes, run_python

from convlab_bpl.envs.curriculum_server import CurriculumServer
from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.experiment.config import Config

FORK_SCRIPT = """
import multiprocessing, sys, numpy
from convlab_bpl.envs.curriculum_server import CurriculumServer
server = CurriculumServer(None, numpy.random.default_rng(0))
def print_seed_count():
    print(len(server.sample_episodes(3).seeds))
multiprocessing.get_context("fork").Process(target=print_seed_count).start()
assert "convlab2" not in sys.modules
"""


def create_server():
    config = Config.load("ppo", training_goals=50, seed=100)
    curriculum = TaskEnvironment(config).create_curriculum(config)
    return CurriculumServer(curriculum, np.random.default_rng(100))


def run_worker(server, outcomes, queue):
    server.report_rollouts(outcomes)
    queue.put(server.sample_episodes(2).seeds.tolist())


def copy_with_pickle(server):
    return pickle.loads(pickle.dumps(server))


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_workers_share_one_curriculum(multiwoz, start_method):
    server, context = create_server(), multiprocessing.get_context(start_method)
    goals = server.curriculum.pool.take(np.arange(3))
    outcomes, queue = collect_outcomes(multiwoz, goals, get_expert_actions), context.Queue()
    workers = [context.Process(target=run_worker, args=(server, outcomes, queue)) for _ in range(2)]
    for worker in workers:
        worker.start()
    seeds, local_server = [queue.get(timeout=120) for _ in workers], create_server()
    assert sorted(seeds) == sorted(local_server.sample_episodes(2).seeds.tolist() for _ in workers)
    assert server.curriculum.dialogues == 6


@pytest.mark.parametrize("copy_server", [copy.deepcopy, copy_with_pickle])
def test_local_copy_keeps_server_alive(copy_server):
    server = copy_server(create_server())
    gc.collect()
    expected = create_server().sample_episodes(4).assignments.goals
    assert server.sample_episodes(4).assignments.goals.tolist() == expected.tolist()


def test_copy_of_deleted_server_raises_runtime_error():
    pickled_server = pickle.dumps(create_server())
    gc.collect()
    with pytest.raises(RuntimeError, match="keep the original"):
        pickle.loads(pickled_server).sample_episodes()


def test_server_supports_long_tmpdir_and_does_not_import_convlab2(tmp_path):
    (directory := tmp_path / ("long" * 30)).mkdir()
    process = run_python("-c", FORK_SCRIPT, TMPDIR=str(directory))
    assert (process.returncode, process.stdout) == (0, "3\n"), process.stderr
