"""Fills the kernel cache before the test workers start, so that no kernel is compiled twice."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from tempfile import TemporaryDirectory

from helpers import BIKES

from convlab_bpl import Config, compare, open_task, train

# Each job needs kernels that the others do not. The slowest come first.
JOBS = [
    (compare, {"user": "people"}),
    (compare, {"slot_error": 0.1}),
    (compare, {"task": BIKES, "slot_error": 0.1}),
    (train, {"preset": "ddq", "task": BIKES, "demonstrations": 1}),
    (train, {"preset": "bpl-ppo"}),
    (compare, {"space": "convlab2"}),
]


def run_job(function, settings):
    if function is compare:
        compare("rule", 1, threads=1, **settings)
        return
    sizes = {"dialogues": 16, "evaluations": 1, "validation_goals": 1, "test_goals": 1}
    with TemporaryDirectory() as directory:
        train(Config.load(settings.pop("preset"), **sizes, **settings), directory, threads=1)


def precompile_kernels(process_count):
    open_task("multiwoz")  # downloads the data once
    with ProcessPoolExecutor(process_count, get_context("spawn")) as executor:
        list(executor.map(run_job, *zip(*JOBS, strict=True)))
