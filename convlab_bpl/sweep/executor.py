"""The interface that trains a sweep's runs, and its implementation for local processes."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Any, TypeAlias

from joblib import Parallel, delayed

from convlab_bpl.sweep.planned_run import PlannedRun

# A run's directory, and its error message, which is None on success.
RunOutcome: TypeAlias = tuple[Path, str | None]
# Trains each run into its directory, concurrently, and yields the outcomes in order of completion.
# The failure of one run does not affect the others.
SweepExecutor: TypeAlias = Callable[[Mapping[Path, PlannedRun]], Iterator[RunOutcome]]


def capture_outcome(directory: Path, function: Callable[..., object], *args: Any) -> RunOutcome:
    """Return the outcome of `function(*args)`, which writes the run in `directory`."""
    try:
        function(*args)
    except Exception as error:  # custom code may raise anything
        return directory, f"{type(error).__name__}: {error}"
    return directory, None


def train_locally(
    runs: Mapping[Path, PlannedRun], worker_count: int | None = None
) -> Iterator[RunOutcome]:
    """Implement `SweepExecutor` with `worker_count` processes, by default one per core."""
    pending_runs = dict(runs)
    try:
        for directory, failure in _train_in_pool(runs, worker_count or -1):
            del pending_runs[directory]
            yield directory, failure
    except BrokenExecutor:
        # A crashed worker breaks the whole pool. Retrying each run alone identifies the cause.
        for directory, run in pending_runs.items():
            try:
                yield from _train_in_pool({directory: run}, 2)  # 1 would use this process
            except BrokenExecutor:
                yield directory, "its process died"


def _train_in_pool(runs: Mapping[Path, PlannedRun], worker_count: int) -> Iterator[RunOutcome]:
    # joblib reuses workers while `initargs` are equal, and a worker keeps the modules it imported.
    code_hashes = {digest for run in runs.values() for digest in run.provenance.code.values()}
    parallel = Parallel(
        worker_count,
        return_as="generator_unordered",
        batch_size=1,
        initializer=_exit_with_parent,
        initargs=(os.getpid(), code_hashes),
    )
    # The path is resolved here, because a reused worker may have another working directory.
    return parallel(
        delayed(capture_outcome)(directory, run.train, directory.resolve())
        for directory, run in runs.items()
    )


def _exit_with_parent(parent_pid: int, _code_hashes: set[str]) -> None:
    """Exit this worker when the sweep exits, even by SIGKILL, to release the lock of its run."""

    def poll_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=poll_parent, daemon=True).start()
