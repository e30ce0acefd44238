"""Task and method names for runs, such that runs with equal names differ only in the seed."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from convlab_bpl.envs.run_settings import RunSettings
from convlab_bpl.envs.settings import EnvironmentSettings
from convlab_bpl.experiment.config import Config
from convlab_bpl.experiment.presets import list_presets
from convlab_bpl.migrations.provenance import upgrade_provenance
from convlab_bpl.tasks import get_short_name
from convlab_bpl.training.run_directory import CONFIG, RunDirectory

# Keys of `RunDescription.settings` that are not settings: the hash of the run's input files, the
# results.csv of a run that has no stored settings, and the marker of an externally trained run.
INPUTS, SOURCE, TRAINED = "inputs", "source", "trained"
_NON_METHOD_FIELDS = {
    # Scores are measured with the agenda user, so the training user is part of the method.
    *EnvironmentSettings.model_fields.keys() - {"user"},
    "seed",
    "description",
    "device",
    "preset",
}


class RunDescription(NamedTuple):
    """A run's task and method, and what distinguishes it from other runs with those names."""

    task: str
    method: str
    settings: Mapping[str, str]
    split_version: int


def describe_run(run: RunDirectory) -> RunDescription:
    """Describe `run`, with its preset as the method name."""
    # read_provenance would import the run's custom classes, which may not be installed.
    config, record = run.read_config(), upgrade_provenance(run.read(CONFIG))
    # A run that was resumed after an upgrade has several packages.
    versions = dict.fromkeys(package["version"] for package in record["packages"])
    source_hashes = list(filter(None, (package["source_hash"] for package in record["packages"])))
    hashes = {
        "package_source": source_hashes,
        "code": record["code"],
        "weights": record.get("weights"),
    }
    settings = _get_method_settings(config) | {"version": ">".join(versions)}
    settings |= {key: compute_short_hash(value) for key, value in hashes.items() if value}
    settings[INPUTS] = compute_short_hash(sorted(record["data"].values()))
    return RunDescription(format_task_label(config), config.preset, settings, config.split_version)


def compute_short_hash(value: Any) -> str:
    """Return eight hexadecimal digits of the SHA-256 of a JSON-serializable `value`."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


def assign_distinct_names(runs: Sequence[RunDescription]) -> list[tuple[str, str]]:
    """Return each run's task and method, with the suffixes that distinguish it within `runs`."""
    runs = [_strip_suffixes(run) for run in runs]
    # Every task gets the suffix, so that no overview table spans two split versions.
    if len({run.split_version for run in runs}) > 1:
        runs = [run._replace(task=run.task + _format_split_suffix(run)) for run in runs]
    inputs = {(run.task, run.settings[INPUTS]) for run in runs if INPUTS in run.settings}
    input_counts = Counter(task for task, _ in inputs)
    runs = [
        run._replace(task=run.task + _format_suffix(run, INPUTS) * (input_counts[run.task] > 1))
        for run in runs
    ]
    names = list(zip((run.task for run in runs), assign_method_names(runs), strict=True))
    origin_suffixes = [_format_suffix(run, SOURCE) + _format_suffix(run, TRAINED) for run in runs]
    origin_counts = Counter(name for name, _ in set(zip(names, origin_suffixes, strict=True)))
    return [
        (task, method + suffix * (origin_counts[task, method] > 1))
        for (task, method), suffix in zip(names, origin_suffixes, strict=True)
    ]


def assign_method_names(runs: Sequence[RunDescription]) -> list[str]:
    """Name runs of one preset and task by the settings that differ and are not preset defaults."""
    built_in_presets = {(run.task, run.method) for run in runs if run.method in list_presets()}
    defaults = {
        (task, preset, *item)
        for task, preset in built_in_presets
        for item in _get_method_settings(Config.load(preset, space=_parse_space(task))).items()
    }
    values = {(run.task, run.method, *item) for run in runs for item in run.settings.items()}
    value_counts = Counter(
        (task, preset, key) for task, preset, key, _ in values if key not in (INPUTS, SOURCE)
    )
    return [
        run.method
        + "".join(
            _format_suffix(run, key)
            for key, value in run.settings.items()
            if value_counts[run.task, run.method, key] > 1
            and (*run[:2], key, value) not in defaults
        )
        for run in runs
    ]


def _parse_space(task_label: str) -> str:
    """Return the space in a task label. A preset's defaults depend on it."""
    return task_label.partition(" space=")[2].partition(" ")[0] or "summary"


def _format_suffix(run: RunDescription, key: str) -> str:
    return f" {key}={run.settings[key]}" if key in run.settings else ""


def _format_split_suffix(run: RunDescription) -> str:
    return f" split_version={run.split_version}"


def _strip_suffixes(run: RunDescription) -> RunDescription:
    """Remove the suffixes of an earlier report, which depended on that report's other runs."""
    method = run.method
    for key in reversed(list(run.settings)):
        method = method.removesuffix(_format_suffix(run, key))
    task = run.task.removesuffix(_format_suffix(run, INPUTS))
    return run._replace(task=task.removesuffix(_format_split_suffix(run)), method=method)


def format_task_label(config: RunSettings) -> str:
    """Return the task's name followed by each non-default environment setting."""
    overrides = config.get_environment_settings().model_dump(
        exclude={"task", "data", "user", "split_version"}, exclude_defaults=True
    )
    suffixes = (f"{key}={v.name if isinstance(v, Path) else v}" for key, v in overrides.items())
    return " ".join([get_short_name(config.task), *suffixes])


def _get_method_settings(config: RunSettings) -> dict[str, str]:
    settings = config.model_dump(exclude=_NON_METHOD_FIELDS)
    for section in ("curriculum", "learner", "user"):
        settings |= {f"{section}.{key}": value for key, value in settings.pop(section).items()}
    return {key: str(value) for key, value in settings.items()}
