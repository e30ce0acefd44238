"""The entity tables, with a bitmap index. A search intersects row sets and is read-only.

In the search functions, `values` holds one domain's constraint values, indexed by slot, and
`slots` is the bitset of the constraints to apply. A row index is relative to its domain's table.
"""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from convlab_bpl.core.jit import jit, kernel, subroutine, to_int64
from convlab_bpl.goals import ABSENT, REQUESTED, Vocabulary
from convlab_bpl.simulation.bitsets import (
    count_bits,
    find_lowest_bit,
    has_bit,
    list_bits,
    pop_lowest_bit,
    to_bit,
)
from convlab_bpl.simulation.multi_domain.schema import (
    DONT_CARE,
    MAX_DOMAINS,
    MAX_SLOTS,
    OUT_OF_VOCABULARY,
    UNKNOWN,
    VALUE_TYPE,
    Schema,
)
from convlab_bpl.simulation.records import Record, wrap_record

NO_ROW = -1
# The number of rows in one int64 word of a row set. The sign bit is unused.
_WORD_BITS = 63
# Row set 0 is empty, and set _ALL_ROWS + domain has the domain's table. The other sets belong to
# the values of constraints.
_ALL_ROWS = 1
# In the `slots` of a search, this flag excludes rows that end after midnight.
_SAME_DAY_FLAG = 1 << MAX_SLOTS
# In a column with more distinct values, values share sets, so the index size is linear in the rows.
_MAX_SETS_PER_COLUMN = 128

# By (domain, slot), the codes of the items of each distinct cell of a list column.
ListItems: TypeAlias = Mapping[tuple[int, int], Mapping[int, Sequence[int]]]


class ValueTables(NamedTuple):
    """The data, by value code, for constraints that do not match by equality."""

    intervals: np.ndarray
    """Each value's numeric minimum and maximum, shape (value_count, 2). Empty without ranges."""
    item_offsets: np.ndarray
    """The start of each value's items in `items`, shape (value_count + 1,)."""
    items: np.ndarray
    """The concatenated items of the values that are list cells."""


class Database(NamedTuple):
    """The schema, tables and index of a task, shared by all its episodes and threads."""

    schema: Record
    cells: np.ndarray
    """The concatenated tables, shape (row_count, MAX_SLOTS)."""
    row_sets: np.ndarray
    """Bitsets of rows, shape (set_count, word_count)."""
    allowed_rows: np.ndarray
    """The row set that a search starts from, shape (2, MAX_DOMAINS, word_count).

    The sets at index 1 omit the rows that end after midnight.
    """
    word_ranges: np.ndarray
    """The half-open range that has each set's non-zero words, shape (set_count, 2)."""
    set_indices: np.ndarray
    """The set of the matching rows, shape (column_count, value_count).

    For a slot in `schema.scanned` it is a superset.
    """
    is_valid: np.ndarray
    """Whether a value is one definite count, day, time or venue, shape (MAX_SLOTS, value_count)."""
    canonical_names: np.ndarray
    """Maps a name to the name in the table, shape (value_count,)."""
    value_tables: ValueTables


def encode_tables(
    schema: Schema, tables: Mapping[str, Sequence[Mapping[str, Any]]], vocabulary: Vocabulary
) -> list[np.ndarray]:
    """Add the values to `vocabulary`. Return each domain's codes, shape (row_count, MAX_SLOTS)."""
    encoded_tables = []
    for domain in schema.domains:
        rows = tables[domain.name]
        cells = np.zeros((len(rows), MAX_SLOTS), VALUE_TYPE)
        columns = domain.requests + domain.constraints * (not domain.is_taxi)
        for slot in np.flatnonzero(np.isin(schema.slots, columns)):
            texts = [row.get(schema.slots[slot], "?") for row in rows]
            codes = {text: vocabulary.add(text) for text in dict.fromkeys(texts)}
            cells[:, slot] = [codes[text] for text in texts]
        encoded_tables.append(np.where(cells == REQUESTED, UNKNOWN, cells))
    for name in (name for domain in schema.domains for name in domain.corrections):
        vocabulary.add(name)
    return encoded_tables


