"""The files of a run. Each is written atomically, and `summary.json` is written last."""

import json
import platform
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any, Self

from convlab_bpl.core.atomic import create_directory, write_atomically
from convlab_bpl.core.components import Checkpointable
from convlab_bpl.core.settings import read_table
from convlab_bpl.envs.run_settings import RunSettings
from convlab_bpl.errors import InputError, check_format
from convlab_bpl.migrations.provenance import upgrade_provenance, upgrade_settings
from convlab_bpl.tasks import get_short_name
from convlab_bpl.training.provenance import Provenance, flatten_settings

FORMAT = 3
# Large, because a summary lists every invalid goal of a goal file.
_MAX_BYTES = 2**28
CONFIG, METRICS, SUMMARY = "config.json", "metrics.jsonl", "summary.json"
CHECKPOINT, CURVE, BEST_POLICY = "checkpoint.pt", "curve.png", "best.safetensors"
ORDERING, SUBGOALS, TENSORBOARD, _LOCK = "ordering.jsonl", "subgoals.npz", "tensorboard", ".lock"
# All that remains of a run that is killed during start-up.
_STARTUP_FILES = (_LOCK, f".{CONFIG}.part")


@dataclass(frozen=True)
class RunDirectory:
    """Reads and writes the files of one run."""

    path: Path

    @classmethod
    @contextmanager
    def create_locked(cls, out: Path | None, config: RunSettings, resume: bool) -> Iterator[Self]:
        """Lock and yield `out`, or a new directory under `runs/` that no other run gets."""
        name = f"{config.preset}-{get_short_name(config.task)}-{config.domains}-seed{config.seed}"
        candidates = (Path("runs", name + (f"-{n}" if n > 1 else "")) for n in count(1))
        directory = cls(out or next(path for path in candidates if create_directory(path)))
        with directory.acquire_lock():
            if not (resume and directory.has_file(CONFIG)) and any(
                path.name not in _STARTUP_FILES for path in directory.path.iterdir()
            ):
                raise InputError(
                    f"{out} is not empty, and a run never overwrites another. "
                    "Use another --out, or --resume to continue a stopped run"
                )
            yield directory

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Lock the directory within the block. Raise an InputError if another process has it."""
        from filelock import FileLock, Timeout

        create_directory(self.path)
        try:
            lock = FileLock(self.path / _LOCK, timeout=0).acquire()
        except Timeout:
            raise InputError(f"another process is training in {self.path}") from None
        except OSError as error:
            raise InputError(f"cannot write in {self.path}: {error.strerror}") from error
        with lock:
            yield

    def write_config(self, config: RunSettings, provenance: Provenance) -> None:
        """Write `config.json`: the settings, the library versions and the provenance."""
        versions = {
            "convlab-bpl": provenance.packages[-1].version,
            "python": platform.python_version(),
            **{name: version(name) for name in ("numpy", "numba", "torch")},
        }
        record = {"format": FORMAT, "config": config.model_dump(mode="json"), "versions": versions}
        self.write_json(CONFIG, record | provenance.model_dump(exclude={"settings", "is_partial"}))

    def read_provenance(self) -> Provenance:
        """Return the provenance in `config.json`, of any format."""
        settings = flatten_settings(self.read_config().with_defaults())
        record = upgrade_provenance(self.read(CONFIG)) | {"settings": settings}
        fields = {key: value for key, value in record.items() if key in Provenance.model_fields}
        return Provenance.parse(fields, f"{self.path / CONFIG}: ")

    def has_file(self, name: str) -> bool:
        """Return whether the directory contains the file `name`."""
        return (self.path / name).is_file()

    def read(self, name: str) -> dict[str, Any]:
        """Return the content of `name`, which is `config.json` or `summary.json`."""
        if not self.has_file(name):
            raise InputError(f"{self.path} is not a run directory: it has no {name}")
        return _check_record(read_table(self.path / name, _MAX_BYTES), self.path / name)

    def read_config(self) -> RunSettings:
        """Return the settings that the run was started with."""
        return RunSettings.parse(upgrade_settings(self.read(CONFIG).get("config", {})))

    def metrics(self) -> list[dict[str, Any]]:
        """Return the learning curve, with one row per evaluation."""
        try:
            return [json.loads(line) for line in (self.path / METRICS).read_text().splitlines()]
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read {self.path / METRICS}: {error}") from error

    def write_file(self, name: str, content: bytes) -> None:
        """Write the file `name` atomically."""
        write_atomically(self.path / name, content)

    def write_json(self, name: str, record: Mapping[str, Any]) -> None:
        """Write a JSON file."""
        self.write_file(name, (json.dumps(record, indent=2) + "\n").encode())

    def write_lines(self, name: str, rows: Sequence[Mapping[str, Any]]) -> None:
        """Write a JSON Lines file."""
        self.write_file(name, "".join(json.dumps(row) + "\n" for row in rows).encode())

    def write_checkpoint(self, state: Mapping[str, Any]) -> None:
        """Save the `state` from which `--resume` continues."""
        from convlab_bpl.training.checkpoint import serialize_checkpoint  # torch is slow to import

        self.write_file(CHECKPOINT, serialize_checkpoint({"format": FORMAT, "state": state}))

    def read_checkpoint(self, trainer: Checkpointable) -> dict[str, Any]:
        """Return the state of the latest checkpoint, migrated to the format of `trainer`."""
        from convlab_bpl.training.checkpoint import load_checkpoint, upgrade_checkpoint

        path = self.path / CHECKPOINT
        return upgrade_checkpoint(_check_record(load_checkpoint(path), path), trainer)


def _check_record(record: Any, path: Path) -> dict[str, Any]:
    if not (isinstance(record, dict) and isinstance(record.get("format"), int)):
        raise InputError(f"{path} was not written by convlab-bpl")
    check_format(path, record["format"], FORMAT)
    return record
