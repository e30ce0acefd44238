"""The base class of validated settings, and the reader of settings files."""

import json
import reprlib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from convlab_bpl.errors import InputError, make_unknown_name_error

MAX_BYTES = 2**20


class Settings(BaseModel):
    """An immutable group of validated settings. Unknown names are rejected."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        """Validate `values`. An InputError names each invalid setting, after `prefix`."""
        for key in values:
            if key not in cls.model_fields:
                valid_names = (prefix + name for name in cls.model_fields)
                raise make_unknown_name_error("setting", prefix + key, valid_names)
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            messages = (_describe_error(details, prefix) for details in error.errors())
            raise InputError("; ".join(messages)) from None


def _describe_error(details: Mapping[str, Any], prefix: str) -> str:
    name = prefix + ".".join(map(str, details["loc"]))
    if details["type"] == "missing":
        return f"{name} is missing"
    message = details["msg"].removeprefix("Value error, ")
    return f"{name} = {reprlib.repr(details['input'])}: {message}"


def read_table(path: Path, max_bytes: int = MAX_BYTES) -> dict[str, Any]:
    """Return the top-level table of a file: JSON if its suffix is `.json`, and otherwise TOML."""
    try:
        if path.stat().st_size > max_bytes:
            raise ValueError(f"it is larger than {max_bytes:,} bytes")
        parse = json.loads if path.suffix.lower() == ".json" else tomllib.loads
        table = parse(path.read_text("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    if not isinstance(table, dict):
        raise InputError(f"{path} should hold a table of settings, got {type(table).__name__}")
    return table