def build_database(
    schema: Schema,
    tables: list[np.ndarray],
    vocabulary: Vocabulary,
    list_items: ListItems = MappingProxyType({}),
) -> Database:
    """Index the result of `encode_tables`. A value added to `vocabulary` later matches no row."""
    choices = {slot: list(map(vocabulary.add, texts)) for slot, texts in schema.choices.items()}
    record, values = schema.to_record(vocabulary), np.arange(len(vocabulary.id_to_value))
    is_valid = np.tile(values >= OUT_OF_VOCABULARY, (MAX_SLOTS, 1))
    time_slots = np.flatnonzero(np.isin(schema.slots, schema.times))
    is_valid[time_slots] = (record.first_time <= values) & (values <= record.last_time)
    for slot_name, codes in choices.items():
        is_valid[schema.slots.index(slot_name)] = np.isin(values, codes)
    canonical_names = values.astype(VALUE_TYPE)
    for alias, name in (pair for domain in schema.domains for pair in domain.corrections.items()):
        canonical_names[vocabulary.add(alias)] = vocabulary.add(name)

    row_counts = np.array([len(table) for table in tables])
    record.first_row[: len(tables)] = np.cumsum(row_counts) - row_counts
    record.row_count[: len(tables)] = row_counts
    row_sets, allowed_rows, set_indices = _index_tables(record, tables, len(values), list_items)
    is_nonzero = row_sets != 0
    ends = (is_nonzero.shape[1] - is_nonzero[:, ::-1].argmax(axis=1)) * is_nonzero.any(axis=1)
    return Database(
        record,
        np.concatenate(tables),
        row_sets,
        allowed_rows,
        np.stack([is_nonzero.argmax(axis=1), ends], axis=1),
        set_indices,
        is_valid,
        canonical_names,
        ValueTables(np.zeros((0, 2)), *_concatenate_items(list_items, len(values))),
    )


def wrap_database(db: Database) -> Database:
    """Return `db` with its schema in an array, which is faster to pass to a per-turn kernel.

    The kernel itself rebuilds `db`, as a compiled function cannot return a tuple with a record.
    """
    return db._replace(schema=wrap_record(db.schema))


def replace_intervals(db: Database, intervals: np.ndarray) -> Database:
    """Return a database that has `intervals`, and shares the other arrays of `db`."""
    return db._replace(value_tables=db.value_tables._replace(intervals=intervals))


def mask_rows(db: Database, domain: int, row_mask: np.ndarray) -> np.ndarray:
    """Return `db.allowed_rows[:, domain]` without the rows for which `row_mask` is false."""
    row_sets = _pack_row_sets(row_mask[None], db.allowed_rows.shape[2])
    return np.asarray(db.allowed_rows[:, domain] & row_sets)


