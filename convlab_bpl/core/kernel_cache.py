"""Caches compiled kernels on disk, keyed on the code of every module that they reach.

Numba's own cache is keyed on the kernel's file alone, so it misses an edit to a callee. It also
maps signatures to numbered files through an index, so a failed or concurrent write can pair one
signature with another's machine code. Here each signature has one file, which contains its key.
"""

import hashlib
import logging
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any
from uuid import uuid4

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from convlab_bpl.core.kernel_hash import hash_kernel

# mypy: allow-subclassing-any
log = logging.getLogger(__name__)

_CHECKSUM_SIZE = hashlib.sha256().digest_size


def compile_cached(function: Callable[..., Any], **options: Any) -> Any:
    """Like `njit(cache=True)`, but a stale, corrupt or read-only cache only costs compile time."""
    if numba.config.DISABLE_JIT:
        return function
    dispatcher = numba.njit(**options)(function)
    try:
        # `cache=True` sets this attribute too, but offers no choice of class.
        dispatcher._cache = _KernelCache(function)
    except RuntimeError:  # Numba found no writable directory
        _warn_cache_unwritable()
    return dispatcher


class _KernelCache(FunctionCache):
    """Stores each signature as a checksum followed by the pickled (key, compile result)."""

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Return the cached compile result for `signature`, or None."""
        target_context.refresh()
        if not self._kernel_hash:
            return None
        path, key = self._locate_entry(signature, target_context.codegen())
        with suppress(Exception):  # unpickling an outdated entry can raise anything
            content = path.read_bytes()
            checksum, payload = content[:_CHECKSUM_SIZE], content[_CHECKSUM_SIZE:]
            if hashlib.sha256(payload).digest() == checksum:
                stored_key, result = pickle.loads(payload)
                if stored_key == key:
                    return self._impl.rebuild(target_context, result)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        """Atomically replace the entry for `signature`. Warn if it cannot be written."""
        if not (self._kernel_hash and self._impl.check_cachable(result)):
            return
        path, key = self._locate_entry(signature, result.codegen)
        payload = dumps((key, self._impl.reduce(result)))
        temporary_path = path.with_name(f"{uuid4().hex}.tmp")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            temporary_path.write_bytes(hashlib.sha256(payload).digest() + payload)
            temporary_path.replace(path)
        except OSError:
            _warn_cache_unwritable()
            with suppress(OSError):
                temporary_path.unlink()

    @cached_property
    def _kernel_hash(self) -> str | None:
        # Computed on the first call, since a process uses few of the kernels that it imports.
        kernel_hash = hash_kernel(self._py_func)
        # Numba names symbols after __qualname__ and a per-process counter. Without the suffix, two
        # versions of a kernel that were compiled in different processes could share a symbol.
        self._py_func.__qualname__ += (kernel_hash or uuid4().hex)[:12]
        return kernel_hash

    def _locate_entry(self, signature: Any, codegen: Any) -> tuple[Path, tuple[Any, ...]]:
        """Return the entry's path, and the key that a valid entry contains."""
        target = (self._kernel_hash, numba.__version__, sys.version, codegen.magic_tuple())
        # Distinct signatures can have the same repr, so the key is compared on loading too.
        suffix = hashlib.sha256(repr((target, signature)).encode()).hexdigest()[:24]
        return Path(self.cache_path, f"{self._py_func.__name__}-{suffix}.nbc"), (target, signature)


@cache
def _warn_cache_unwritable() -> None:
    log.warning(
        "The kernel cache is not writable, so each process compiles the simulator again. "
        "To cache it, set NUMBA_CACHE_DIR to a writable directory."
    )
