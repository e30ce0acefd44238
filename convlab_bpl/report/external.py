"""Export of an externally trained policy's scores as a results.csv."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from convlab_bpl.core.atomic import write_atomically
from convlab_bpl.envs.seeding import EVALUATION_SEED
from convlab_bpl.envs.settings import AGENDA, EnvironmentSettings
from convlab_bpl.errors import InputError
from convlab_bpl.evaluation.metrics import CURVE_SCORES
from convlab_bpl.experiment.config import Config
from convlab_bpl.experiment.method_names import TRAINED, format_task_label
from convlab_bpl.migrations.results import add_hold_out, add_split_version
from convlab_bpl.report.results import Result, get_goal_set_label, serialize_results


def save_result(
    path: str | Path, result: Mapping[str, Any], method: str, seed: int, dialogues: int
) -> None:
    """Write one result of `compare` as a results.csv with one run.

    Args:
        method: The row label in a report.
        seed: The training seed.
        dialogues: The number of training dialogues.
    """
    if result["user"] != AGENDA or result["seed"] != EVALUATION_SEED:
        raise InputError(
            f"save_result requires the agenda user and result['seed'] == {EVALUATION_SEED}, "
            f"got result['user'] == {result['user']!r} and result['seed'] == {result['seed']!r}"
        )
    result = add_hold_out(add_split_version(result))
    env_settings = {key: result[key] for key in EnvironmentSettings.model_fields if key in result}
    row = {name: result[name] for name in (*CURVE_SCORES, "ceiling", "split_version")} | {
        "task": format_task_label(Config.parse(env_settings)),
        "method": method,
        "seed": seed,
        "point": "final",
        "goals": get_goal_set_label(result),
        "dialogues": dialogues,
        "unplayable": len(result["unplayable"]),
        "settings": json.dumps({TRAINED: "outside"}),
    }
    write_atomically(Path(path).expanduser(), serialize_results([Result.parse(row)]).encode())
