"""Lists the input files that a run needs on a worker, and points its settings at the copies."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from convlab_bpl.envs.run_settings import RunSettings
from convlab_bpl.policies.convlab2_files import PREFIX
from convlab_bpl.policies.files import find_policy_file
from convlab_bpl.tasks import is_task_file
from convlab_bpl.training.held_out import find_source_run
from convlab_bpl.training.provenance import find_curriculum_file
from convlab_bpl.training.run_directory import CONFIG

# The leading dots avoid collisions with the names of a task's files.
_POLICY_DIRECTORY, _CURRICULUM_DIRECTORY = ".initial_policy", ".curriculum"


def list_method_files(config: RunSettings) -> dict[str, Path]:
    """Return the files of `initial_policy` and `curriculum.file`, by their names on a worker."""
    files = {}
    if config.initial_policy:
        policy_file = find_policy_file(config.initial_policy)
        files[f"{_POLICY_DIRECTORY}/{policy_file.name}"] = policy_file
        # `is_held_out` reads this file if the policy has no hold-out record.
        if source_run := find_source_run(config.initial_policy):
            files[f"{_POLICY_DIRECTORY}/{CONFIG}"] = source_run.path / CONFIG
    if curriculum_file := find_curriculum_file(config):
        files[f"{_CURRICULUM_DIRECTORY}/{curriculum_file.name}"] = curriculum_file
    return files


def unpack_inputs(
    config: RunSettings, contents: Mapping[str, bytes], directory: Path
) -> RunSettings:
    """Write `contents` into `directory`, and return `config` with the paths of those copies."""
    overrides: dict[str, Any] = {"data": directory}
    for name, content in contents.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        if path.parent.name == _CURRICULUM_DIRECTORY:
            overrides["curriculum"] = config.curriculum | {"file": str(path)}
        elif path.parent.name == _POLICY_DIRECTORY and path.name != CONFIG:
            method, equals, _ = str(config.initial_policy).partition("=")
            prefix = method + equals if method.startswith(PREFIX) else ""
            overrides["initial_policy"] = f"{prefix}{path}"
    if config.goals:
        overrides["goals"] = directory / "goals" / config.goals.name
    if is_task_file(config.task):
        overrides["task"] = str(directory / Path(config.task).name)
    return config.model_copy(update=overrides)
