"""Selection of the method that the other rows of a table are tested against."""

from collections.abc import Mapping

from convlab_bpl.report.results import RunsByMethod, get_preset_name

_BASE_LEARNERS = ("dqn", "ppo")
# The values of each setting that leave a base learner unmodified.
_UNMODIFIED_VALUES = {
    "learner.name": _BASE_LEARNERS,
    "curriculum.name": ("none",),
    "reward": ("paper",),
    "curiosity": ("0.0",),
}


def select_baseline(runs: RunsByMethod, requested_name: str | None) -> str:
    """Return the method `requested_name`, or else the one closest to an unmodified learner.

    If `requested_name` is the preset of some methods, only those are candidates. Ties go to a
    name without a settings suffix, then to the settings most similar to the other methods'.
    """
    if requested_name is not None and requested_name in runs:
        return requested_name
    settings = {method: seed_runs[0][-1].settings or {} for method, seed_runs in runs.items()}

    def get_sort_key(method: str) -> tuple[bool, bool, int, bool, int, str]:
        preset = get_preset_name(method)
        return (
            preset != requested_name,
            preset not in _BASE_LEARNERS,
            _count_modifications(settings[method]),
            preset != method,
            sum(len(settings[method].items() ^ other.items()) for other in settings.values()),
            method,
        )

    return min(runs, key=get_sort_key)


def _count_modifications(settings: Mapping[str, str]) -> int:
    return sum(
        key in settings and settings[key] not in values
        for key, values in _UNMODIFIED_VALUES.items()
    )
