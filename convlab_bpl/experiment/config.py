"""Loads the settings of a run from a preset or a file, with overrides."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from convlab_bpl.envs.run_settings import DEFAULT_PRESET, RunSettings
from convlab_bpl.errors import InputError
from convlab_bpl.experiment.presets import read_config, resolve_paths
from convlab_bpl.training.provenance import flatten_settings

# The spaces that replace multi-binary ones for a learner that requires discrete actions.
_DISCRETE_SPACES = {"convlab2": "convlab2-500"}
_NO_NOISE = {"slot_error": 0.0, "intent_error": 0.0}


class Config(RunSettings):
    """The settings of a run, loaded from a preset or a file."""

    @classmethod
    def load(cls, source: str | Path = DEFAULT_PRESET, /, **overrides: Any) -> Self:
        """Load and validate the preset or file `source`.

        Args:
            **overrides: Settings that replace those of `source`. A component's settings have
                dotted names, such as `learner.hidden`.
        """
        values = read_config(source, overrides)
        config = cls.parse(values | resolve_paths(values, Path()))
        config.get_reward_class()  # validates the name
        learner_class = config.get_learner_class()
        if config.demonstrations and not learner_class.takes_demonstrations:
            raise InputError(
                f"demonstrations = {config.demonstrations}: expected 0, "
                f"because {learner_class.__name__} does not accept demonstrations"
            )
        if learner_class.needs_demonstrations and not config.demonstrations:
            raise InputError(
                f"demonstrations = 0: {learner_class.__name__} is built on demonstrations, "
                "and requires at least 1"
            )
        if config.demonstrations >= config.dialogues:
            raise InputError(
                f"dialogues = {config.dialogues}: expected more than {config.demonstrations}, "
                f"because the budget includes the {config.demonstrations} demonstrations"
            )
        if config.learner.get("network") == "relational" and not config.mask:
            raise InputError(
                "mask = false: expected mask = true, because learner.network = 'relational' reads "
                "the active domain from the action mask"
            )
        if learner_class.requires_discrete_actions and config.space in _DISCRETE_SPACES:
            config = config.model_copy(update={"space": _DISCRETE_SPACES[config.space]})
        return config.with_defaults()


def parse_overrides(pairs: Iterable[str], **options: Any) -> dict[str, Any]:
    """Return `options` and the `KEY=VALUE` `pairs`. A value that is not valid TOML is a string."""
    for pair in pairs:
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not (key and equals):
            raise InputError(f"--set {pair!r} should be KEY=VALUE, such as learner.hidden=64")
        if key in options:
            raise InputError(f"{key} is set more than once: to {options[key]} and to {text}")
        try:
            options[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            options[key] = text
    return options


def describe_noise_overrides(
    config: RunSettings, source: str | Path, overrides: Mapping[str, Any]
) -> str | None:
    """Return a message if noise changed other settings of `Config.load(source, **overrides)`.

    A preset's `[spaces.summary-noisy]` table applies whenever an error rate is nonzero.
    """
    if not (config.slot_error or config.intent_error):
        return None
    noiseless = flatten_settings(Config.load(source, **{**overrides, **_NO_NOISE}))
    differences = [
        f"{name} = {value} (without noise: {noiseless.get(name)})"
        for name, value in flatten_settings(config).items()
        if name not in _NO_NOISE and value != noiseless.get(name)
    ]
    if not differences:
        return None
    return (
        f"With slot_error or intent_error, {config.preset} also changes these settings: "
        f"{', '.join(differences)}. Use --set to override them."
    )
