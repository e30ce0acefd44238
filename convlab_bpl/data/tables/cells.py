"""Column-level interpretation of table cells: missing values, times, lists and letter case."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from convlab_bpl.goals import Vocabulary
from convlab_bpl.goals.text import is_clock_time, is_missing, normalize_text, normalize_time

_TWO_CAPITALS = re.compile(r"[A-Z]{2}")
# Without one of these, `7.30` and `730` may be prices.
_TIME_MARK = re.compile(r"[:hm]", re.IGNORECASE)
# A comma or slash between two digits is part of a number or date.
_LIST_SEPARATOR = re.compile(r"[;|\n]|(?<!\d)[,/]|[,/](?!\d)")
_ADDRESS = re.compile(r"(?=.*[,/\n])(?=.*\b\d+[a-z]?\b)(?=.*[^\W\d]{2})", re.DOTALL | re.I)


class NumericCell(str):
    """A JSON or spreadsheet number as text. Its decimal separator is always a point."""


class UncomputedFormula(str):
    """A spreadsheet formula whose result is not stored in the file."""


class ListEvidence(NamedTuple):
    """A cell that appears to be a list, and whether the column allows no other reading."""

    example: str
    separator: str
    is_certain: bool


def drop_na(rows: Sequence[dict[str, str]], column: str) -> None:
    """Delete R's missing value `NA`, except among codes such as `EU`, where it is North America."""
    values = {row[column] for row in rows if column in row}
    if "NA" in values and not any(map(_TWO_CAPITALS.fullmatch, values - {"NA"})):
        for row in rows:
            if row.get(column) == "NA":
                del row[column]


def drop_trailing_periods(rows: Sequence[dict[str, str]], column: str) -> None:
    """Replace a value such as `north.` by `north` if the column has both."""
    values = {row[column] for row in rows if column in row}
    if dotted_values := {value for value in values if value.endswith(".")}:
        folded_values = set(map(normalize_text, values))
        for row in rows:
            if (
                row.get(column) in dotted_values
                and normalize_text(row[column][:-1]) in folded_values
            ):
                row[column] = row[column][:-1]


def is_time_column(values: Sequence[str]) -> bool:
    """Return whether at least half of `values` are times of day, and one of those unambiguously."""
    times = {value for value in set(values) if is_clock_time(normalize_time(value))}
    is_majority = 2 * sum(value in times for value in values) >= len(values)
    return is_majority and any(map(_TIME_MARK.search, times))


def detect_list_column(values: Iterable[str]) -> ListEvidence | None:
    """Return the evidence that a column's `values` are lists, or None.

    A separator alone is no evidence: `Salem, Oregon` is one value. The evidence is an item that
    is also a cell's value, or items that occur both first and later.
    """
    distinct_values = dict.fromkeys(values)
    items_by_value = {
        value: items
        for value in distinct_values
        if _LIST_SEPARATOR.search(value) and not _ADDRESS.match(value)
        if len(items := _split_items(value)) > 1
    }
    if not items_by_value:
        return None
    cell_values = set(map(normalize_text, distinct_values))
    supersets = [value for value, items in items_by_value.items() if cell_values & set(items)]
    later_items = {item for items in items_by_value.values() for item in items[1:]}
    reordered_items = later_items.intersection(items[0] for items in items_by_value.values())
    reordered = [value for value, items in items_by_value.items() if reordered_items & set(items)]
    # A minority is coincidence, as in `Washington, DC` and `Seattle, Washington`.
    if 2 * len(reordered) <= len(items_by_value):
        reordered = []
    if not (supersets or reordered):
        return None
    example = (supersets or reordered)[0]
    separator, *others = dict.fromkeys(
        _LIST_SEPARATOR.findall(" ".join([example, *items_by_value]))
    )
    # A comma or slash also occurs in single values, so it needs both kinds of evidence.
    is_certain = not others and (separator not in ",/" or bool(supersets and reordered))
    return ListEvidence(example, separator, is_certain)


def split_list(cell: str, separator: str) -> list[str]:
    """Return the stripped items of a list cell, without the missing ones."""
    return [item.strip() for item in cell.split(separator) if not is_missing(item)]


def _split_items(value: str) -> list[str]:
    return list(dict.fromkeys(filter(None, map(normalize_text, _LIST_SEPARATOR.split(value)))))


def restore_case(
    codes: np.ndarray, values: Iterable[str], vocabulary: Vocabulary, last_reserved_code: int
) -> None:
    """Recode a column in place, so that each of its `codes` decodes to exactly its cell's value.

    `vocabulary` ignores letter case, which is significant in a URL or a password. It cannot look
    the new codes up, so the column must not be a constraint.
    """
    new_codes: dict[str, int] = {}
    for index, (code, value) in enumerate(zip(codes.tolist(), values, strict=True)):
        if value and code > last_reserved_code and vocabulary.id_to_value[code] != value:
            if value not in new_codes:
                new_codes[value] = len(vocabulary.id_to_value)
                vocabulary.id_to_value.append(value)
            codes[index] = new_codes[value]
