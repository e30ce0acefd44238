"""Decides whether a policy's training excluded the test goals: True, False, or None if unknown.

A policy file stores this value with its split, so that a copy of the file retains it.
"""

from pathlib import Path
from typing import Any

from convlab_bpl.envs.goal_split import GoalSplit
from convlab_bpl.envs.run_settings import RunSettings
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.migrations.held_out import is_v1_policy_held_out, is_v1_run_held_out
from convlab_bpl.policies.files import FILE_NAME, read_hold_out_record
from convlab_bpl.training.run_directory import BEST_POLICY, CONFIG, RunDirectory


def build_hold_out_record(config: RunSettings, env: TaskEnvironment) -> dict[str, Any]:
    """Return a run's `held_out`, and the `overrides` of its split (None without a `GoalSplit`)."""
    split = env.goals.split
    held_out: bool | None = env.goals.has_held_out
    if held_out and not split:
        held_out = is_v1_run_held_out(dict(config))
    elif held_out and config.initial_policy:
        held_out = is_held_out(config.initial_policy, env)
    return {"held_out": held_out, "overrides": sorted(split.overrides.items()) if split else None}


def is_held_out(policy_path: str, env: TaskEnvironment) -> bool | None:
    """Return whether the training of a stored policy excluded the test goals of `env`."""
    if not env.goals.has_held_out:
        return False
    record, run = read_hold_out_record(policy_path), find_source_run(policy_path)
    if record and not record["held_out"]:
        return record["held_out"]
    if record and record["overrides"] is not None:
        training_split = GoalSplit(env.task.ontology, record["overrides"])
        return bool(env.goals.split and training_split.contains_test_goals_of(env.goals.split))
    if run is None or (config := run.read_config()).split_version != 1:
        return None
    has_same_files = set(env.input_hashes.values()) == set(run.read(CONFIG)["data"].values())
    return is_v1_policy_held_out(dict(config), dict(env.settings), has_same_files)


def find_source_run(policy_path: str) -> RunDirectory | None:
    """Return the run that wrote a policy. A file with another name may be from any run."""
    path = Path(policy_path).expanduser()
    run = RunDirectory(path.parent if path.name in (FILE_NAME, BEST_POLICY) else path)
    return run if run.has_file(CONFIG) else None
