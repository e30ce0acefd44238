"""A stopped run resumes to the result of an uninterrupted one."""

import errno
import logging
import multiprocessing
import os
import signal
from pathlib import Path

import pytest
from helpers import BIKES

from convlab_bpl.cli import main
from convlab_bpl.experiment import run
from convlab_bpl.training.run_directory import RunDirectory

FEW_GOALS = ("--set=training_goals=50", "--set=validation_goals=20", "--set=test_goals=20")
OPTIONS = ("--config=bpl-ae", f"--task={BIKES}", "--dialogues=200", "--set=evaluations=2")
OPTIONS += FEW_GOALS


@pytest.fixture(autouse=True)
def checkpoint_every_evaluation(monkeypatch):
    monkeypatch.setattr(run, "CHECKPOINT_SECONDS", 0)


def read_result(path):
    """Return the metrics, the summary and the weights of a run, without its timings."""
    directory = RunDirectory(Path(path))
    metrics = [row | {"seconds": 0} for row in directory.metrics()]
    summary = directory.read("summary.json") | {"train_seconds": 0}
    weights = [Path(path, f"{name}.safetensors").read_bytes() for name in ("policy", "best")]
    return metrics, summary, weights


def test_run_resumes_after_a_full_disk_at_any_write(cli, monkeypatch):
    write_count, max_writes = 0, float("inf")

    def fail_after_max_writes(_):
        nonlocal write_count
        write_count += 1
        if write_count > max_writes:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail_after_max_writes)
    cli("train", *OPTIONS, "--out", "uninterrupted")
    assert write_count > 10
    for index in range(write_count):
        write_count, max_writes = 0, index
        status, _, stderr = cli("train", *OPTIONS, "--out", index)
        assert status == 2 and "No space left" in stderr
        max_writes = float("inf")
        resume = ["--resume"] if index else []  # the first write is config.json
        assert cli("train", *OPTIONS, "--out", index, *resume)[0] == 0
        assert read_result(str(index)) == read_result("uninterrupted")


def train_and_suspend(arguments):
    """Run `train` in this process, which stops itself after its second checkpoint."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    logging.getLogger(run.__name__).addHandler(logging.FileHandler("log.txt"))
    write_checkpoint = RunDirectory.write_checkpoint

    def write_and_suspend(directory, state):
        write_checkpoint(directory, state)
        if len(state["metrics"]) == 2:
            signal.raise_signal(signal.SIGSTOP)

    RunDirectory.write_checkpoint = write_and_suspend
    main(["train", *arguments])


@pytest.mark.parametrize("stop_signal", [signal.SIGKILL, signal.SIGINT])
def test_killed_run_resumes_to_the_same_result(cli, stop_signal):
    options = ("--dialogues=1024", "--set=evaluations=4", *FEW_GOALS)
    cli("train", *options, "--out", "uninterrupted")
    # A forked process inherits the imported libraries and the loaded kernels.
    process = multiprocessing.get_context("fork").Process(
        target=train_and_suspend, args=[[*options, "--out=killed"]], daemon=True
    )
    process.start()
    assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
    stderr = cli("train", "--resume", "--out", "killed")[2]
    os.kill(process.pid, stop_signal)
    os.kill(process.pid, signal.SIGCONT)
    process.join()
    assert "another process is training" in stderr
    has_resume_hint = "--resume --out killed" in Path("log.txt").read_text()
    assert has_resume_hint == (stop_signal == signal.SIGINT)
    assert Path("killed/checkpoint.pt").exists() and not Path("killed/summary.json").exists()
    assert cli("train", "--resume", "--out", "killed")[0] == 0
    assert read_result("killed") == read_result("uninterrupted")


def test_resume_rejects_other_settings(cli):
    cli("train", *OPTIONS, "--out", "run")
    status, _, stderr = cli("train", "--resume", "--out", "run", "--seed", 1)
    assert status == 2 and "seed = 1: it began with 0" in stderr


def test_tensorboard_logs_every_evaluation(cli):
    from tensorboardX.proto.event_pb2 import Event

    cli("train", *OPTIONS, "--out", "run", "--tensorboard")
    content, steps = next(Path("run/tensorboard").iterdir()).read_bytes(), []
    while content:
        # A record is its size (8 bytes), a CRC (4), the event, and another CRC (4).
        size = int.from_bytes(content[:8], "little")
        event, content = Event.FromString(content[12 : 12 + size]), content[16 + size :]
        steps += [event.step for value in event.summary.value if value.tag == "strict_success"]
    assert steps == [0, 160, 200]
