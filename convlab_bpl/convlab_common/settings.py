"""Validates the arguments of `BPLUserPolicy`, and creates its `GoalProvider`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from convlab_bpl.envs.goal_provider import GoalProvider
from convlab_bpl.envs.goal_split import Partition
from convlab_bpl.envs.run_settings import RunSettings
from convlab_bpl.envs.settings import AGENDA
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.errors import InputError
from convlab_bpl.experiment.integration_config import (
    REWARD_SETTINGS,
    TRAINING_SETTINGS,
    check_names,
    create_curriculum,
    get_explicit_keys,
    load_config,
)

# The settings that ConvLab's user cannot apply, each with the only value that it accepts.
_FIXED_SETTINGS = {"reward": "paper", "curiosity": 0, "slot_error": 0, "intent_error": 0}
# Likewise, but the PPO presets set these for the built-in learner, so a preset's value is ignored.
_FIXED_IF_EXPLICIT = {"act_cost": 0, "user": AGENDA}
_SETTINGS = [
    *TRAINING_SETTINGS,
    *("domains", "goals", "hold_out", "split_version", "data"),
    *("max_turns", "slot_error", "intent_error", "user"),
]


def create_goal_provider(
    data_directory: Path | None,
    curriculum: str | Path | None = None,
    held_out: bool = False,
    settings: Mapping[str, Any] | None = None,
    **options: Any,
) -> GoalProvider:
    """Create the goal provider of a ConvLab user.

    Args:
        data_directory: ConvLab's MultiWOZ data, which is used unless the settings have `data`.
        curriculum: A curriculum's name, a preset or a config file.
        held_out: Sample test goals. It requires `curriculum=None`.
        settings: Overrides of the preset.
        options: More overrides, such as `domains`. Those that are None are ignored.
    """
    if curriculum and held_out:
        raise InputError(f"held_out=True requires curriculum=None, got {curriculum!r}")
    overrides = dict(settings or {}) | {k: v for k, v in options.items() if v is not None}
    check_names(overrides, "a user", _SETTINGS)
    config = load_config(curriculum, overrides | {"backend": "builtin"})
    if config.task != "multiwoz":
        raise InputError(f"ConvLab's user requires task='multiwoz', got {config.task!r}")
    config = config.model_copy(update={"data": config.data or data_directory})
    explicit_keys = get_explicit_keys(curriculum, overrides)
    _check_applicable(config, explicit_keys)
    if not curriculum and (keys := sorted(explicit_keys & {*REWARD_SETTINGS, "curriculum"})):
        raise InputError(
            f"settings={{{keys[0]!r}: ...}} requires the argument `curriculum`, got None. "
            "curriculum='none' applies equation 2 to full goals"
        )
    env = TaskEnvironment(config)
    if held_out and not env.goals.has_held_out:
        raise InputError(
            "held_out=True requires separate test goals, got "
            + ("too few distinct goals" if config.hold_out else "hold_out=False")
        )
    # Unless an argument restricts the goals, ConvLab's own generator samples them.
    chooses_goals = bool(curriculum or held_out or overrides.keys() & {"domains", "goals"})
    return GoalProvider(
        env,
        config,
        create_curriculum(env, config, "dialogues" in explicit_keys) if curriculum else None,
        Partition.TEST if held_out else Partition.TRAINING,
        chooses_goals,
        is_seeded=chooses_goals or "seed" in overrides,
    )


def _check_applicable(config: RunSettings, explicit_keys: set[str]) -> None:
    """Raise `InputError` for the settings that ConvLab's user would have to ignore."""
    fixed = _FIXED_SETTINGS | {k: v for k, v in _FIXED_IF_EXPLICIT.items() if k in explicit_keys}
    if expected := {key: value for key, value in fixed.items() if getattr(config, key) != value}:
        actual = ", ".join(f"{key} = {getattr(config, key)!r}" for key in expected)
        raise InputError(
            f"BPLUserPolicy cannot apply {actual} of {config.preset!r}: it is ConvLab's agenda "
            f"user, with no noise and only equation 2's reward. To use the curriculum without "
            f"that, pass settings={expected}. The Gymnasium environment applies all these settings"
        )
