"""Reads the pickle files of published datasets without executing code."""

import io
import pickle
from collections import Counter
from pathlib import Path
from typing import Any

from convlab_bpl.errors import InputError

MAX_BYTES = 2**27


class _RestrictedUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "Counter"):
            return Counter
        raise pickle.UnpicklingError(
            f"the pickle references {module}.{name}, which is not plain data"
        )


def read_pickle(path: Path) -> Any:
    """Return the content of a pickle file. Raise InputError if it uses a class except `Counter`."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"the file is larger than {MAX_BYTES:,} bytes")
        content = path.read_bytes()
        # Protocol 0 is text, so a checkout on Windows changes its line endings.
        if content.startswith(b"("):
            content = content.replace(b"\r\n", b"\n")
        return _RestrictedUnpickler(io.BytesIO(content), encoding="utf-8").load()
    except Exception as error:  # a corrupt pickle can raise any exception type
        raise InputError(f"cannot read {path}: {error}") from error
