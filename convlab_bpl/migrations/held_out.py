"""Decides `held_out` for runs of split version 1, whose policy files have no hold-out record."""

from collections.abc import Mapping
from typing import Any


def is_v1_run_held_out(settings: Mapping[str, Any]) -> bool | None:
    """Return True, or None if unknown: version 1 checked neither subgoals nor `initial_policy`."""
    has_curriculum = settings["curriculum"].get("name", "none") != "none"
    return None if has_curriculum or settings["initial_policy"] else True


def is_v1_policy_held_out(
    run_settings: Mapping[str, Any], env_settings: Mapping[str, Any], has_same_files: bool
) -> bool | None:
    """Return whether a run excluded the test goals of an environment, or None if unknown.

    Split version 1 depends on the whole goal list, or on the value codes of the tables. So the
    splits are equal only if the input files are, which `has_same_files` says.
    """
    if not run_settings["hold_out"] or env_settings["split_version"] != 1:
        return False
    has_same_goals = not run_settings["goals"] or run_settings["domains"] == env_settings["domains"]
    return is_v1_run_held_out(run_settings) if has_same_files and has_same_goals else None
