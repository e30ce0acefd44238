"""Sets of slots, domains or rows, stored as the bits of an integer."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import lower_builtin, type_callable

from convlab_bpl.core.jit import jit, to_int64


def to_bitset(*indices: int) -> int:
    """Return the bitset that contains `indices`, which must be distinct."""
    return sum(1 << index for index in indices)


def list_bits(bitset: int) -> list[int]:
    """Return the indices of the set bits, in ascending order."""
    return [index for index in range(int(bitset).bit_length()) if bitset >> index & 1]


@jit
def to_bit(index: int) -> Any:
    """Return `1 << index` as an int64."""
    return to_int64(1) << to_int64(index)


@jit
def has_bit(bitset: int, index: int) -> bool:
    """Return whether bit `index` is set."""
    return bool(bitset & to_bit(index))


def find_lowest_bit(bitset: int) -> Any:
    """Return the index of the lowest set bit of a non-zero `bitset`."""
    return int(bitset & -bitset).bit_length() - 1


@lower_builtin(find_lowest_bit, types.Integer)  # type: ignore[untyped-decorator]
def _emit_cttz(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Compile `find_lowest_bit` to one count-trailing-zeros instruction."""
    bitset = context.cast(builder, arguments[0], signature.args[0], types.int64)
    return builder.cttz(bitset, context.get_constant(types.boolean, False))


type_callable(find_lowest_bit)(lambda context: lambda bitset: types.int64)


@jit
def clear_lowest_bit(bitset: int) -> Any:
    """Return `bitset` without its lowest set bit."""
    return to_int64(bitset) & (to_int64(bitset) - 1)


@jit
def pop_lowest_bit(bitset: int) -> tuple[Any, Any]:
    """Return the index of the lowest set bit of a non-zero `bitset`, and the remaining bits."""
    return find_lowest_bit(bitset), clear_lowest_bit(bitset)


@jit
def count_bits(bitset: int) -> int:
    """Return the number of set bits."""
    count = 0
    while bitset:
        count, bitset = count + 1, clear_lowest_bit(bitset)
    return count


@jit
def sample_bit(bitset: int, uniform: float) -> Any:
    """Return the index of the set bit that `uniform`, a sample from [0, 1), selects."""
    return find_nth_bit(bitset, int(uniform * count_bits(bitset)))


@jit
def find_nth_bit(bitset: int, rank: int) -> Any:
    """Return the index of the set bit that has `rank` set bits below it."""
    for _ in range(rank):
        bitset = clear_lowest_bit(bitset)
    return find_lowest_bit(bitset)


@jit
def write_multi_hot(flags: np.ndarray, offset: int, bitset: int, universe: int) -> int:
    """Encode `bitset` in zeroed `flags[offset:]`, with one flag per set bit of `universe`.

    Returns:
        The offset after the last flag.
    """
    bitset &= universe
    while bitset:
        index, bitset = pop_lowest_bit(bitset)
        flags[offset + count_bits(universe & (to_bit(index) - 1))] = 1
    return offset + count_bits(universe)


@jit
def read_multi_hot(flags: np.ndarray, offset: int, universe: int) -> Any:
    """Decode the bitset that `write_multi_hot` encodes."""
    bitset = to_int64(0)
    for rank in range(count_bits(universe)):
        if flags[offset + rank]:
            bitset |= to_bit(find_nth_bit(universe, rank))
    return bitset
