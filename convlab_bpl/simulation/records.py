"""NumPy structured records, which compiled code reads and writes by field name."""

from collections.abc import Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np

# One element of a structured array. It has named fields and is passed by reference.
Record: TypeAlias = Any


class _AttributeRecord(np.void):  # type: ignore[misc]
    """Exposes fields as attributes in plain Python. Numba unboxes it faster than `np.record`."""

    def __getattr__(self, name: str) -> Any:
        if name not in (self.dtype.names or ()):
            raise AttributeError(name)
        field = self[name]
        return field.view(_add_attribute_access(field.dtype)) if field.dtype.names else field

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


def define_record(**fields: Any) -> np.dtype[Any]:
    """Return an aligned structured dtype. Each field is a dtype or a (dtype, shape) pair."""
    return np.dtype(list(fields.items()), align=True)


def allocate_records(count: int, dtype: np.dtype[Any]) -> np.ndarray:
    """Return an array of `count` zeroed records, whose fields are attributes."""
    return np.zeros(count, _add_attribute_access(dtype))


def wrap_record(record: Record) -> np.ndarray:
    """Copy a constant `record` to an array of shape (1,).

    Passing the array to a kernel takes 0.4 microseconds, and passing a large record takes 5.
    """
    return np.array([record], record.dtype)


def pack_tables(**tables: np.ndarray) -> np.ndarray:
    """Copy `tables` to an array of one record, which compiled code passes as one pointer."""
    dtype = define_record(**{name: (table.dtype, table.shape) for name, table in tables.items()})
    return np.array([tuple(tables.values())], _add_attribute_access(dtype))


# Numba caches the type of a dtype by object identity, and a cache miss is slow.
@cache
def _add_attribute_access(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype((_AttributeRecord, dtype))


class BatchBuffer:
    """Holds one record per environment in `records`, and reuses its memory between batches.

    Args:
        dtype: The dtype of a record.
        list_fields: The last fields of `dtype`. Each has a length and then arrays, so clearing
            can skip the arrays.
    """

    def __init__(self, dtype: np.dtype[Any], list_fields: Sequence[str] = ()) -> None:
        self._dtype = dtype
        offsets = [_get_field_offset(dtype, name) for name in list_fields]
        self._cleared_byte_ranges = [slice(min(offsets, default=None))]
        for name, offset in zip(list_fields, offsets, strict=True):
            first_array = next(
                field for field in dtype[name].names or () if dtype[name][field].shape
            )
            header_size = _get_field_offset(dtype[name], first_array)
            self._cleared_byte_ranges.append(slice(offset, offset + header_size))
        self.records = self._storage = allocate_records(0, dtype)

    def allocate_batch(self, batch_size: int) -> None:
        """Resize `records` to `batch_size`, and clear them."""
        if batch_size > len(self._storage):
            self._storage = allocate_records(batch_size, self._dtype)
        self.records = self._storage[:batch_size]
        self.clear_records(slice(None))

    def clear_records(self, env_indices: np.ndarray | slice) -> None:
        """Zero the records at `env_indices`."""
        record_bytes = self.records.view(np.uint8).reshape(-1, self._dtype.itemsize)
        for byte_range in self._cleared_byte_ranges:
            record_bytes[env_indices, byte_range] = 0


def _get_field_offset(dtype: np.dtype[Any], field: str) -> int:
    assert dtype.fields
    return dtype.fields[field][1]
