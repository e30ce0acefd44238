"""The entity table, with a sorted index per column so that a search starts from few rows."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from convlab_bpl.core.jit import jit
from convlab_bpl.goals import ABSENT, Ontology
from convlab_bpl.simulation.bitsets import clear_lowest_bit, find_lowest_bit, pop_lowest_bit, to_bit
from convlab_bpl.simulation.records import Record, define_record
from convlab_bpl.simulation.single_domain.schema import (
    DONT_CARE,
    MAX_SLOTS,
    NO_MATCH,
    SLOT_VALUES,
    VALUE_TYPE,
)


class Database(NamedTuple):
    """The encoded table, its index, and scratch space for searches."""

    cells: np.ndarray
    """The value codes, shape (slot_count, row_count)."""
    lowercase_codes: np.ndarray
    """Maps values that differ only in case to one code, shape (value_count,)."""
    lowercase_cells: np.ndarray
    rows_by_value: np.ndarray
    """The row indices that sort each slot's `lowercase_cells`, shape (slot_count, row_count)."""
    sorted_values: np.ndarray
    result_rows: np.ndarray
    """The result of the last search. This and `value_counts` are private to one simulator."""
    value_counts: np.ndarray

    def copy_with_scratch(self) -> "Database":
        """Return a copy that shares the table and can be searched concurrently with others."""
        return self._replace(
            result_rows=np.zeros(self.cells.shape[1], np.int32),
            value_counts=np.zeros(len(self.lowercase_codes), np.int32),
        )


# Slot values, each with the range of `rows_by_value` that matches it.
QUERY = define_record(
    slots=np.int64,
    active_constraints=np.int64,  # the slots whose value is not DONT_CARE
    values=SLOT_VALUES,
    match_offsets=(np.int32, MAX_SLOTS),
    match_counts=(np.int32, MAX_SLOTS),
)


def encode_rows(rows: Sequence[Mapping[str, str]], ontology: Ontology) -> np.ndarray:
    """Add the values of `rows` to the vocabulary, and return `Database.cells`.

    Codes are assigned alphabetically, so ties between values do not depend on the row order.
    """
    vocabulary = ontology.vocabulary
    values = dict.fromkeys(value for row in rows for value in row.values())
    codes = {value: vocabulary.add(value) for value in sorted(values, key=vocabulary.normalize)}
    columns = [
        [codes[row[slot]] if slot in row else ABSENT for row in rows] for slot in ontology.slots
    ]
    return np.array(columns, VALUE_TYPE)


def index_cells(cells: np.ndarray, id_to_value: Sequence[str]) -> Database:
    """Build the database of `cells`. Call `copy_with_scratch` on it before a search."""
    first_codes: dict[str, int] = {}
    codes = [
        first_codes.setdefault(value.lower(), code)
        for code, value in enumerate(id_to_value[DONT_CARE:], DONT_CARE)
    ]
    lowercase_codes = np.array([*range(DONT_CARE), *codes], VALUE_TYPE)
    lowercase_cells = lowercase_codes[cells]
    order = np.argsort(lowercase_cells, axis=1, kind="stable").astype(np.int32)
    sorted_values = np.take_along_axis(lowercase_cells, order, axis=1)
    empty = np.zeros(0, np.int32)
    return Database(cells, lowercase_codes, lowercase_cells, order, sorted_values, empty, empty)


@jit
def set_constraint(query: Record, db: Database, slot: int, value: int) -> None:
    """Set `slot` to `value` in `query`, and look up the range of rows that match it."""
    slot_bit, code = to_bit(slot), db.lowercase_codes[value]
    query.slots |= slot_bit
    query.active_constraints = query.active_constraints & ~slot_bit | slot_bit * (
        value != DONT_CARE
    )
    query.values[slot] = value
    query.match_offsets[slot] = _find_lower_bound(db, slot, code)
    query.match_counts[slot] = _find_lower_bound(db, slot, code + 1) - query.match_offsets[slot]


@jit
def _find_lower_bound(db: Database, slot: int, value: int) -> int:
    index, length = 0, db.sorted_values.shape[1]
    while length > 1:
        half = length // 2
        index += half * (db.sorted_values[slot, index + half - 1] < value)
        length -= half
    return index + (db.sorted_values[slot, index] < value)


@jit
def find_matches(query: Record, db: Database, ignored_slots: int) -> int:
    """Write the rows that match `query`, ignoring case, to `db.result_rows`. Return their count."""
    slots = remaining_slots = query.active_constraints & ~ignored_slots
    rarest_slot, offset, match_count = 0, 0, len(db.result_rows)
    while remaining_slots:
        slot, remaining_slots = pop_lowest_bit(remaining_slots)
        if query.match_counts[slot] < match_count:
            rarest_slot, offset = slot, query.match_offsets[slot]
            match_count = query.match_counts[slot]
    for index in range(match_count):
        db.result_rows[index] = db.rows_by_value[rarest_slot, offset + index]
    while slots and match_count:
        slot, slots = pop_lowest_bit(slots)
        constraint, kept_count = db.lowercase_codes[query.values[slot]], 0
        for index in range(match_count):
            row = db.result_rows[kept_count] = db.result_rows[index]
            kept_count += db.lowercase_cells[slot, row] == constraint
        match_count = kept_count
    return match_count


@jit
def find_most_common_value(db: Database, match_count: int, slot: int) -> Any:
    """Return the mode of `slot` in the last search result, or NO_MATCH. Ties go alphabetically."""
    mode, max_count = NO_MATCH, 0
    for index in range(match_count):
        value = db.cells[slot, db.result_rows[index]]
        if value != ABSENT:
            db.value_counts[value] += 1
            count = db.value_counts[value]
            if count > max_count or (count == max_count and value < mode):
                mode, max_count = value, count
    for index in range(match_count):
        db.value_counts[db.cells[slot, db.result_rows[index]]] = 0
    return mode


@jit
def has_complete_row(db: Database, match_count: int, slots: int) -> bool:
    """Return whether a row of the last search result has a value for each of `slots`."""
    for index in range(match_count):
        unchecked = slots
        while unchecked and db.cells[find_lowest_bit(unchecked), db.result_rows[index]] != ABSENT:
            unchecked = clear_lowest_bit(unchecked)
        if not unchecked:
            return True
    return False
