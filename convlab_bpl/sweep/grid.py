"""Reads a sweep file and expands its grids into planned runs."""

import logging
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator

from convlab_bpl.core.settings import Settings, read_table
from convlab_bpl.data.datasets import DATASETS
from convlab_bpl.dialogues import Setup
from convlab_bpl.envs.run_settings import DEFAULT_PRESET
from convlab_bpl.envs.seeding import RngStream
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.errors import InputError
from convlab_bpl.experiment.config import Config, describe_noise_overrides
from convlab_bpl.experiment.presets import PRESET_DIRECTORY, find_config_file, resolve_paths
from convlab_bpl.sweep.planned_run import PlannedRun
from convlab_bpl.tasks import TASKS, is_task_file
from convlab_bpl.training.provenance import collect_run_provenance

log = logging.getLogger(__name__)

SWEEP_DIRECTORY = PRESET_DIRECTORY / "sweeps"
MAX_RUNS = 100_000


class Grid(Settings):
    """A grid of a sweep file. Each combination of the values in its lists is one run."""

    description: str = ""
    """A one-line description of the sweep."""
    presets: str | list[str] = DEFAULT_PRESET
    """The presets or config files to train; paths are relative to the sweep file."""
    tasks: str | list[str] = "multiwoz"
    """The values of the `task` setting; if omitted, each preset's value applies."""
    domains: int | str | list[int | str] = "all"
    """The values of the `domains` setting; if omitted, each preset's value applies."""
    seeds: PositiveInt | list[NonNegativeInt] = 5
    """A list of seeds, or a count N for the seeds 0 to N - 1."""
    budgets: dict[str, PositiveInt] = Field(default_factory=dict)
    """The `dialogues` setting for each split, keyed by the split as it is written in `domains`."""
    settings: dict[str, Any] = Field(default_factory=dict)
    """Any other run settings; a list adds an axis to the grid."""

    @field_validator("seeds", mode="before")
    @classmethod
    def _reject_range(cls, seeds: Any) -> Any:
        if isinstance(seeds, str) and not seeds.isdigit():
            raise ValueError("expected a count, such as 5, or a list, such as [0, 1, 2]")
        return seeds

    def get_axes(self) -> dict[str, Any]:
        """Return the values of each setting in the grid."""
        axes = {"preset": self.presets} | dict(_flatten_table(self.settings))
        # A field that the file omits must not override the presets.
        setting_names = {"tasks": "task", "domains": "domains"}
        axes |= {
            name: getattr(self, field)
            for field, name in setting_names.items()
            if field in self.model_fields_set
        }
        if "seed" in axes:
            raise InputError("seed is not a setting of a sweep: use seeds")
        axes = {key: value if isinstance(value, list) else [value] for key, value in axes.items()}
        for key, values in (axes | {"seeds": self.seeds}).items():
            if not values:
                raise InputError(f"the list for {key} is empty")
        if unknown_splits := self.budgets.keys() - set(map(str, axes.get("domains", []))):
            raise InputError(
                f"budgets has the split {min(unknown_splits)}, which is not in domains"
            )
        return axes | {"seed": range(self.seeds) if isinstance(self.seeds, int) else self.seeds}


