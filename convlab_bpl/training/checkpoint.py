"""Serializes a run's state in a format that torch loads without executing code."""

import io
import pickle
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from convlab_bpl.core.components import Checkpointable
from convlab_bpl.errors import InputError
from convlab_bpl.goals.subgoals import make_playable
from convlab_bpl.migrations.checkpoint import upgrade_state

_ARRAY_KEY = "numpy.ndarray"
_SCALAR_TYPES = (type(None), bool, int, float, str, bytes)
_READ_ERRORS = (OSError, RuntimeError, EOFError, TypeError, ValueError)


def serialize_checkpoint(record: Mapping[str, Any]) -> bytes:
    """Serialize `record`. An unsupported value raises an InputError."""
    content = io.BytesIO()
    torch.save(encode_state(record, "checkpoint"), content)
    return content.getvalue()


def load_checkpoint(path: Path) -> Any:
    """Verify the checksums of the file, and return its record with tensors on the CPU."""
    try:
        # The file is a zip archive with a CRC-32 for each member, which torch does not check.
        with zipfile.ZipFile(path) as archive:
            if member_name := archive.testzip():
                raise zipfile.BadZipFile(f"bad CRC-32 for {member_name}")
        return _decode_state(torch.load(path, map_location="cpu", weights_only=True))
    except (*_READ_ERRORS, zipfile.BadZipFile, zlib.error, pickle.UnpicklingError) as error:
        raise InputError(
            f"cannot resume from {path}: it is damaged. "
            "Restore it, or delete it to train this run from the start"
        ) from error


def upgrade_checkpoint(record: Mapping[str, Any], trainer: Checkpointable) -> dict[str, Any]:
    """Return the state in `record` in the current format. `trainer` is newly created."""
    state = record["state"]
    if record["format"] < 3:
        return state | {"trainer": upgrade_state(trainer, state["trainer"], make_playable)}
    return state


def encode_state(value: Any, name: str) -> Any:
    """Return `value` as plain data and tensors. `name` locates it in error messages."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
        return {_ARRAY_KEY: torch.from_numpy(np.array(value))}
    if isinstance(value, np.generic):
        return encode_state(value.item(), name)
    if isinstance(value, dict):
        return {encode_state(k, name): encode_state(v, f"{name}.{k}") for k, v in value.items()}
    if type(value) in (list, tuple, set):
        return type(value)(encode_state(item, name) for item in value)
    if type(value) in _SCALAR_TYPES or isinstance(value, torch.Tensor):
        return value
    raise InputError(
        f"{name} cannot be saved in a checkpoint: expected numbers, strings, numeric arrays, "
        f"tensors, or lists, sets and dicts of those, got {type(value).__name__}. "
        "Use one of those types, or override state_dict() and load_state_dict()"
    )


def _decode_state(value: Any) -> Any:
    if isinstance(value, dict):
        if _ARRAY_KEY in value:
            return value[_ARRAY_KEY].numpy()
        return {key: _decode_state(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_decode_state, value))
    return value
