"""Numba decorators. With NUMBA_DISABLE_JIT=1, the decorated functions run as plain Python."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba.extending import register_jitable

from convlab_bpl.core.kernel_cache import compile_cached

F = TypeVar("F", bound=Callable[..., Any])

# Numba compiles a function again for each narrow integer type or literal that it is called with,
# and in plain Python narrow NumPy integers overflow.
to_int64 = cast(Callable[[Any], int], np.int64)

# Compiled code allocates nothing, so it needs no reference counting.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}
# Reassociation lets LLVM vectorize the sums of network arithmetic.
_FASTMATH_OPTIONS = _OPTIONS | {"fastmath": {"reassoc", "contract", "nsz"}}


def jit(function: F) -> F:
    """Make `function` inlinable into kernels. Python callers run it uncompiled."""
    # A call that is not inlined copies every array of a tuple such as the database.
    return cast(F, register_jitable(forceinline=True, **_OPTIONS)(function))


def subroutine(function: F) -> F:
    """Like `jit`, without forced inlining: for rarely run code that is slow to compile."""
    return cast(F, register_jitable(**_OPTIONS)(function))


def kernel(function: F) -> F:
    """Compile an entry point on its first call and cache it on disk. It releases the GIL."""
    return cast(F, compile_cached(function, nogil=True, **_OPTIONS))


def fastmath_jit(function: F) -> F:
    """Make `function` callable from network kernels. Floating-point sums may be reordered."""
    return cast(F, register_jitable(**_FASTMATH_OPTIONS)(function))


def fastmath_kernel(function: F) -> F:
    """Like `kernel`, but floating-point sums may be reordered."""
    return cast(F, compile_cached(function, nogil=True, **_FASTMATH_OPTIONS))
