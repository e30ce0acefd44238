"""The user's dataset cache. A dataset's directory is used only if all of its files are intact."""

import hashlib
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from convlab_bpl.errors import InputError

LicenceHandler = Callable[[str, bool], None]
"""Receives a licence's text and whether it restricts use. It may raise to decline the licence."""


class DownloadError(Exception):
    """A download failed. The message states the cause."""


@dataclass(frozen=True)
class Dataset(ABC):
    """Published files that are downloaded once, into the cache's subdirectory `name`."""

    name: str
    repository: str
    """The GitHub repository whose checkout can replace the download."""
    files: Mapping[str, str]
    """The SHA-256 of each file, by its path in `cache_directory`."""

    @property
    def cache_directory(self) -> Path:
        """The dataset's directory in the cache."""
        return get_cache_root() / self.name

    def is_cached(self) -> bool:
        """Return whether the cache has every file, with the expected SHA-256."""
        try:
            for name, sha256 in self.files.items():
                check_sha256(name, (self.cache_directory / name).read_bytes(), sha256)
        except (OSError, DownloadError):
            return False
        return True

    def ensure_cached(self, handle_licence: LicenceHandler = lambda *_: None) -> Path:
        """Return `cache_directory`, after downloading the files if one is missing or modified.

        Concurrent callers download once, and a failed download leaves no files.
        """
        directory = self.cache_directory
        if self.is_cached():
            return directory
        from filelock import FileLock

        try:
            directory.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(directory.with_suffix(".lock")):
                if not self.is_cached():
                    _replace_directory(directory, self._download_files(handle_licence))
        except DownloadError as error:
            raise InputError(
                f"cannot download the {self.name} data: {error}. "
                f"To skip the download, pass a checkout of {self.repository} as --data DIR"
            ) from error
        except OSError as error:
            raise InputError(
                f"cannot write the data cache: {error}. "
                "Set CONVLAB_BPL_CACHE to a writable directory"
            ) from error
        return directory

    @abstractmethod
    def _download_files(self, handle_licence: LicenceHandler) -> dict[str, bytes]:
        """Return the verified content of each file to cache, by path, or raise DownloadError."""


def get_cache_root() -> Path:
    """Return CONVLAB_BPL_CACHE, or else this package's directory in the user's cache."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("CONVLAB_BPL_CACHE") or user_cache_path("convlab-bpl"))


def check_sha256(name: str, content: bytes, expected: str) -> None:
    """Raise DownloadError unless `content`, the file `name`, has the SHA-256 `expected`."""
    if (actual := hashlib.sha256(content).hexdigest()) != expected:
        raise DownloadError(f"{name} has SHA-256 {actual}, expected {expected}")


def _replace_directory(directory: Path, contents: Mapping[str, bytes]) -> None:
    staging_directory = directory.with_suffix(".part")
    shutil.rmtree(staging_directory, ignore_errors=True)
    try:
        for name, content in contents.items():
            (staging_directory / name).parent.mkdir(parents=True, exist_ok=True)
            (staging_directory / name).write_bytes(content)
        shutil.rmtree(directory, ignore_errors=True)
        staging_directory.rename(directory)
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)
