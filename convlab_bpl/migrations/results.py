"""Reads evaluation results of formats 1 and 2: results.csv rows, summaries, `compare` results."""

from collections.abc import Mapping
from typing import Any


def add_split_version(result: Mapping[str, Any]) -> dict[str, Any]:
    """Return `result` with `split_version`, which was 1 before it was recorded."""
    return {"split_version": 1, **result}


def add_hold_out(result: Mapping[str, Any]) -> dict[str, Any]:
    """Return `result` with `hold_out`, which `held_out` stood for before it was recorded."""
    return {"hold_out": result["held_out"], **result}


def get_goal_file_size(result: Mapping[str, Any]) -> int | None:
    """Return the number of goals in the goal file of `result`, or None if it was not recorded."""
    return result.get("goals_in_file")
