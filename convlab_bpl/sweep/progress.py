"""Trains the unfinished runs of a sweep with progress output, and finds the finished ones."""

import logging
import time
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path

from convlab_bpl.errors import InputError
from convlab_bpl.sweep.executor import SweepExecutor
from convlab_bpl.sweep.planned_run import PlannedRun
from convlab_bpl.training.run_directory import SUMMARY, RunDirectory

log = logging.getLogger(__name__)


def find_finished_runs(sources: Sequence[Path], runs: Mapping[Path, PlannedRun]) -> list[Path]:
    """Return a report's `sources`, with each directory replaced by this sweep's finished runs.

    If this version of the package finished none, those of other versions are returned.
    """
    directories = [source for source in sources if source.is_dir()]
    candidates = [(out, path) for out in directories for path in runs]
    finished = {out / path: path for out, path in candidates if (out / path / SUMMARY).is_file()}
    finished = finished or {
        directory: path
        for out, path in candidates
        for directory in sorted(out.glob(str(runs[path].get_directory_pattern())))
        if (directory / SUMMARY).is_file()
        and _matches_except_version(RunDirectory(directory), runs[path])
    }
    if not finished:
        raise InputError(
            f"no run of that sweep is finished in {', '.join(map(str, sources))}. "
            "Pass its --out directory, with the same --set and --data"
        )
    if missing_count := len(runs) - len(set(finished.values())):
        log.warning("%s of the sweep's %s runs are not finished.", missing_count, len(runs))
    return [*finished, *(source for source in sources if source not in directories)]


def _matches_except_version(directory: RunDirectory, run: PlannedRun) -> bool:
    stored = directory.read_config()
    # Compared first, because read_provenance imports the classes that the stored run names.
    if any(
        getattr(stored, component).get("name") != getattr(run.config, component).get("name")
        for component in ("curriculum", "learner", "user")
    ):
        return False
    # The version of the package decides split_version.
    settings = run.provenance.settings | {"split_version": stored.split_version}
    provenance = run.provenance.model_copy(update={"settings": settings})
    return not any(provenance.find_changes(directory.read_provenance()))


def run_sweep(
    runs: Mapping[Path, PlannedRun],
    out: Path,
    executor: SweepExecutor,
    dry_run: bool = False,
) -> dict[Path, str]:
    """Train the `runs` that are not finished in `out`. Return the failures, by run directory."""
    pending = {
        out / path: run for path, run in runs.items() if not (out / path / SUMMARY).is_file()
    }
    print(
        f"{len(runs):,} runs: {len(runs) - len(pending):,} finished, {len(pending):,} to do",
        flush=True,
    )
    if dry_run or not pending:
        for directory, run in pending.items():
            display_path = directory if run.has_data else out / run.get_directory_pattern()
            print(f"{display_path}: {run.config.dialogues:,} dialogues")
        if missing_count := sum(not run.has_data for run in pending.values()):
            log.warning(
                "%s runs need data that is not downloaded, so their hashes are unknown and their "
                "environments are not checked. See `convlab-bpl data --help`.",
                missing_count,
            )
        return {}
    failures, start_time = {}, time.perf_counter()
    for done_count, (directory, failure) in enumerate(executor(pending), 1):
        if failure:
            failures[directory] = outcome = f"failed: {failure}"
        else:
            outcome = (
                f"strict success {RunDirectory(directory).read(SUMMARY)['strict_success']:.3f}"
            )
        mean_seconds = (time.perf_counter() - start_time) / done_count
        remaining = timedelta(seconds=round(mean_seconds * (len(pending) - done_count)))
        print(
            f"{done_count}/{len(pending)}, {remaining} left: {directory} {outcome}",
            flush=True,
        )
    return failures
