"""Creates a study's file, or verifies that a stored study continues with the same inputs."""

import hashlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from convlab_bpl.core.atomic import create_directory
from convlab_bpl.dialogues import Actor
from convlab_bpl.envs.seeding import EVALUATION_SEED
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.errors import InputError
from convlab_bpl.experiment.method_names import assign_method_names, describe_run
from convlab_bpl.language.interface import DEFAULT_NLU
from convlab_bpl.migrations.study import has_goal_mismatch, recover_provenance
from convlab_bpl.policies import BasePolicy
from convlab_bpl.policies.files import find_policy_file
from convlab_bpl.study.goals import select_goals
from convlab_bpl.study.storage import StudyFile
from convlab_bpl.training.provenance import Provenance, collect_study_provenance
from convlab_bpl.training.run_directory import CONFIG, RunDirectory


def select_nlu(path: Path, mode: str, nlu: str | None) -> str:
    """Return the name of the study's NLU. `open_study` refuses one that is not the recorded one."""
    if nlu:
        return nlu
    if stored := _find_stored_study(path):
        return str(recover_provenance(stored.design, stored.format, {})["settings"]["nlu"])
    # A comparison parses no text, so it must not need the encoder.
    return DEFAULT_NLU if mode == "talk" else "rules"


def open_study(
    path: Path,
    mode: str,
    policies: Sequence[str],
    envs: Sequence[TaskEnvironment],
    actors: Sequence[Actor],
    nlu_settings: dict[str, str],
    use_whole_goal_file: bool,
) -> StudyFile:
    """Return the study at `path`, in the current format. A refused study is left unchanged."""
    methods = _get_method_names(policies, envs)
    if mode == "compare" and not len(set(methods)) == len(methods) > 1:
        raise InputError(f"mode 'compare' requires two or more different methods, got {methods}")
    policy_hashes = list(map(_hash_policy, policies, actors))
    provenance = collect_study_provenance(envs, policy_hashes, nlu_settings["nlu"])
    provenance = provenance.model_copy(update={"settings": provenance.settings | nlu_settings})
    if stored := _find_stored_study(path):
        _check_design(stored, mode, methods, policies)
        record = recover_provenance(stored.design, stored.format, provenance.data)
        provenance = provenance.continue_from(Provenance.parse(record), f"the study {path}")
        if has_goal_mismatch(stored.design, partial(_list_goal_sets, envs[0])):
            difference = "goals: its task, data, --domains or --goals differed"
            raise _make_mismatch_error(stored, difference)
        methods, goals = stored.design["methods"], stored.design["goals"]
    else:
        goals = [goal.to_dict() for goal in select_goals(envs[0], use_whole_goal_file)]
    create_directory(path.parent)
    design = {"mode": mode, "methods": methods, "goals": goals}
    return StudyFile(path, design | {"provenance": provenance.model_dump(mode="json")})


def _find_stored_study(path: Path) -> StudyFile | None:
    return StudyFile(path) if path.is_file() and path.stat().st_size else None


def _check_design(
    stored: StudyFile, mode: str, methods: Sequence[str], policies: Sequence[str]
) -> None:
    """Compare the mode and the method names. A path is exempt, since its hash identifies it."""
    stored_mode, stored_methods = stored.design["mode"], stored.design["methods"]
    if stored_mode != mode:
        raise _make_mismatch_error(stored, f"mode: expected {stored_mode!r}, got {mode!r}")
    if len(methods) != len(stored_methods) or any(
        method != stored_method and not Path(name).expanduser().exists()
        for method, stored_method, name in zip(methods, stored_methods, policies, strict=True)
    ):
        raise _make_mismatch_error(stored, f"methods: expected {stored_methods}, got {methods}")


def _list_goal_sets(env: TaskEnvironment, split_version: int, count: int) -> list[Any]:
    """Return `count` test goals and the goals of the goal file, if any, in their stored form."""
    goals = TaskEnvironment(env.settings.model_copy(update={"split_version": split_version})).goals
    pools = [next(goals.iterate_test_goals(count, EVALUATION_SEED))]
    pools += [goals.file_goals.pool] if goals.file_goals else []
    return [[goal.to_dict() for goal in pool] for pool in pools]


def _make_mismatch_error(stored: StudyFile, difference: str) -> InputError:
    return InputError(f"{stored.path} holds a study with other {difference}. Give another --out")


def _hash_policy(name: str, actor: Actor) -> str:
    """Hash the policy's file, since a later version may load the same file as wider networks."""
    content = find_policy_file(name).read_bytes() if isinstance(actor, BasePolicy) else b""
    return hashlib.sha256(content).hexdigest()


def _get_method_names(policies: Sequence[str], envs: Sequence[TaskEnvironment]) -> list[str]:
    """Name a run directory by its method, as a report does. Other policies keep their name."""
    runs = {
        name: describe_run(run)
        for name in policies
        if (run := RunDirectory(Path(name))).has_file(CONFIG)
    }
    run_methods = dict(zip(runs, assign_method_names(list(runs.values())), strict=True))
    methods = [run_methods.get(name, name) for name in policies]
    for key in ("space", "mask"):
        values = [getattr(env.settings, key) for env in envs]
        if len(set(values)) > 1:
            methods = [
                f"{method} {key}={value}" for method, value in zip(methods, values, strict=True)
            ]
    return methods
