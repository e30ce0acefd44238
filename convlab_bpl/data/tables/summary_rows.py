"""Separates the entities of a CSV file or worksheet from its totals, headings and notes."""

import logging
import re
import statistics
from collections.abc import Collection, Sequence
from decimal import Decimal
from functools import cache, cached_property
from typing import NamedTuple

from price_parser.parser import parse_number

from convlab_bpl.data.tables.cells import NumericCell
from convlab_bpl.errors import InputError
from convlab_bpl.goals.text import is_missing, normalize_text

log = logging.getLogger(__name__)

_MAX_LOGGED_ROWS = 10
_MIN_SENTENCE_WORDS = 6
_AVERAGE_WORD = r"average|avg|mean|median|durchschnitt|mittelwert|moyenne"
_TOTAL_WORD = (
    rf"{_AVERAGE_WORD}|total g[eé]n[eé]ral|(?:grand |sub-? ?|sous-)?totals?|sum|count|somme"
    r"|(?:ins)?gesamt|(?:gesamt|zwischen)?(?:summe|ergebnis)|totale|totaal|totalt|summa|suma"
    r"|razem|celkem|toplam|итого|всего|合計|合计|总计|小計|小计|합계"
)
_TOTAL_PREFIX = re.compile(rf"(?:{_TOTAL_WORD})\b[ :.]*(.*)")
_TOTAL_SUFFIX = re.compile(rf"(.*) (?:{_TOTAL_WORD}):?")
_NOTE_LABEL = re.compile(r"(foot)?notes?|sources?|as of|(last )?updated")
_NOTE_TEXT = re.compile(
    rf"[*#(©†]|.*\w{{4}}\.$|[^:]*: .*\d|({_NOTE_LABEL.pattern})(:|$)|as of |end of |page \d"
    r"|((last )?updated|exported|generated|printed|created) (\d|(on|by|from|at|in) )"
)
_NUMBER = re.compile(r"(\W*+(?:[^\W\d]{1,3}\W*+)?)(\d[\d.,' ]{0,40}+)[^\d:]*+")


class Row(NamedTuple):
    """A non-empty row below the header. Cells are stripped, and `number` counts from 1."""

    number: int
    cells: list[str]

    @property
    def label(self) -> str:
        """The first non-empty cell."""
        return next(filter(None, self.cells))


class RowClassifier:
    """Skips a row only on evidence, and raises InputError for one that may be an entity."""

    def __init__(self, header: Sequence[str], rows: Sequence[Row], used: Collection[int]) -> None:
        """`used` has the indices of the columns that the task reads."""
        self._header, self._rows, self._used_columns = header, rows, used
        self._column_count = sum(map(bool, header))

    def select_entities(self, skip_rows: Collection[str], keep_rows: Collection[str]) -> list[Row]:
        """Return the entity rows. `skip_rows` and `keep_rows` decide rows by their labels."""
        skipped_labels = set(map(normalize_text, skip_rows))
        kept_labels = set(map(normalize_text, keep_rows))
        entities: list[Row] = []
        candidates: list[tuple[Row, slice]] = []
        group_start, group = 0, slice(0)
        for row in self._rows:
            label = normalize_text(row.label)
            if label in skipped_labels or (label not in kept_labels and self._is_candidate(row)):
                if group_start < len(entities):
                    group, group_start = slice(group_start, len(entities)), len(entities)
                if label not in skipped_labels:
                    candidates.append((row, group))
            else:
                entities.append(row)
        table_statistics = _Statistics(entities)
        for row, group in candidates:
            if not self._is_summary(row, _Statistics(entities[group]), table_statistics):
                raise _make_ambiguity_error(row)
        is_last_kept = entities and normalize_text(entities[-1].label) in kept_labels
        if not is_last_kept and self._has_trailing_sum(entities):
            raise _make_ambiguity_error(entities[-1])
        for row, _ in candidates[:_MAX_LOGGED_ROWS]:
            log.warning(
                "Row %d is a note or total, and is skipped: %s", row.number, _format_row(row)
            )
        if len(candidates) > _MAX_LOGGED_ROWS:
            log.warning("%d more rows are skipped.", len(candidates) - _MAX_LOGGED_ROWS)
        return entities

    def _is_candidate(self, row: Row) -> bool:
        """Return whether `row` has the form of a note or total."""
        label, filled_count = normalize_text(row.label), len(row.cells) - row.cells.count("")
        if filled_count == 1:
            return self._column_count > 1
        prefix = _TOTAL_PREFIX.fullmatch(label)
        if total := prefix or _TOTAL_SUFFIX.fullmatch(label):
            values = _get_values(row)
            has_gaps = 1 + len(values) < self._column_count
            if values and all(v.startswith("=") or _NUMBER.fullmatch(v) for v in values.values()):
                return bool(prefix and has_gaps) or self._is_known_qualifier(total[1])
        is_note_label = label.endswith(":") or bool(_NOTE_LABEL.fullmatch(label))
        return is_note_label and filled_count < self._column_count

    def _is_summary(self, row: Row, group: "_Statistics", table: "_Statistics") -> bool:
        """Return whether a candidate is certainly no entity. `group` has the rows just above it."""
        label, values = normalize_text(row.label), _get_values(row)
        total = _TOTAL_PREFIX.fullmatch(label) or _TOTAL_SUFFIX.fullmatch(label)
        if label.endswith(":") or any(value.startswith("=") for value in values.values()):
            return True
        if not values:
            return bool(
                len(row.cells) < self._column_count
                or row.cells.index(row.label) not in self._used_columns
                or len(label.split()) >= _MIN_SENTENCE_WORDS
                or _NOTE_TEXT.match(label)
                or (total and self._is_known_qualifier(total[1]))
                or label in self._known_values  # a section heading
            )
        if total:
            is_average = bool(re.search(rf"\b({_AVERAGE_WORD})\b", label))
            # `Total Fitness` may follow one gym of the kind `fitness` that has the same price.
            min_row_count = 2 if total.re is _TOTAL_PREFIX and total[1] else 1
            return self._is_known_qualifier(total[1]) and any(
                rows.has_average(index, value) if is_average else rows.has_total(index, value)
                for rows in (group, table)
                for index, value in values.items()
                if rows.row_count >= min_row_count
            )
        return len(values) == 1 and not self._known_values.intersection(
            map(normalize_text, values.values())
        )

    def _has_trailing_sum(self, rows: Sequence[Row]) -> bool:
        """Return whether the last row may be a total whose label is in another language."""
        if len(rows) < 3:
            return False
        last_row, others = rows[-1], _Statistics(rows[:-1])
        values = _get_values(last_row)
        numbers = {index: value for index, value in values.items() if _NUMBER.fullmatch(value)}
        has_gaps = 1 + len(values) < self._column_count
        is_total_word = re.fullmatch(_TOTAL_WORD, normalize_text(last_row.label))
        if not (numbers and (is_total_word or (has_gaps and numbers == values))):
            return False
        return all(others.has_sum(index, value) for index, value in numbers.items())

    def _is_known_qualifier(self, qualifier: str) -> bool:
        """Return whether the rest of a total's label is empty, a column name or a cell value."""
        names = {normalize_text(name).removesuffix("s") for name in self._header}
        qualifier = qualifier.strip("():")
        return (
            not qualifier or qualifier.removesuffix("s") in names or qualifier in self._known_values
        )

    @cached_property
    def _known_values(self) -> set[str]:
        """The normalized cells of all rows that have more than a label and one other cell."""
        min_count = min(3, self._column_count)
        rows = (
            row.cells for row in self._rows if len(row.cells) - row.cells.count("") >= min_count
        )
        return set(map(normalize_text, {cell for cells in rows for cell in cells}))


