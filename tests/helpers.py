"""Goals, scripted policies and process helpers that are shared by the tests."""

import csv
import functools
import http.server
import importlib.util
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from convlab_bpl.core.act_format import format_acts, parse_acts
from convlab_bpl.data.goal_files import parse_goal
from convlab_bpl.dialogues import Assignments
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.envs.vector_env import VectorEnv
from convlab_bpl.evaluation.loop import create_episode_runner, evaluate_policy
from convlab_bpl.experiment.config import Config
from convlab_bpl.goals import GoalPool
from convlab_bpl.rewards import Reward
from convlab_bpl.simulation.base import NoiseChannel
from convlab_bpl.training.trainer import Trainer

ROOT = Path(__file__).parents[1]
BIKES = ROOT / "examples/bikes/bikes.toml"
TOWN = ROOT / "examples/town/town.toml"

PIZZA = {"name": "pizza hut city centre"}  # row 0, phone 01223323737
TABLE = {"people": "2", "day": "monday", "time": "12:00"}
PHONE_GOAL = {"restaurant": {"info": PIZZA, "reqt": ["phone"]}}
BOOKING_GOAL = {"restaurant": {"info": PIZZA, "book": TABLE}}
BOOK_PIZZA = "restaurant-inform(name=pizza hut city centre, people=2, day=monday, time=12:00)"
TWO_PHONES = PHONE_GOAL | {"hotel": {"info": {"area": "north"}, "reqt": ["phone"]}}


def get_published_path(name):
    """Return the path of a published data file that is not in this repository, or skip."""
    directory = ROOT / (os.environ.get("CONVLAB_BPL_TEST_DATA") or "../shared/data")
    if not (directory / name).exists():
        pytest.skip(f"requires {name} in ../shared/data, or in $CONVLAB_BPL_TEST_DATA")
    return (directory / name).resolve()


def create_pool(task, *goals):
    return GoalPool.from_goals(task.ontology, [parse_goal(goal) for goal in goals])


def create_scripted_policy(task, *turns):
    """Return a policy that takes the actions named in `turns`, and repeats the last entry."""

    def select_actions(view):
        names = turns[min(view.step, len(turns) - 1)].split("+")
        assert set(names) <= set(task.actions)
        return np.tile(np.isin(task.actions, names), (len(view.dialogues), 1))

    return select_actions


def get_replies(task, actor, *turns):
    """Return the agent's reply to each user turn. `actor` is a policy or action names."""
    agent = task.agent(create_scripted_policy(task, actor) if isinstance(actor, str) else actor)
    return [format_acts(agent.reply(parse_acts(turn, "restaurant"))) for turn in turns]


def create_random_policy(seed, probability=0.1):
    rng = np.random.default_rng(seed)
    return lambda view: view.allowed & (rng.random(view.allowed.shape) < probability)


def sample_seeds(count, seed=0):
    return np.random.default_rng(seed).integers(1, 2**31 - 1, (count, 2))


def collect_outcomes(task, pool, actor, assignments=None, seed=0):
    assignments = assignments or Assignments(np.arange(len(pool)), pool.slots)
    seeds = sample_seeds(len(assignments.goals), seed)
    env = VectorEnv(task, task.create_simulator(NoiseChannel()), Reward(task.max_turns))
    return env.collect_rollouts(actor, pool, assignments, seeds)


def create_trainer(preset, **changes):
    config = Config.load(preset, **changes)
    return Trainer(config, TaskEnvironment(config))


def compute_scores(task, pool, actor, noise=None):
    return evaluate_policy(
        task,
        create_episode_runner(task.create_simulator(noise or NoiseChannel()), actor),
        [pool],
        0,
        1,
    )


def record_transcript(task, pool, actor, seed=0):
    turns = []
    create_episode_runner(task.create_simulator(NoiseChannel()), actor)(
        pool, sample_seeds(1, seed), [turns]
    )
    return turns


def read_table_cells(directory):
    """Return the (row, column, text) of each cell of the report in `directory`."""
    with Path(directory, "report/tables.csv").open(newline="") as file:
        return [(r["row"], r["column"], r["text"]) for r in csv.DictReader(file)]


def run_python(*arguments, cwd=None, **environment):
    """Run a Python subprocess and capture its output."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, cwd=cwd, env=os.environ | environment, timeout=400
    )


class _QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def serve_directory(directory, handler=_QuietHandler):
    """Serve `directory` on loopback. Yield the base URL."""
    handler_factory = functools.partial(handler, directory=directory)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler_factory) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def require_convlab2():
    pytest.importorskip("convlab2", reason="requires a ConvLab-2 checkout on PYTHONPATH")


def require_convlab3():
    if not importlib.util.find_spec("convlab"):
        pytest.skip("requires a ConvLab-3 checkout on PYTHONPATH", allow_module_level=True)


def require_convlab3_corpus():
    require_convlab3()
    checkout = Path(importlib.util.find_spec("convlab").origin).parents[1]
    if not (checkout / "data/unified_datasets/multiwoz21/data.zip").exists():
        pytest.skip("the checkout lacks multiwoz21's data.zip, which its RuleDST would download")


def require_convlab2_trainer():
    require_convlab2()
    if sys.version_info >= (3, 12):
        pytest.skip("ConvLab-2's PPO trainer imports `imp`, which Python 3.12 dropped")


@contextmanager
def run_server(*arguments, port=0, **environment):
    """Run a server's command, by default on a free port. Yield the URL that it prints."""
    command = [sys.executable, "-m", "convlab_bpl", *map(str, arguments), "--port", str(port)]
    options = {"stdout": subprocess.PIPE, "text": True, "env": os.environ | environment}
    with subprocess.Popen(command, **options) as server:
        try:
            yield next(line for line in server.stdout if "Listening" in line).split()[-1]
        finally:
            server.kill()
