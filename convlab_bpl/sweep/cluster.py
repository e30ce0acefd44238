"""The sweep executor for a Dask cluster. It needs no shared file system."""

import json
import logging
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.errors import InputError, require_extra
from convlab_bpl.sweep.executor import RunOutcome, capture_outcome
from convlab_bpl.sweep.planned_run import PlannedRun
from convlab_bpl.sweep.transfer import list_method_files, unpack_inputs
from convlab_bpl.training.provenance import PackageVersion
from convlab_bpl.training.run_directory import CONFIG, SUMMARY, RunDirectory

log = logging.getLogger(__name__)

CONNECT_SECONDS = 10
WORKER_CHECK_SECONDS = 2.0
# A run sets the process-wide thread limits of BLAS and torch, on which its result depends.
_TRAINING_LOCK = threading.Lock()


def train_on_cluster(runs: Mapping[Path, PlannedRun], address: str) -> Iterator[RunOutcome]:
    """Implement `SweepExecutor` with the workers of the Dask scheduler at `address`."""
    with require_extra("cluster"):
        from distributed import Client, as_completed

    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client, _warn_while_no_workers(client, address):
        directories = dict(zip(_submit_runs(client, runs.values()), runs, strict=True))
        for future in as_completed(list(directories), loop=client.loop):
            path = directories.pop(future)
            yield capture_outcome(path, _save_worker_results, path, runs[path], future)
            future.release()


def _submit_runs(client: Any, runs: Iterable[PlannedRun]) -> Iterator[Any]:
    """Submit each run with its input files, and yield its future."""
    # Unlike scattered data, the result of a job is recomputed if its worker is lost.
    upload_file = cache(lambda path: client.submit(bytes, path.read_bytes()))
    task_files = {}
    for run in runs:
        if (key := run.config.get_environment_settings().model_dump_json()) not in task_files:
            task_files[key] = TaskEnvironment(run.config).input_files
        files = task_files[key] | list_method_files(run.config)
        contents = {name: upload_file(path) for name, path in files.items()}
        package = str(PackageVersion.get_current())
        yield client.submit(_train_on_worker, run.model_dump_json(), contents, package, pure=False)


@contextmanager
def _warn_while_no_workers(client: Any, address: str) -> Iterator[None]:
    """Log a warning if the scheduler starts without workers, or loses its last one."""
    stop_event = threading.Event()

    def poll_workers() -> None:
        had_workers = True
        while not stop_event.is_set():
            has_workers = bool(client.scheduler_info().get("workers"))
            if had_workers and not has_workers:
                log.warning(
                    "The Dask scheduler has no workers, so the sweep waits for one. "
                    "To start one: dask worker %s --nthreads 1",
                    address,
                )
            had_workers = has_workers
            stop_event.wait(WORKER_CHECK_SECONDS)

    thread = threading.Thread(target=poll_workers, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join(CONNECT_SECONDS)


def _train_on_worker(
    run_json: str, contents: Mapping[str, bytes], package: str
) -> dict[str, bytes]:
    # Checked first, because another version may be unable to parse `run_json`.
    if package != (worker_package := str(PackageVersion.get_current())):
        raise InputError(f"the worker has convlab-bpl {worker_package}, and the sweep {package}")
    run = PlannedRun.model_validate_json(run_json)
    with _TRAINING_LOCK, TemporaryDirectory() as root:
        config = unpack_inputs(run.config, contents, Path(root, "data"))
        directory = run.model_copy(update={"config": config}).train(Path(root, "run"))
        return {path.name: path.read_bytes() for path in directory.path.glob("[!.]*")}


def _save_worker_results(path: Path, run: PlannedRun, future: Any) -> None:
    """Write a worker's files to `path`, with this machine's input paths in `config.json`."""
    directory, files = RunDirectory(path), future.result()
    record, summary = json.loads(files.pop(CONFIG)), files.pop(SUMMARY)
    with directory.acquire_lock():
        directory.write_json(CONFIG, record | {"config": run.config.model_dump(mode="json")})
        for name, content in files.items():
            directory.write_file(Path(name).name, content)
        directory.write_file(SUMMARY, summary)
