"""Loading of per-seed results from run directories and results.csv files."""

import csv
import gzip
import json
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, islice
from operator import attrgetter
from pathlib import Path
from typing import IO, Any, Literal, TypeAlias

from pydantic import Json, PositiveInt

from convlab_bpl.core.settings import Settings
from convlab_bpl.errors import InputError, check_format
from convlab_bpl.evaluation.metrics import CURVE_SCORES
from convlab_bpl.experiment.method_names import (
    SOURCE,
    RunDescription,
    assign_distinct_names,
    compute_short_hash,
    describe_run,
)
from convlab_bpl.migrations.results import add_hold_out, add_split_version
from convlab_bpl.report.formats import serialize_csv_rows, unescape_csv_field
from convlab_bpl.training.run_directory import CONFIG, METRICS, SUMMARY, RunDirectory

log = logging.getLogger(__name__)

FORMAT = 3
MAX_ROWS = 2_000_000
_MAX_LINE_LENGTH = 10_000
DIFFICULTY_INDICATORS = ("slots", "turns", "domain_switches")
_CURVE_FIELDS = {"dialogues", "subgoal_size", "goal_size", *CURVE_SCORES}
_get_run_key = attrgetter("task", "method", "seed", "split_version")


class Result(Settings):
    """One evaluation of one run. Fields are the columns of results.csv."""

    format: Literal["3"] = "3"
    task: str
    method: str
    seed: int
    point: Literal["curve", "final"]
    goals: str
    """The evaluation goal set: `validation`, or a value of `get_goal_set_label`."""
    dialogues: int
    success: float
    strict_success: float
    inform_f1: float | None = None
    reward: float
    turns: float
    subgoal_size: float | None = None
    goal_size: float | None = None
    ceiling: float | None = None
    # Rank correlations of a curriculum's learned difficulty with DIFFICULTY_INDICATORS.
    with_slots: float | None = None
    with_turns: float | None = None
    with_domain_switches: float | None = None
    shortened_goals: float | None = None
    pool_in_use: float | None = None
    unplayable: int | None = None
    """The number of goals excluded from the run's goal file."""
    settings: Json[dict[str, str]] | None = None
    """`RunDescription.settings`, in the run's final row only. Absent in format 1."""
    split_version: PositiveInt
    """The version of the hold-out rule, which determines the test goals."""


# The curve points in ascending order, followed by the final result.
Run: TypeAlias = list[Result]
# For each method, one run for each seed.
RunsByMethod: TypeAlias = Mapping[str, Sequence[Run]]


def read_results(sources: Sequence[Path]) -> list[Result]:
    """Load run directories and results.csv files, and name tasks and methods across all of them."""
    runs = list(_read_finished_runs(filter(Path.is_dir, sources)))
    runs += [run for path in sources if not path.is_dir() for run in _read_csv_runs(path)]
    runs = _drop_legacy_duplicates(runs)
    descriptions = [
        RunDescription(final.task, final.method, final.settings or {}, final.split_version)
        for *_, final in runs
    ]
    return _sort_and_deduplicate(
        result.model_copy(update={"task": task, "method": method})
        for run, (task, method) in zip(runs, assign_distinct_names(descriptions), strict=True)
        for result in run
    )


def group_by_task(results: Sequence[Result]) -> dict[str, RunsByMethod]:
    """Group the output of `read_results` by task, then by method, then by seed."""
    tasks: dict[str, dict[str, list[Run]]] = {}
    for (task, method, seed, _), rows in groupby(results, _get_run_key):
        run = list(rows)
        if run[-1].point != "final" or (len(run) > 1 and run[0].dialogues):
            raise InputError(
                f"seed {seed} of {method} on {task} must start at dialogues=0 and end with "
                f"point='final', got dialogues={run[0].dialogues} and point={run[-1].point!r}"
            )
        tasks.setdefault(task, {}).setdefault(method, []).append(run)
    return dict(tasks)


def get_preset_name(method: str) -> str:
    """Return `method` without its ` key=value` suffixes."""
    return method.partition(" ")[0]


def get_goal_set_label(result: Mapping[str, Any]) -> str:
    """Return the `goals` column for a run's summary or a result of `compare`."""
    if not result["hold_out"]:
        return "training"
    return "held-out" if result["held_out"] else "possibly seen"


def _read_finished_runs(directories: Iterable[Path]) -> Iterator[Run]:
    for path in sorted({p.parent.resolve() for root in directories for p in root.rglob(CONFIG)}):
        if (run_directory := RunDirectory(path)).has_file(SUMMARY):
            yield list(_read_run(run_directory))
        elif run_directory.has_file(METRICS):
            log.warning("%s is not finished, and is excluded from the report.", path)


