"""Hashes the source of custom modules and of this package."""

import hashlib
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import accumulate
from pathlib import Path

from convlab_bpl.core.imports import find_source_files, is_installed
from convlab_bpl.errors import InputError

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# By module name: the import that this process executes, and the hash that its file had then.
_imported_hashes: dict[str, tuple[object, str]] = {}


def hash_file(path: Path) -> str:
    """Return the SHA-256 of the file at `path`."""
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


@cache
def hash_package_source() -> str:
    """Return one SHA-256 over this package's modules. Cached, as the imported code is."""
    digest = hashlib.sha256()
    paths = _PACKAGE_DIRECTORY.rglob("[!.]*.py")
    for name in sorted(path.relative_to(_PACKAGE_DIRECTORY).as_posix() for path in paths):
        # read_text normalizes line endings, so checkouts on all platforms have one hash.
        digest.update(f"{name}\0{(_PACKAGE_DIRECTORY / name).read_text('utf-8')}\0".encode())
    return digest.hexdigest()


def hash_custom_modules(module_names: Iterable[str]) -> dict[str, str]:
    """Return the SHA-256 of `module_names` and of the modules that they import, by name.

    Installed libraries are skipped, except the top-level packages of `module_names`.
    """
    names = set(module_names)
    packages = {name.partition(".")[0] for name in names}

    def is_custom(name: str, path: Path) -> bool:
        package = name.partition(".")[0]
        return package != "convlab_bpl" and (package in packages or not _is_library(path))

    files: dict[str, Path] = {}
    while (found := find_source_files(names, is_custom)) != files:
        files = found
        # Importing `a.b` also executes `a/__init__.py`.
        names |= {p for name in files for p in accumulate(name.split("."), "{}.{}".format)}
    hashes = {name: hash_file(path) for name, path in files.items()}
    find_stale_modules(hashes)
    return hashes


def find_stale_modules(file_hashes: Mapping[str, str]) -> list[str]:
    """Return the modules that this process imported while their files had other hashes.

    An import is registered with its value in `file_hashes` on the first call that sees it.
    """
    stale_names = []
    for name in sorted(file_hashes.keys() & sys.modules.keys()):
        # importlib.reload keeps the module and replaces its spec. A script has no spec.
        identity = sys.modules[name].__spec__ or sys.modules[name]
        if name not in _imported_hashes or _imported_hashes[name][0] is not identity:
            _imported_hashes[name] = identity, file_hashes[name]
        elif _imported_hashes[name][1] != file_hashes[name]:
            stale_names.append(name)
    return stale_names


def _is_library(path: Path) -> bool:
    return is_installed(path) or path.is_relative_to(sysconfig.get_path("stdlib"))
