"""Atomic file writes."""

import os
from pathlib import Path

from convlab_bpl.errors import InputError


def create_directory(directory: Path) -> bool:
    """Create `directory` and its parents. Return False if it already exists."""
    try:
        directory.mkdir(parents=True)
    except OSError as error:
        if directory.is_dir():
            return False
        raise InputError(f"cannot create the directory {directory}: {error.strerror}") from error
    return True


def write_atomically(path: Path, content: bytes) -> None:
    """Write a temporary file and rename it to `path`, so that a crash keeps the old content."""
    create_directory(path.parent)
    temporary_path = path.with_name(f".{path.name}.part")
    try:
        with temporary_path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        temporary_path.unlink(missing_ok=True)
        raise InputError(f"cannot write {path}: {error.strerror}") from error
