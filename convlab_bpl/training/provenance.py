"""The provenance of a result: the settings, data, weights and code that determine it."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from convlab_bpl.core.settings import Settings
from convlab_bpl.core.source_hashes import (
    find_stale_modules,
    hash_custom_modules,
    hash_file,
    hash_package_source,
)
from convlab_bpl.core.version import __version__
from convlab_bpl.envs.run_settings import RunSettings
from convlab_bpl.envs.settings import EnvironmentSettings
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.errors import InputError
from convlab_bpl.policies.files import find_policy_file
from convlab_bpl.tasks import is_task_class, is_task_file

# Labels, and the locations of files whose content is hashed instead.
_IGNORED_SETTINGS = {"description", "device", "data", "goals", "curriculum.file"}
_HASHED_FIELDS = {"data": "the data file", "weights": "the policy", "code": "the custom code"}


class PackageVersion(Settings):
    """A version of this package, with the hash of its source."""

    version: str
    """The value of `__version__`."""
    source_hash: str | None
    """The SHA-256 of the package's modules, or None if the release did not record it."""

    @classmethod
    def get_current(cls) -> Self:
        """Return the version that this process runs."""
        return cls(version=__version__, source_hash=hash_package_source())

    def __str__(self) -> str:
        return self.version + (f" (source {self.source_hash[:8]})" if self.source_hash else "")


class Provenance(Settings):
    """The inputs of a run or a study. Files are identified by SHA-256, not by path."""

    settings: dict[str, Any]
    """The settings by dotted name, such as `learner.hidden`."""
    data: dict[str, str]
    """The hashes of the task's files and the goal file."""
    weights: dict[str, str] = Field(default_factory=dict)
    """The hashes of a run's initial policy, or of a study's policies."""
    code: dict[str, str]
    """The hashes of custom modules, and of `curriculum.file`, which replaces such code."""
    packages: list[PackageVersion] = Field(min_length=1)
    """Each version of this package that contributed to the result, oldest first."""
    is_partial: bool = False
    """Set by a migration if `weights` and `code` may lack entries that were not recorded."""

    def compute_digest(self) -> str:
        """Return a hash that is equal for the seeds of one experiment, and for nothing else."""
        content = self.model_dump(mode="json", exclude={"settings": {"seed"}})
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

    def find_changes(self, expected: "Provenance") -> Iterator[str]:
        """Describe each difference from `expected`, other than in `packages`."""
        for name, value in self.settings.items():
            # A setting that only one version of the package has is a difference in `packages`.
            if value != (expected_value := expected.settings.get(name, value)):
                yield f"{name} = {value}: it began with {expected_value}"
        for field, label in _HASHED_FIELDS.items():
            hashes, expected_hashes = getattr(self, field), getattr(expected, field)
            has_all_names = field == "data" or not expected.is_partial
            for name in sorted(expected_hashes | hashes if has_all_names else expected_hashes):
                actual_hash, expected_hash = hashes.get(name), expected_hashes.get(name)
                if actual_hash != expected_hash:
                    yield (
                        f"{label} {name} has changed "
                        f"(expected SHA-256 {expected_hash!s:.8}, got {actual_hash!s:.8})"
                    )

    def continue_from(self, stored: "Provenance", subject: str) -> "Provenance":
        """Return the record to store when the run or study `subject` continues from `stored`.

        A new version of this package is appended to `packages`. Any other change is an InputError.
        """
        self._raise_changes(list(self.find_changes(stored)), f"cannot resume {subject}")
        is_same_version = stored.packages[-1:] == self.packages
        packages = stored.packages if is_same_version else stored.packages + self.packages
        return self.model_copy(update={"packages": packages})

    def check_equal(self, expected: "Provenance", context: str) -> None:
        """Raise an InputError that starts with `context`, unless even the package is the same."""
        changes = list(self.find_changes(expected))
        if self.packages != expected.packages:
            changes.append(f"expected convlab-bpl {expected.packages[-1]}, got {self.packages[-1]}")
        self._raise_changes(changes, context)

    def check_imported_code(self) -> None:
        """Raise an InputError if this process runs older custom code than `code` describes."""
        if stale_names := find_stale_modules(self.code):
            raise InputError(
                f"the custom code {', '.join(stale_names)} has changed since this process imported "
                "it. Restart the process, or reload the module"
            )

    @staticmethod
    def _raise_changes(changes: Sequence[str], context: str) -> None:
        if changes:
            raise InputError(f"{context}: {'; '.join(changes)}")


def collect_run_provenance(config: RunSettings, input_hashes: Mapping[str, str]) -> Provenance:
    """Return the provenance of a run of `config`, given its `TaskEnvironment.input_hashes`."""
    names = config.reward, config.curriculum.get("name"), config.learner.get("name")
    code = _hash_classes(
        [*_list_environment_classes(config), *names, config.learner.get("network")]
    )
    if curriculum_file := find_curriculum_file(config):
        code["curriculum.file"] = hash_file(curriculum_file)
    policy = config.initial_policy
    return Provenance(
        settings=flatten_settings(config),
        data=dict(input_hashes),
        weights={"initial_policy": hash_file(find_policy_file(policy))} if policy else {},
        code=code,
        packages=[PackageVersion.get_current()],
    )


def collect_study_provenance(
    envs: Sequence[TaskEnvironment], policy_hashes: Sequence[str], nlu: str | None
) -> Provenance:
    """Return the provenance of a study, given each policy's environment and hash."""
    class_names = [name for env in envs for name in _list_environment_classes(env.settings)]
    return Provenance(
        settings=flatten_settings(envs[0].settings) | {"nlu": nlu},
        data={name: digest for env in envs for name, digest in env.input_hashes.items()},
        weights={f"number {index}": digest for index, digest in enumerate(policy_hashes, 1)},
        code=_hash_classes([*class_names, nlu]),
        packages=[PackageVersion.get_current()],
    )


def flatten_settings(settings: EnvironmentSettings) -> dict[str, Any]:
    """Return the settings that can change a result, by dotted name."""
    flattened: dict[str, Any] = {}
    for name, value in settings.model_dump(mode="json").items():
        is_table = isinstance(value, dict)
        flattened |= {f"{name}.{key}": value[key] for key in value} if is_table else {name: value}
    if flattened.get("initial_policy"):
        flattened["initial_policy"] = "a policy file"
    if is_task_file(settings.task):
        flattened["task"] = Path(settings.task).name
    return {name: value for name, value in flattened.items() if name not in _IGNORED_SETTINGS}


def find_curriculum_file(config: RunSettings) -> Path | None:
    """Return the file that `curriculum.file` names, if it exists."""
    path = Path(str(config.curriculum.get("file", ""))).expanduser()
    return path if path.is_file() else None


def _list_environment_classes(settings: EnvironmentSettings) -> list[str | None]:
    task = settings.task if is_task_class(settings.task) else None
    return [task, settings.space, settings.user.get("name"), settings.nlu]


def _hash_classes(names: Iterable[str | None]) -> dict[str, str]:
    """Hash the modules of the names that have the form `module:Class`."""
    return hash_custom_modules(name.partition(":")[0] for name in names if name and ":" in name)