def _concatenate_items(list_items: ListItems, value_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `item_offsets` and `items`."""
    items_by_cell = {cell: items for cells in list_items.values() for cell, items in cells.items()}
    counts = np.zeros(value_count + 1, np.int64)
    counts[[cell + 1 for cell in items_by_cell]] = list(map(len, items_by_cell.values()))
    items = [item for cell in sorted(items_by_cell) for item in items_by_cell[cell]]
    return np.cumsum(counts), np.array(items, VALUE_TYPE)


def _index_tables(
    schema: Record, tables: list[np.ndarray], value_count: int, list_items: ListItems
) -> tuple[np.ndarray, ...]:
    """Return `row_sets`, `allowed_rows` and `set_indices`. Fill `schema.column` and `.scanned`."""
    word_count = -(-schema.row_count.max() // _WORD_BITS)
    row_sets = [np.zeros((1, word_count), np.int64)] * (_ALL_ROWS + MAX_DOMAINS)
    allowed_rows = np.zeros((2, MAX_DOMAINS, word_count), np.int64)
    columns: list[np.ndarray] = []
    for domain, table in enumerate(tables):
        all_rows = _pack_row_sets(np.ones((1, len(table)), bool), word_count)
        row_sets[_ALL_ROWS + domain] = allowed_rows[:, domain] = all_rows
        if count_bits(schema.searched[domain] & schema.time_bounds) == 2:
            is_same_day = table[None, :, schema.end] >= table[None, :, schema.start]
            allowed_rows[1, domain] = _pack_row_sets(is_same_day, word_count)
        for slot in list_bits(schema.searched[domain]):
            # ConvLab-2 ignores a time constraint that it cannot parse. A range has no index.
            defaults_to_all_rows = has_bit(schema.time_bounds | schema.ranges[domain], slot)
            column = np.full(value_count, (_ALL_ROWS + domain) * defaults_to_all_rows, np.int32)
            schema.column[domain, slot] = len(columns)
            columns.append(column)
            if has_bit(schema.ranges[domain], slot):
                schema.scanned[domain] |= to_bit(slot)
                continue
            values, set_indices, row_masks = (
                _index_list_column(table[:, slot], list_items[domain, slot])
                if (domain, slot) in list_items
                else _index_column(schema, slot, table[:, slot])
            )
            schema.scanned[domain] |= to_bit(slot) * (len(row_masks) < len(values))
            column[values] = sum(map(len, row_sets)) + set_indices
            row_sets.append(_pack_row_sets(row_masks, word_count))
    return np.concatenate(row_sets), allowed_rows, np.array(columns)


def _index_column(schema: Record, slot: int, cells: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the indexed values, their set indices, and the sets as a (set, row) mask."""
    if has_bit(schema.time_bounds, slot):
        times = np.arange(schema.first_time, schema.last_time + 1, dtype=VALUE_TYPE)
        compare = np.less_equal if slot == schema.start else np.greater_equal
        return times, np.arange(len(times)), compare(times[:, None], cells)
    values, inverse = np.unique(cells, return_inverse=True)
    set_indices = _assign_sets(len(values))
    return values, set_indices, np.arange(set_indices[-1] + 1)[:, None] == set_indices[inverse]


def _index_list_column(
    cells: np.ndarray, items_by_cell: Mapping[int, Sequence[int]]
) -> tuple[np.ndarray, ...]:
    """Like `_index_column`, but a row is in the set of each item of its cell."""
    distinct_cells, inverse = np.unique(cells, return_inverse=True)
    item_lists = [items_by_cell.get(cell, [cell]) for cell in distinct_cells.tolist()]
    values, value_indices = np.unique(np.concatenate(item_lists), return_inverse=True)
    cell_indices = np.repeat(range(len(item_lists)), list(map(len, item_lists)))
    set_indices = _assign_sets(len(values))
    cell_masks = np.zeros((set_indices[-1] + 1, len(distinct_cells)), bool)
    cell_masks[set_indices[value_indices], cell_indices] = True
    return values, set_indices, cell_masks[:, inverse]


def _assign_sets(value_count: int) -> np.ndarray:
    # Codes are assigned in row order, so the rows of names that share a set are adjacent.
    return np.arange(value_count) * min(value_count, _MAX_SETS_PER_COLUMN) // value_count


def _pack_row_sets(row_masks: np.ndarray, word_count: int) -> np.ndarray:
    padded = np.pad(row_masks, ((0, 0), (0, word_count * _WORD_BITS - row_masks.shape[1])))
    words = padded.reshape(-1, word_count, _WORD_BITS)
    return np.ascontiguousarray(np.packbits(words, axis=2, bitorder="little")).view("<i8")[:, :, 0]


@jit
def matches_constraint(
    schema: Record, value_tables: ValueTables, slot: int, constraint: int, value: int
) -> bool:
    """Return whether an entity's `value` satisfies `constraint`.

    A start time may be later, an end time may be earlier, a number must be in the constraint's
    interval, and a list must contain the constraint. Any other value must be equal.
    """
    intervals, item_offsets, items = value_tables
    if has_bit(schema.any_lists, slot) and value + 1 < len(item_offsets):
        for index in range(item_offsets[value], item_offsets[value + 1]):
            if items[index] == constraint:
                return True
    if value != constraint and has_bit(schema.any_ranges, slot):
        return bool(intervals[constraint, 0] <= intervals[value, 0] <= intervals[constraint, 1])
    if not has_bit(schema.time_bounds, slot):
        return value == constraint
    if not (is_time(schema, constraint) and is_time(schema, value)):
        return True
    return value >= constraint if slot == schema.start else value <= constraint


@jit
def is_time(schema: Record, value: int) -> bool:
    """Return whether `value` is the code of a time of day."""
    return bool(schema.first_time <= value <= schema.last_time)


@jit
def get_valid_slots(db: Database, values: np.ndarray, slots: int) -> int:
    """Return the subset of `slots` whose values are valid according to `db.is_valid`."""
    valid_slots = 0
    while slots:
        slot, slots = pop_lowest_bit(slots)
        valid_slots |= to_bit(slot) * db.is_valid[slot, _to_indexed_value(db, values[slot])]
    return valid_slots


@jit
def _to_indexed_value(db: Database, value: int) -> Any:
    return to_int64(value) if value < len(db.canonical_names) else to_int64(OUT_OF_VOCABULARY)


@jit
def get_cell(db: Database, domain: int, row: int, slot: int) -> Any:
    """Return the value of `slot` in `row` of the domain's table."""
    return to_int64(db.cells[db.schema.first_row[domain] + row, slot])


@jit
def get_first_item(db: Database, domain: int, row: int, slot: int) -> Any:
    """Like `get_cell`, but return only the first item of a list."""
    value, item_offsets = get_cell(db, domain, row, slot), db.value_tables.item_offsets
    is_list = (
        has_bit(db.schema.lists[domain], slot) and item_offsets[value] < item_offsets[value + 1]
    )
    return to_int64(db.value_tables.items[item_offsets[value]]) if is_list else value


@jit
def get_active_constraints(schema: Record, domain: int, values: np.ndarray) -> Any:
    """Return the slots that ConvLab-2 searches by: those with a value other than DONT_CARE."""
    slots, remaining_slots = 0, schema.searched[domain]
    while remaining_slots:
        slot, remaining_slots = pop_lowest_bit(remaining_slots)
        slots |= to_bit(slot) * (values[slot] > DONT_CARE)
    return slots


@jit
def get_offer_constraints(schema: Record, domain: int, values: np.ndarray) -> Any:
    """Return the active constraints. An end time also excludes rows that end after midnight."""
    slots = get_active_constraints(schema, domain, values)
    has_end_time = has_bit(slots, schema.end) and is_time(schema, values[schema.end])
    return slots | _SAME_DAY_FLAG * has_end_time


@jit
def _find_matches(db: Database, domain: int, values: np.ndarray, slots: int, word: int) -> Any:
    """Return the bitset of the matching rows in one word."""
    rows = db.allowed_rows[1 if slots & _SAME_DAY_FLAG else 0, domain, word]
    slots, scanned_slots = slots & ~_SAME_DAY_FLAG, to_int64(slots & db.schema.scanned[domain])
    while slots and rows:
        slot, slots = pop_lowest_bit(slots)
        rows &= db.row_sets[_get_set_index(db, domain, values, slot), word]
    if scanned_slots and rows:
        offset = db.schema.first_row[domain] + word * _WORD_BITS
        rows = _scan_rows(
            db.schema, db.value_tables, db.cells, values, scanned_slots, offset, to_int64(rows)
        )
    return to_int64(rows)


@subroutine
def _scan_rows(
    schema: Record,
    value_tables: ValueTables,
    cells: np.ndarray,
    values: np.ndarray,
    slots: int,
    offset: int,
    rows: int,
) -> Any:
    """Filter the bitset `rows` by comparing cells. Bit `i` stands for `cells[offset + i]`."""
    while slots:
        slot, slots = pop_lowest_bit(slots)
        constraint, remaining_rows = to_int64(values[slot]), rows
        while remaining_rows:
            row, remaining_rows = pop_lowest_bit(remaining_rows)
            if not matches_constraint(
                schema, value_tables, slot, constraint, to_int64(cells[offset + row, slot])
            ):
                rows &= ~to_bit(row)
    return rows


@jit
def _get_set_index(db: Database, domain: int, values: np.ndarray, slot: int) -> Any:
    return db.set_indices[db.schema.column[domain, slot], _to_indexed_value(db, values[slot])]


@jit
def _get_word_range(db: Database, domain: int, values: np.ndarray, slots: int) -> tuple[Any, Any]:
    """Return the range of words that can have a match. It is short, as tables are partly sorted."""
    start, end, slots = to_int64(0), db.word_ranges[_ALL_ROWS + domain, 1], slots & ~_SAME_DAY_FLAG
    while slots:
        slot, slots = pop_lowest_bit(slots)
        index = _get_set_index(db, domain, values, slot)
        start, end = max(start, db.word_ranges[index, 0]), min(end, db.word_ranges[index, 1])
    return start, end


@jit
def find_next_match(
    db: Database, domain: int, values: np.ndarray, slots: int, previous_row: int
) -> Any:
    """Return the first matching row after `previous_row`, or NO_ROW."""
    start, end = _get_word_range(db, domain, values, slots)
    for word in range(max(start, (previous_row + 1) // _WORD_BITS), end):
        shift = max(0, previous_row + 1 - word * _WORD_BITS)
        rows = _find_matches(db, domain, values, slots, word) >> shift
        if rows:
            return word * _WORD_BITS + shift + find_lowest_bit(rows)
    return NO_ROW


@jit
def find_first_match(db: Database, domain: int, values: np.ndarray, slots: int) -> Any:
    """Return the first matching row, or NO_ROW."""
    return find_next_match(db, domain, values, slots, to_int64(NO_ROW))


@jit
def find_latest_ending_match(
    db: Database, domain: int, values: np.ndarray, slots: int, limit: int
) -> Any:
    """Return the row with the latest end time among the first `limit` matches, or NO_ROW."""
    latest_row, latest_time = to_int64(NO_ROW), to_int64(ABSENT)
    start, end = _get_word_range(db, domain, values, slots)
    for word in range(start, end):
        rows = _find_matches(db, domain, values, slots, word)
        while rows and limit:
            index, rows = pop_lowest_bit(rows)
            row, limit = word * _WORD_BITS + index, limit - 1
            if get_cell(db, domain, row, db.schema.end) > latest_time:
                latest_row, latest_time = row, get_cell(db, domain, row, db.schema.end)
    return latest_row


@jit
def is_match(db: Database, domain: int, values: np.ndarray, slots: int, row: int) -> bool:
    """Return whether `row` matches. NO_ROW does not."""
    return row != NO_ROW and has_bit(
        _find_matches(db, domain, values, slots, row // _WORD_BITS), row % _WORD_BITS
    )


@jit
def count_matches(db: Database, domain: int, values: np.ndarray, slots: int) -> int:
    """Return the number of matching rows."""
    count, (start, end) = 0, _get_word_range(db, domain, values, slots)
    for word in range(start, end):
        count += count_bits(_find_matches(db, domain, values, slots, word))
    return count


@jit
def has_match(db: Database, domain: int, values: np.ndarray) -> bool:
    """Return whether ConvLab-2's database query finds a row for `values`."""
    slots = get_active_constraints(db.schema, domain, values)
    return bool(find_first_match(db, domain, values, slots) != NO_ROW)


@subroutine
def search_after(db: Database, domain: int, values: np.ndarray, slots: int, row: int) -> Any:
    """Call `find_next_match` without inlining it, for callers that few tasks reach."""
    return find_next_match(db, domain, values, slots, row)


@kernel
def write_matches(db: Database, domain: int, values: np.ndarray, matches: np.ndarray) -> None:
    """Write each goal's first matching rows for `values[goal]` to `matches[goal]`.

    `matches` has shape (goal, limit), and must be filled with NO_ROW.
    """
    for goal in range(len(values)):
        slots, row = get_offer_constraints(db.schema, domain, values[goal]), to_int64(NO_ROW)
        for index in range(matches.shape[1]):
            matches[goal, index] = row = find_next_match(db, domain, values[goal], slots, row)
            if row == NO_ROW:
                break


@kernel
def mark_unmatched(
    db: Database, constraints: np.ndarray, offers_only: bool, unmatched: np.ndarray
) -> None:
    """Set `unmatched[goal, domain]` if no row matches `constraints[goal, domain]`.

    With `offers_only`, a row that ends after midnight does not satisfy an end time.
    """
    for goal in range(len(constraints)):
        for domain in range(db.schema.domain_count):
            values = constraints[goal, domain]
            slots = get_offer_constraints(db.schema, domain, values) & ~(
                _SAME_DAY_FLAG * (not offers_only)
            )
            unmatched[goal, domain] = find_first_match(db, domain, values, slots) == NO_ROW
