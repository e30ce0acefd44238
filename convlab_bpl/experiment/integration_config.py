"""Loads the settings and the curriculum for an external framework's training loop."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from convlab_bpl.core.settings import read_table
from convlab_bpl.curricula import CURRICULA, Curriculum
from convlab_bpl.dialogues import Setup
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.errors import InputError, make_unknown_name_error
from convlab_bpl.experiment.config import Config
from convlab_bpl.experiment.presets import list_presets

# The settings that every integration accepts.
REWARD_SETTINGS = ["turn_cost", "success_reward", "failure_reward"]
TRAINING_SETTINGS = [
    "curriculum",
    "seed",
    "dialogues",
    "dialogues_per_epoch",
    "training_goals",
    *REWARD_SETTINGS,
    "reward",
    "act_cost",
    "curiosity",
]


def check_names(settings: Iterable[str], owner: str, known: Sequence[str]) -> None:
    """Raise `InputError` for a setting that is not in `known`, such as the learner's."""
    for key in settings:
        if key.partition(".")[0] not in known:
            raise make_unknown_name_error(f"setting of {owner}", key, known)


def load_config(curriculum: str | Path | None, overrides: Mapping[str, Any]) -> Config:
    """Load the settings of a curriculum, preset or config file, and apply `overrides`."""
    source = curriculum or "ppo"
    if source not in list_presets() and (source in CURRICULA or ":" in Path(source).name):
        source, overrides = "dqn", {"curriculum": source, **overrides}
    # The framework is the learner, so the preset's learner settings must not be validated.
    return Config.load(source, **overrides, learner="ppo", demonstrations=0)


def get_explicit_keys(curriculum: str | Path | None, overrides: Mapping[str, Any]) -> set[str]:
    """Return the keys that the caller set, in `overrides` or in a config file, but not a preset."""
    is_name = str(curriculum).lower() in list_presets() or curriculum in CURRICULA
    if not curriculum or is_name or not (path := Path(curriculum).expanduser()).is_file():
        return set(overrides)
    table = read_table(path)
    # A run directory's config.json nests the settings under "config".
    return {*overrides, *table.get("config", table)}


def create_curriculum(env: TaskEnvironment, config: Config, has_budget: bool) -> Curriculum:
    """Create the curriculum for an external training loop.

    Args:
        has_budget: Whether the caller set `dialogues`. A preset's value is the budget of the
            preset's learner, and is unrelated to the length of the external training.
    """
    curriculum = env.create_curriculum(config)
    if has_budget:
        return curriculum
    if config.curriculum["name"] not in CURRICULA:
        curriculum.setup = _SetupWithoutBudget(**vars(curriculum.setup))
    elif curriculum.needs_budget():
        raise _create_budget_error(f"curriculum {config.curriculum['name']!r}")
    return curriculum


class _SetupWithoutBudget(Setup):
    """Raises `InputError` when a custom curriculum reads `dialogues`, as `progress` does."""

    def __getattribute__(self, name: str) -> Any:
        if name == "dialogues":
            raise _create_budget_error("a curriculum that reads `progress` or `setup.dialogues`")
        return super().__getattribute__(name)


def _create_budget_error(subject: str) -> InputError:
    return InputError(
        f"{subject} follows a schedule and requires `dialogues`, the number of episodes that you "
        "train for, got none. Pass dialogues=50_000 to an environment, or "
        "settings={'dialogues': 50_000} to BPLUserPolicy"
    )