def _read_csv_runs(path: Path) -> Iterator[Run]:
    """Tag runs that lack settings with their file, so that they are not pooled with other runs."""
    runs = [list(rows) for _, rows in groupby(_sort_and_deduplicate(read_csv(path)), _get_run_key)]
    source = f"{path}#{compute_short_hash([_hash_scores(run) for run in runs])}"
    for *curve, final in runs:
        yield [*curve, final.model_copy(update={"settings": final.settings or {SOURCE: source}})]


def _drop_legacy_duplicates(runs: Sequence[Run]) -> list[Run]:
    """Drop each run without settings whose scores equal those of a run from another source."""
    unique_runs, first_sources = [], dict[tuple[Any, ...], str | None]()
    for run in sorted(runs, key=lambda run: _get_source(run) is not None):
        task, method, seed, split_version = _get_run_key(run[0])
        key = task, get_preset_name(method), seed, split_version, _hash_scores(run)
        source = _get_source(run)
        if first_sources.setdefault(key, source) == source or source is None:
            unique_runs.append(run)
    return unique_runs


def _get_source(run: Run) -> str | None:
    return (run[-1].settings or {}).get(SOURCE)


def _hash_scores(run: Run) -> str:
    return compute_short_hash(
        [(r.dialogues, r.success, r.strict_success, r.reward, r.turns) for r in run]
    )


def _read_run(run_directory: RunDirectory) -> Iterator[Result]:
    config, summary = run_directory.read_config(), run_directory.read(SUMMARY)
    task, method, settings, split_version = describe_run(run_directory)
    run_key = {"task": task, "method": method, "seed": config.seed, "split_version": split_version}
    test_goals = get_goal_set_label(add_hold_out(summary))
    curve = {
        "point": "curve",
        "goals": test_goals if config.curve_goals == "test" else "validation",
    }
    final = {
        "point": "final",
        "goals": test_goals,
        "dialogues": summary["train_dialogues"],
        "unplayable": len(summary["unplayable"]),
        "settings": json.dumps(settings),
        **{f"with_{k}": v["correlation"] for k, v in summary.get("difficulty", {}).items()},
    }
    del summary["format"]
    # A custom metric may have the name of a Result field.
    curve_rows = (
        {key: row[key] for key in row.keys() & _CURVE_FIELDS} | curve
        for row in run_directory.metrics()
    )
    for row in [*curve_rows, summary | final]:
        rounded = {k: round(v, 4) if isinstance(v, float) else v for k, v in row.items()}
        fields = {key: value for key, value in rounded.items() if key in Result.model_fields}
        yield Result.parse(fields | run_key)


def _sort_and_deduplicate(results: Iterable[Result]) -> list[Result]:
    """Sort `results`, and drop duplicates so that a copied run is not counted as another seed."""
    unique_results: dict[tuple[Any, ...], Result] = {}
    for result in results:
        key = *_get_run_key(result), result.point, result.dialogues
        if unique_results.setdefault(key, result) != result:
            raise InputError(
                f"two runs of {result.method} on {result.task} have seed {result.seed} and "
                "different results, for example from different devices. Report them separately"
            )
    return [unique_results[key] for key in sorted(unique_results)]


def serialize_results(results: Sequence[Result]) -> str:
    """Return the content of a results.csv."""
    rows = (dict(r) | {"settings": r.settings and json.dumps(r.settings)} for r in results)
    return serialize_csv_rows([list(Result.model_fields), *(row.values() for row in rows)])


def read_csv(path: Path) -> list[Result]:
    """Parse a results.csv of format 1 to FORMAT, optionally gzipped."""
    results: list[Result] = []
    try:
        with (gzip.open if path.suffix == ".gz" else open)(
            path, "rt", encoding="utf-8-sig", newline=""
        ) as file:
            # Counting lines is much faster than parsing them, and uses constant memory.
            if next(islice(_read_lines(file), MAX_ROWS + 1, None), None):
                raise InputError(f"it has more than {MAX_ROWS:,} rows")
            file.seek(0)
            for row_number, row in enumerate(csv.DictReader(_read_lines(file), restkey="more"), 2):
                check_format("it", row.pop("format", "") or FORMAT, FORMAT)
                try:
                    if fields := {k: unescape_csv_field(str(v)) for k, v in row.items() if v}:
                        results.append(Result.parse(add_split_version(fields)))
                except InputError as error:
                    raise InputError(f"row {row_number}: {error}") from None
    except (OSError, ValueError, EOFError, csv.Error) as error:
        raise InputError(f"{path} is not the results.csv of a report: {error}") from None
    return results


def _read_lines(file: IO[str]) -> Iterator[str]:
    while line := file.readline(_MAX_LINE_LENGTH):
        if len(line) == _MAX_LINE_LENGTH:
            raise InputError(f"it has a line of {_MAX_LINE_LENGTH:,} characters or more")
        yield line