class _Statistics:
    """Column aggregates of some rows, computed on demand."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows, self.row_count = rows, len(rows)
        self._get_aggregates = cache(self._compute_aggregates)

    def has_sum(self, column: int, cell: str) -> bool:
        """Return whether `cell` is the non-zero sum of `column`."""
        amount = _parse_amount(cell)
        return bool(amount) and [amount] == self._get_aggregates(column)[:1]

    def has_total(self, column: int, cell: str) -> bool:
        """Return whether `cell` is the row count, or the rounded sum of `column`."""
        return _is_rounded(cell, [Decimal(self.row_count), *self._get_aggregates(column)[:1]])

    def has_average(self, column: int, cell: str) -> bool:
        """Return whether `cell` is the rounded mean or median of `column`."""
        return _is_rounded(cell, self._get_aggregates(column)[1:])

    def _compute_aggregates(self, column: int) -> list[Decimal]:
        """Return the sum, mean and median, or nothing if the column has no numbers."""
        cells = (row.cells[column] for row in self._rows if column < len(row.cells))
        amounts = [amount for amount in map(_parse_amount, cells) if amount is not None]
        total, count = sum(amounts, Decimal()), len(amounts)
        return [total, total / count, statistics.median(amounts)] if amounts else []


def _is_rounded(cell: str, exact_amounts: Sequence[Decimal]) -> bool:
    """Return whether `cell` is one of `exact_amounts`, to the precision of its last digit."""
    if (amount := _parse_amount(cell)) is None:
        return False
    tolerance = Decimal("0.5").scaleb(int(amount.as_tuple().exponent))
    return any(abs(amount - exact_amount) <= tolerance for exact_amount in exact_amounts)


def _parse_amount(cell: str) -> Decimal | None:
    """Guess the number in `cell`. A wrong guess can only leave a total unconfirmed."""
    if not (match := _NUMBER.fullmatch(cell)):
        return None
    digits = match[2].replace("'", "").rstrip("., ")
    amount = parse_number(digits, "." if isinstance(cell, NumericCell) else None)
    return -amount if amount and "-" in match[1] else amount


def _get_values(row: Row) -> dict[int, str]:
    """Return the non-missing cells after the label, by column index."""
    start = row.cells.index(row.label) + 1
    cells = enumerate(row.cells[start:], start)
    return {index: cell for index, cell in cells if not is_missing(cell)}


def _format_row(row: Row) -> str:
    return repr(" ".join(filter(None, row.cells))[:60])


def _make_ambiguity_error(row: Row) -> InputError:
    labels = '["{}"]'.format(" ".join(row.label.split()).replace("\\", r"\\").replace('"', r"\""))
    return InputError(
        f"row {row.number} ({_format_row(row)}) may be an entity, or a total or note. "
        f"Beside `table` in the task file, set keep_rows = {labels} if it is an entity, "
        f"or else skip_rows = {labels}"
    )
