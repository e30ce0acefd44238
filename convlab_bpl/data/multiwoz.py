"""Reads MultiWOZ's databases, goal statistics and system act combinations."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from convlab_bpl.data.datasets import DATASETS, find_data_directory
from convlab_bpl.data.safe_pickle import read_pickle
from convlab_bpl.errors import InputError

COMBINATIONS_FILE = "da_slot_cnt.json"
_STATISTICS_FILE = "goal/goal_model.pkl"
_TABLE_FILES = {
    Path(name).name.removesuffix("_db.json"): name
    for name in DATASETS["multiwoz"].files
    if name != _STATISTICS_FILE
}
# A ConvLab-2 checkout, and ConvLab's unpacked source distribution.
_LAYOUTS = ("data/multiwoz", "convlab/human_eval")
# In the range that the UK reserves for fiction.
_TAXI_PHONE = "07700900123"


@dataclass(frozen=True)
class MultiWOZData:
    """MultiWOZ's tables, and the corpus statistics that goals are sampled from."""

    tables: dict[str, list[dict[str, Any]]]
    slot_probabilities: dict[str, dict[str, dict[str, float]]]
    """The fraction of the corpus's goals that have a slot, by domain, block and slot."""
    value_probabilities: dict[str, dict[str, dict[str, dict[str, float]]]]
    """By domain, block, slot and value."""
    ordering_probabilities: dict[tuple[str, ...], float]
    """By sequence of domains."""
    booking_probabilities: dict[str, float]
    """By domain."""
    files: dict[str, Path]
    """The files that were read, by their paths relative to the data directory."""


def load_data(data_directory: Path | None) -> MultiWOZData:
    """Read the data under `data_directory`, or else from the cache, downloading it if needed."""
    directory = (
        find_data_directory(data_directory, _LAYOUTS, ["db"])
        if data_directory
        else DATASETS["multiwoz"].ensure_cached()
    )
    if not directory:
        raise InputError(
            f"no MultiWOZ data in {data_directory}: expected a ConvLab-2 checkout, "
            f"or a directory with {_TABLE_FILES['hotel']}, the other tables and {_STATISTICS_FILE}"
        )
    files = {name: directory / name for name in (_STATISTICS_FILE, *_TABLE_FILES.values())}
    statistics = read_pickle(files[_STATISTICS_FILE])
    tables = {domain: _read_json(files[name]) for domain, name in _TABLE_FILES.items()}
    try:
        slots, values, orderings, bookings = statistics[:4]
        return MultiWOZData(_patch_tables(tables), slots, values, orderings, bookings, files)
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"{directory} does not contain valid MultiWOZ data: {error!r}") from error


def get_data_directory(files: Mapping[str, Path]) -> Path:
    """Return the directory from which `MultiWOZData.files` were read."""
    return files[_STATISTICS_FILE].parents[1]


def find_combinations_file(files: Mapping[str, Path]) -> Path:
    """Return COMBINATIONS_FILE in the directory of `MultiWOZData.files`, or else in the cache."""
    if (path := get_data_directory(files) / COMBINATIONS_FILE).is_file():
        return path
    if not (dataset := DATASETS["convlab2-500"]).is_cached():
        raise InputError(
            f"the space {dataset.name} requires ConvLab-2's {COMBINATIONS_FILE}. "
            f"Run `convlab-bpl data get {dataset.name}`, or pass a ConvLab-2 checkout as --data DIR"
        )
    return dataset.cache_directory / COMBINATIONS_FILE


def read_combinations(path: Path, count: int) -> list[str]:
    """Return the names of the corpus's `count` most frequent combinations of system acts."""
    frequencies = _read_json(path)
    names = [name for name in frequencies if ";" in name] if isinstance(frequencies, dict) else []
    if len(names) < count:
        raise InputError(f"{path} must have at least {count} combinations, got {len(names)}")
    return names[:count]


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {error}") from error


def _patch_tables(tables: dict[str, Any]) -> dict[str, list[dict[str, Any]]]:
    """Add the values that ConvLab-2's tables have and the source distribution's lack."""
    hospital = {"address": "hills rd , cambridge", "postcode": "cb20qq"}
    car = f"{tables['taxi']['taxi_colors'][0]} {tables['taxi']['taxi_types'][0]}"
    return tables | {
        "police": [{"postcode": "cb11jg"} | row for row in tables["police"]],
        "hospital": [hospital | row for row in tables["hospital"]],
        "attraction": [
            row | {"type": row["type"].replace("mutliple", "multiple")}
            for row in tables["attraction"]
        ],
        # The taxi domain has no entities: any car type and phone number is a correct answer.
        "taxi": [{"car type": car, "phone": _TAXI_PHONE}],
    }
