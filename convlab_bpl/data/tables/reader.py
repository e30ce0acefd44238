"""Reads a user's table of entities from a CSV, JSON or .xlsx file."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress, islice
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeAlias

from pydantic import Field, StringConstraints

from convlab_bpl.core.settings import Settings
from convlab_bpl.data.documents import as_text, build_unique_dict
from convlab_bpl.data.tables.cells import (
    ListEvidence,
    NumericCell,
    UncomputedFormula,
    detect_list_column,
    drop_na,
    drop_trailing_periods,
    is_time_column,
)
from convlab_bpl.data.tables.spreadsheet import Workbook
from convlab_bpl.data.tables.summary_rows import Row, RowClassifier
from convlab_bpl.errors import InputError, make_unknown_name_error
from convlab_bpl.goals.text import is_missing, normalize_slot_name, normalize_text, normalize_time

MAX_BYTES = 2**27
MAX_ROWS = 1_000_000
_DELIMITERS = ",;\t|"
# The header may be below a title and notes.
_MAX_HEADER_ROW = 50
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_UNSUPPORTED_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers")

# A column name or a value in a task file.
Text = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1), Field(coerce_numbers_to_str=True)
]
# An entity's row number or JSON key, and its cells by column.
_Record: TypeAlias = tuple[int | str, dict[str, str]]


class TableSettings(Settings):
    """The task file keys that control how one table is read."""

    table: Path
    sheet: Text | None = None
    """The worksheet of an .xlsx table. Default: the only visible one that has the columns."""
    skip_rows: list[Text] = Field(default_factory=list)
    """Rows that are not entities, each identified by its first non-empty cell."""
    keep_rows: list[Text] = Field(default_factory=list)
    """Rows that are entities although they resemble a total or note, identified likewise."""
    single_valued: list[Text] = Field(default_factory=list)
    """Constraint columns whose cells are single values although they resemble lists."""


class Table(NamedTuple):
    """The entities of a table file."""

    rows: list[dict[str, str]]
    """Each entity's non-missing values, by column."""
    delimiter: str | None
    """The field delimiter, if the file is CSV."""
    row_numbers: list[int | str]
    """Each entity's row number in the file, or its key in a JSON object."""
    list_columns: dict[str, ListEvidence]
    """The `exact_columns` that appear to hold lists, except those in `single_valued`."""


def load_table(
    path: Path, settings: TableSettings, columns: Sequence[str], exact_columns: Sequence[str]
) -> Table:
    """Read `columns` from `path`. `exact_columns` are those that are searched by equality."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"the file is larger than {MAX_BYTES:,} bytes")
        records, delimiter = _read_records(content, path.suffix.lower(), settings, columns)
        numbers, rows = [], []
        for number, record in records:
            numbers.append(number)
            rows.append(
                {column: value for column, value in record.items() if not is_missing(value)}
            )
        for column in columns:
            drop_na(rows, column)
            if not any(column in row for row in rows):
                raise InputError(f"no row has a value in the column {column!r}")
        for column in exact_columns:
            drop_trailing_periods(rows, column)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}: row {line} is not UTF-8. Save it as CSV UTF-8") from None
    except (OSError, ValueError, RecursionError, csv.Error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    single_valued = set(map(normalize_slot_name, settings.single_valued))
    list_columns = {
        column: evidence
        for column in exact_columns
        if normalize_slot_name(column) not in single_valued
        if (evidence := detect_list_column(row[column] for row in rows if column in row))
    }
    return Table(list(filter(None, rows)), delimiter, list(compress(numbers, rows)), list_columns)


def make_list_error(path: Path, column: str, evidence: ListEvidence, section: str) -> InputError:
    """Return the error for an undeclared list column. `lists` belongs in the file's `section`."""
    return InputError(
        f"{path}: the constraint column {column!r} appears to hold lists, such as "
        f"{evidence.example[:60]!r}, and a search for one item would miss that row. Set "
        f'lists = {{ "{column}" = {json.dumps(evidence.separator)} }} in {section} of the task '
        f'file. If each cell is one value, set single_valued = ["{column}"] beside `table`'
    )


def normalize_times(rows: Sequence[dict[str, str]], columns: Iterable[str]) -> list[str]:
    """Rewrite each column of times as `HH:MM` in place, and return the names of those columns."""
    times = [c for c in columns if is_time_column([row[c] for row in rows if c in row])]
    for row in rows if times else ():
        row |= {column: normalize_time(row[column]) for column in times if column in row}
    return times


def _read_records(
    content: bytes, suffix: str, settings: TableSettings, columns: Sequence[str]
) -> tuple[Iterator[_Record], str | None]:
    """Return the entities' cells by column, and the delimiter of a CSV file."""
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise InputError(f"expected a CSV, JSON or .xlsx table, got {suffix}. Save it as .xlsx")
    if suffix in _WORKBOOK_SUFFIXES:
        grid = _select_sheet(Workbook(content), settings.sheet, columns)
        header_index = _find_header(grid[:_MAX_HEADER_ROW], columns)
        numbered_rows = islice(enumerate(grid, 1), header_index, None)
        return _read_grid(numbered_rows, settings, columns), None
    if settings.sheet:
        raise InputError(f"sheet={settings.sheet!r} requires an .xlsx table")
    text = content.decode("utf-8-sig")
    if suffix == ".json":
        if settings.skip_rows:
            raise InputError("skip_rows requires a CSV or .xlsx table. Delete the JSON objects")
        return _read_json(text, columns), None
    candidates = [
        next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True))
        for line in islice(io.StringIO(text, newline=""), _MAX_HEADER_ROW)
        for delimiter in _DELIMITERS
    ]
    header_index, delimiter_index = divmod(_find_header(candidates, columns), len(_DELIMITERS))
    delimiter = _DELIMITERS[delimiter_index]
    return _read_grid(_split_csv(text, delimiter, header_index), settings, columns), delimiter


