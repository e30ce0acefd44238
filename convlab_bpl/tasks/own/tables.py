"""Reads the tables of a multi-domain task file, and checks their names, links and capacities."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from convlab_bpl.data.tables.cells import split_list
from convlab_bpl.data.tables.numbers import normalize_numbers, parse_number
from convlab_bpl.data.tables.reader import (
    MAX_ROWS,
    Table,
    load_table,
    make_list_error,
    normalize_times,
)
from convlab_bpl.errors import InputError
from convlab_bpl.goals.text import normalize_slot_name, normalize_text
from convlab_bpl.tasks.own.file import Rows, TaskFile
from convlab_bpl.tasks.own.links import NameIndex
from convlab_bpl.tasks.own.settings import MAX_CAPACITY, NAME, DomainSettings
from convlab_bpl.tasks.own.suggestions import format_suggestion


class TableContent(NamedTuple):
    """One domain's table."""

    rows: Rows
    """Each entity's values, by slot."""
    capacities: np.ndarray | None
    undeclared_lists: dict[str, str]
    """The separators of the columns that certainly hold lists, and are not in `lists`."""


def read_tables(file: TaskFile, paths: Mapping[str, Path]) -> dict[str, TableContent]:
    """Return the content of each domain's table."""
    contents: dict[str, TableContent] = {}
    parents = {parent for domain in file.domains.values() for parent in domain.links.values()}
    for name in file.link_order:
        domain, path, joined_columns = file.domains[name], paths[name], file.joined_columns[name]
        columns = [column for column in domain.columns if column not in joined_columns]
        table, capacities = _read_table(path, domain, columns)
        for column, evidence in table.list_columns.items():
            if not evidence.is_certain or column in domain.links:
                raise make_list_error(path, column, evidence, f"[domains.{name}]")
        if name in parents or domain.capacity is not None:
            _check_unique_names(path, table, "links" if name in parents else "capacity")
        for column, parent in domain.links.items():
            if column in joined_columns:
                link_column = joined_columns[column]
                _join_column(
                    table.rows, link_column, contents[domain.links[link_column]].rows, column
                )
            else:
                names = [row[NAME] for row in contents[parent].rows]
                _resolve_names(path, table, column, domain.lists.get(column), names, paths[parent])
        separators = {column: evidence.separator for column, evidence in table.list_columns.items()}
        contents[name] = TableContent(table.rows, capacities, separators)
        if sum(len(content.rows) for content in contents.values()) > MAX_ROWS:
            raise InputError(f"{file.path}: the tables have more than {MAX_ROWS:,} rows in total")
    return contents


def _read_table(
    path: Path, domain: DomainSettings, columns: list[str]
) -> tuple[Table, np.ndarray | None]:
    """Return the table, with the name column under the key NAME, and its rows' capacities."""
    exact_columns = [
        column
        for column in domain.constraints
        if column in columns and column not in (*domain.ranges, *domain.lists)
    ]
    headers = {normalize_slot_name(column): column for column in (domain.name, *columns)}
    capacity = domain.capacity
    if isinstance(capacity, str):
        capacity = headers.setdefault(normalize_slot_name(capacity), capacity)
    table = load_table(path, domain, list(headers.values()), exact_columns)
    capacities = None if capacity is None else _read_capacities(path, table, capacity)
    for row in table.rows:
        if domain.name not in row:
            raise InputError(f"{path}: the row with {', '.join(row.values())} has no {domain.name}")
        row[NAME] = row.pop(domain.name)
    normalize_times(table.rows, [c for c in columns if c not in (*domain.links, *domain.lists)])
    for column in domain.ranges:
        try:
            normalize_numbers(table, column, domain.decimal)
        except InputError as error:
            raise InputError(f"{path}: the column {column!r} is a range, but {error}") from None
    for column, separator in domain.lists.items():
        for row in table.rows:
            if column in row and not split_list(row[column], separator):
                del row[column]
    return table, capacities


def _read_capacities(path: Path, table: Table, capacity: int | str) -> np.ndarray:
    if isinstance(capacity, int):
        return np.full(len(table.rows), capacity)
    column = capacity
    parse = cache(parse_number)
    capacities = np.array([parse(row.get(column, "")) for row in table.rows], float)
    is_valid = (capacities >= 0) & (capacities <= MAX_CAPACITY) & (capacities % 1 == 0)
    # `parse_number` also reads times.
    is_valid &= [":" not in row.get(column, "") for row in table.rows]
    for index in np.flatnonzero(~is_valid):
        raise InputError(
            f"{path}: row {table.row_numbers[index]}, column {column!r}: a capacity must be an "
            f"integer in [0, {MAX_CAPACITY}], got {table.rows[index].get(column, '')!r}"
        )
    return capacities.astype(np.int64)


def _check_unique_names(path: Path, table: Table, key: str) -> None:
    row_numbers: dict[str, int | str] = {}
    for number, row in zip(table.row_numbers, table.rows, strict=True):
        if (first_number := row_numbers.setdefault(normalize_text(row[NAME]), number)) != number:
            raise InputError(
                f"{path}: rows {first_number} and {number} are both named {row[NAME]!r}, and "
                f"`{key}` requires unique names"
            )


def _resolve_names(
    path: Path,
    table: Table,
    column: str,
    separator: str | None,
    names: list[str],
    parent_path: Path,
) -> None:
    """Replace each name in a link column by its spelling among the parent's `names`."""
    find_name = cache(NameIndex(names).find_name)
    for number, row in zip(table.row_numbers, table.rows, strict=True):
        if column not in row:
            continue
        items = split_list(row[column], separator) if separator else [row[column]]
        for item in (item for item in items if find_name(item) is None):
            raise InputError(
                f"{path}: row {number}, column {column!r}: {item!r} is not a name in "
                f"{parent_path.name}.{format_suggestion(item, names)}"
            )
        row[column] = (separator or "").join(str(find_name(item)) for item in items)


def _join_column(rows: Rows, link_column: str, parent_rows: Rows, column: str) -> None:
    """Copy `column` to `rows` from the parent rows that their `link_column` names."""
    values = {row[NAME]: row[column] for row in parent_rows if column in row}
    for row in rows:
        if row.get(link_column) in values:
            row[column] = values[row[link_column]]
