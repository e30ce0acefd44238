"""Read-only, vectorized access to the table of one domain."""

from collections.abc import Callable
from typing import Any

import numpy as np

from convlab_bpl.data.tables.cells import split_list
from convlab_bpl.data.tables.numbers import parse_number
from convlab_bpl.goals import ABSENT
from convlab_bpl.goals.text import normalize_text
from convlab_bpl.simulation.multi_domain.schema import UNKNOWN, Domain
from convlab_bpl.simulation.multi_domain.task_data import TaskData


class EntityTable:
    """The rows of `domain`, in the order of the tracker's row indices. Columns are cached."""

    capacities: np.ndarray | None = None
    """The number of bookings that each row can have, shape (row_count,). None is unlimited."""

    def __init__(self, task_data: TaskData, domain: Domain) -> None:
        database, index = task_data.database, task_data.schema.domains.index(domain)
        self.domain, self._slots = domain, task_data.schema.slots
        self._cells = database.cells[database.schema.first_row[index] :]
        self._cells = self._cells[: database.schema.row_count[index]]
        self._vocabulary = task_data.ontology.vocabulary
        self._columns: dict[tuple[str, Callable[[str], Any]], np.ndarray] = {}

    def __len__(self) -> int:
        return len(self._cells)

    def get_column(self, slot: str) -> np.ndarray:
        """Return the cells as an object array of strings, which are empty where missing."""
        return self._get_cached_column(slot, str, object)

    def get_numbers(self, slot: str) -> np.ndarray:
        """Return the cells as floats: minutes for a time, and NaN for other text."""
        return self._get_cached_column(slot, parse_number, float)

    def match_value(self, slot: str, value: str) -> np.ndarray:
        """Mark the rows whose cell is `value`, or is a list that contains it."""
        is_equal = self._cells[:, self._slots.index(slot)] == self._vocabulary.get(value, -1)
        if not (separator := self.domain.lists.get(slot)):
            return np.asarray(is_equal)
        key = normalize_text(value)
        has_item = self._map_column(
            slot, lambda cell: key in map(normalize_text, split_list(cell, separator)), bool
        )
        return np.asarray(is_equal | has_item)

    def get_row(self, index: int) -> dict[str, str]:
        """Return the values of row `index` by slot, without the missing ones."""
        values = map(self._decode_cell, self._cells[index].tolist())
        return {slot: value for slot, value in zip(self._slots, values, strict=False) if value}

    def get_capacity(self, index: int) -> int | None:
        """Return the number of bookings that row `index` can have, or None if it is unlimited."""
        return None if self.capacities is None else int(self.capacities[index])

    def _get_cached_column(
        self, slot: str, convert: Callable[[str], Any], dtype: type
    ) -> np.ndarray:
        if (slot, convert) not in self._columns:
            column = self._map_column(slot, convert, dtype)
            column.flags.writeable = False
            self._columns[slot, convert] = column
        return self._columns[slot, convert]

    def _map_column(self, slot: str, convert: Callable[[str], Any], dtype: type) -> np.ndarray:
        """Return `convert` of each cell. It is called once for each distinct cell."""
        codes, inverse = np.unique(self._cells[:, self._slots.index(slot)], return_inverse=True)
        return np.array([convert(self._decode_cell(code)) for code in codes.tolist()], dtype)[
            inverse
        ]

    def _decode_cell(self, code: int) -> str:
        return self._vocabulary.id_to_value[ABSENT if code == UNKNOWN else code]