def _count_columns(cells: Sequence[str], columns: Sequence[str]) -> int:
    return len(set(map(normalize_slot_name, columns)).intersection(map(normalize_slot_name, cells)))


def _find_header(candidates: Sequence[Sequence[str]], columns: Sequence[str]) -> int:
    """Return the index of the first candidate that names the most `columns`."""
    counts = [_count_columns(cells, columns) for cells in candidates]
    if not any(counts):
        raise InputError(f"none of the first {_MAX_HEADER_ROW} rows names {', '.join(columns)}")
    return counts.index(max(counts))


def _select_sheet(workbook: Workbook, sheet: str | None, columns: Sequence[str]) -> list[list[str]]:
    if sheet:
        names = {normalize_text(name): name for name in workbook.sheet_names}
        if normalize_text(sheet) not in names:
            raise make_unknown_name_error("sheet", sheet, workbook.sheet_names)
        return workbook.read_sheet(names[normalize_text(sheet)])
    grids = {name: workbook.read_sheet(name) for name in workbook.visible_sheet_names}
    counts = {
        name: max((_count_columns(cells, columns) for cells in grid[:_MAX_HEADER_ROW]), default=0)
        for name, grid in grids.items()
    }
    best_names = [name for name, count in counts.items() if count == max(counts.values())]
    if len(best_names) != 1:
        raise InputError(
            f"expected one visible sheet with the columns {', '.join(columns)}. "
            f"Set `sheet` in the task file to one of {workbook.sheet_names}"
        )
    return grids[best_names[0]]


def _split_csv(text: str, delimiter: str, header_index: int) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and stripped cells of the header and of each later row."""
    lines, number = islice(io.StringIO(text, newline=""), header_index, None), header_index
    try:
        header = next(csv.reader([next(lines)], delimiter=delimiter, skipinitialspace=True))
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        for number, cells in enumerate(chain([header], rows), header_index + 1):
            yield number, list(map(str.strip, cells))
    except csv.Error as error:
        raise InputError(f"row {number + 1}: {error}") from None


def _read_grid(
    numbered_rows: Iterator[tuple[int, list[str]]], settings: TableSettings, columns: Sequence[str]
) -> Iterator[_Record]:
    """Yield the entities of a CSV file or worksheet. `numbered_rows` starts at the header."""
    header_number, header = next(numbered_rows)
    keys, indices = [normalize_slot_name(name) for name in header], {}
    for column in columns:
        if normalize_slot_name(column) not in keys:
            raise make_unknown_name_error("column", column, filter(None, header))
        if keys.count(normalize_slot_name(column)) > 1:
            raise InputError(f"row {header_number} has two columns named {column!r}")
        indices[column] = keys.index(normalize_slot_name(column))
    width = max(count for count, key in enumerate(keys, 1) if key)
    # Concatenated tables repeat the header.
    data_rows = (Row(*row) for row in numbered_rows if any(row[1]) and row[1] != header)
    rows = list(islice(data_rows, MAX_ROWS + 1))
    _check_row_count(len(rows))
    for number, cells in rows:
        if any(cells[width:]):
            index = next(index for index in range(width, len(cells)) if cells[index])
            raise InputError(
                f"row {number}, column {index + 1}: {cells[index]!r} has no header. "
                "Name the column, or quote a CSV value that contains the delimiter"
            )
    classifier = RowClassifier(header, rows, set(indices.values()))
    for number, cells in classifier.select_entities(settings.skip_rows, settings.keep_rows):
        if len(cells) < width:
            raise InputError(
                f"row {number} ends after column {len(cells)}, and the header has {width}. "
                "Leave a cell empty where it has no value"
            )
        for column, index in indices.items():
            if isinstance(cells[index], UncomputedFormula):
                raise InputError(
                    f"row {number}, column {column!r}: the formula {cells[index]} has no stored "
                    "result. Open and save the workbook in a spreadsheet application"
                )
        yield number, {column: cells[index] for column, index in indices.items()}


def _parse_constant(name: str) -> float | None:
    """Return None for NaN, which Python and pandas write for a missing value."""
    return None if name == "NaN" else float(name)


def _read_json(text: str, columns: Sequence[str]) -> Iterator[_Record]:
    """Yield the entities of a list of objects, or of an object that maps ids to objects."""
    table: Any = json.loads(
        text, object_pairs_hook=build_unique_dict, parse_constant=_parse_constant
    )
    if not isinstance(table, list | dict):
        raise InputError(f"expected a JSON list of objects, got {type(table).__name__}")
    _check_row_count(len(table))
    names = {normalize_slot_name(column): column for column in columns}
    for number, row in table.items() if isinstance(table, dict) else enumerate(table, 1):
        if not isinstance(row, dict):
            raise InputError(f"row {number} should be a JSON object")
        yield (
            number,
            build_unique_dict(
                [
                    (column, _convert_json_value(value, f"row {number}, column {key!r}"))
                    for key, value in row.items()
                    if (column := names.get(normalize_slot_name(key))) and value is not None
                ]
            ),
        )


def _convert_json_value(value: Any, location: str) -> str:
    text = as_text(value, location).strip()
    return NumericCell(text) if isinstance(value, float) else text


def _check_row_count(row_count: int) -> None:
    if row_count > MAX_ROWS:
        raise InputError(f"the table has more than {MAX_ROWS:,} rows")