def plan_runs(
    source: str | Path, overrides: Mapping[str, Any], only: str | None = None, dry_run: bool = False
) -> dict[Path, PlannedRun]:
    """Return the validated runs of the sweep `source`, by their paths in its directory.

    `overrides` apply to all runs, and `only` selects one preset. A `dry_run` needs no downloads.
    """
    path = find_config_file(source, Path(), SWEEP_DIRECTORY, "sweep")
    values, runs = read_table(path), {}
    input_hashes: dict[str, dict[str, str] | None] = {}
    setups: dict[str, Setup] = {}
    checked_learners = set()
    with _label_errors(str(path)):
        if not (configs := list(_iterate_configs(values, path.parent, overrides, only))):
            raise InputError(f"it has no preset {only!r}")
        built_in_data = {config.data for _, config in configs if not is_task_file(config.task)}
        for label, config in configs:
            # A `data` directory that is shared with a built-in task lacks a task file's tables.
            if is_task_file(config.task) and config.data in built_in_data:
                config = config.model_copy(update={"data": None})
            with _label_errors(label):
                if (key := config.get_environment_settings().model_dump_json()) not in input_hashes:
                    input_hashes[key] = None
                    if not (dry_run and _needs_download(config)):
                        env = TaskEnvironment(config)
                        input_hashes[key] = env.input_hashes
                        setups[key] = env.task.create_setup(config.dialogues, 1)
                if key in setups and (key, repr(config.learner)) not in checked_learners:
                    checked_learners.add((key, repr(config.learner)))
                    _check_network(config, setups[key])
                provenance = collect_run_provenance(config, input_hashes[key] or {})
            run = PlannedRun(
                config=config, provenance=provenance, has_data=input_hashes[key] is not None
            )
            runs[run.get_directory()] = run
    return runs


def _check_network(config: Config, setup: Setup) -> None:
    """Construct the learner, which raises an InputError for a network that it cannot train."""
    if config.learner.get("network", "mlp") != "mlp":
        rng = RngStream.LEARNER.create_rng(config.seed)
        config.get_learner_class()(config.parse_learner_settings(), setup, rng)


def _needs_download(config: Config) -> bool:
    """Return whether `config` reads a built-in task's data from a cache that lacks it.

    The text channel's encoder may be downloaded too.
    """
    if config.channel == "text" and config.nlu.partition(":")[0] == "encoder":
        return True
    uses_cache = not config.data and config.backend == "builtin" and config.task in TASKS
    names = DATASETS.keys() & {config.task, config.space}
    return uses_cache and not all(DATASETS[name].is_cached() for name in names)


def _iterate_configs(
    values: dict[str, Any], directory: Path, overrides: Mapping[str, Any], only: str | None = None
) -> Iterator[tuple[str, Config]]:
    """Yield a label for error messages and the config of each combination."""
    grids = [(grid.get_axes(), grid.budgets) for grid in _parse_grids(values)]
    if (run_count := sum(math.prod(map(len, axes.values())) for axes, _ in grids)) > MAX_RUNS:
        raise InputError(f"it has {run_count:,} runs, but the limit is {MAX_RUNS:,}")
    noise_messages = set()
    for axes, budgets in grids:
        for combination in product(*axes.values()):
            settings = dict(zip(axes, combination, strict=True))
            if budget := budgets.get(str(overrides.get("domains", settings.get("domains")))):
                settings["dialogues"] = budget
            preset = find_config_file(settings.pop("preset"), directory)
            if only and preset.stem != only:
                continue
            with _label_errors(label := f"{preset.stem} with {settings}"):
                run_overrides = settings | resolve_paths(settings, directory) | dict(overrides)
                config = Config.load(preset, **run_overrides)
                message = describe_noise_overrides(config, preset, run_overrides)
            if message and message not in noise_messages:
                noise_messages.add(message)
                log.warning("%s", message)
            yield label, config


@contextmanager
def _label_errors(label: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{label}: {error}") from None


def _parse_grids(values: dict[str, Any]) -> Iterator[Grid]:
    """Yield a grid for each [[grid]] table, which overrides the file's top-level values."""
    tables = values.pop("grid", [{}])
    base_grid = Grid.parse(values)
    for table in tables if isinstance(tables, list) else [tables]:
        if not isinstance(table, dict):
            raise InputError(f"each grid should be a [[grid]] table, got {table!r}")
        settings = dict(
            [*_flatten_table(base_grid.settings), *_flatten_table(Grid.parse(table).settings)]
        )
        yield Grid.parse(values | table | {"settings": settings})


def _flatten_table(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flatten_table(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
