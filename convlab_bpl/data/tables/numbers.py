"""Parses numbers with currencies and units, and normalizes a column's decimal separator."""

import math
import re
import reprlib
import unicodedata
from collections.abc import Collection
from functools import lru_cache

from price_parser import Price

from convlab_bpl.data.tables.cells import NumericCell
from convlab_bpl.data.tables.reader import Table
from convlab_bpl.errors import InputError
from convlab_bpl.goals.text import is_clock_time, normalize_text, normalize_time

# Longer text is never matched against the patterns below, which bounds their backtracking.
MAX_NUMERIC_LENGTH = 100

_GROUPED_DIGITS = r"(?:[1-9]\d{0,2}(?:[, '\u2019]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d+)?"
# price-parser only recognizes the currency: its amounts drop signs and guess the separators.
_AMOUNT = re.compile(
    r"(?P<sign>[-\u2212+]?) ?(?:(?P<currency>[^\d.,+\u2212-]+?)(?:(?<=[^\W\d])\.)? ?)??"
    r"(?P<inner_sign>(?<![-\u2212+])[-\u2212]?|)"
    rf"(?:(?P<grouped>{_GROUPED_DIGITS})|(?P<plain>(?:\d*[.,])?\d+(?:e[-+]?\d\d?)?)) ?"
    # `1/2`, `5x3` and `35€99` are two numbers, but `50 m2` and the rating `4/5` are one.
    r"(?P<unit>m[23]|/(?:5|10|20|100)|(?:[^\d\s.,:+\u2013-](?!\d)[^\s,]*)?)"
)
_FRACTION = re.compile(r"(?<![\d.,])(?:(\d+) ?)?([¼-¾⅐-⅞])")
# NFKC would join these to the digits: `10²` would become `102`.
_NON_DECIMAL_DIGIT = re.compile(r"(?<![^\W\d])[²³¹⁰⁴-⁹₀-₉¼-¾⅐-⅞①-⑳]")
# For each decimal separator, the digit patterns that the other one cannot produce.
_DECIMAL_EVIDENCE = {
    decimal: re.compile(
        rf"[{decimal}](\d\d?|\d{{4,}})(?![\d{decimal}])|((?<!\d)0|\d{{4}})[{decimal}]\d"
        rf"|\d[{group}' \u2019\xa0\u202f]\d{{3}}[{decimal}]\d|\d[{group}]\d{{2,3}}[{group}]\d{{3}}"
    )
    for decimal, group in (".,", ",.")
}


def parse_number(text: str) -> float:
    """Parse a number (`1,200`, `US$12.50`, `1½`, `33 euros`) or a time in minutes, else NaN."""
    text = normalize_numeric_text(text)
    if re.search(r":|[ap]\.? ?m\.?$", text) and is_clock_time(time := normalize_time(text)):
        return 60 * int(time[:2]) + int(time[3:])
    if not (match := _match_amount(text)):
        return math.nan
    grouped, plain = match["grouped"], match["plain"]
    value = float(re.sub(r"[^\d.]", "", grouped) if grouped else plain.replace(",", "."))
    return -value if match["sign"] in ("-", "\u2212") or match["inner_sign"] else value


def get_unit(text: str) -> str:
    """Return a number's unit in the singular, or else its currency. A time has `o'clock`."""
    match = _match_amount(normalize_numeric_text(text))
    return (match["unit"] or match["currency"] or "").removesuffix("s") if match else "o'clock"


def _get_unit_labels(text: str) -> frozenset[str]:
    """Return the currency and the unit of a number: `$5 pp` has `$` and `pp`."""
    match = _match_amount(normalize_numeric_text(text))
    currency = (match and match["currency"]) or ""
    return frozenset({get_unit(text).rstrip("."), currency.removesuffix("s")} - {""})


def normalize_numeric_text(text: str) -> str:
    """Normalize `text`, with fractions as decimals. Return "" if it cannot be a number or range."""
    if len(text) > MAX_NUMERIC_LENGTH:
        return ""
    text = _FRACTION.sub(lambda m: str(int(m[1] or 0) + unicodedata.numeric(m[2])), text)
    return "" if _NON_DECIMAL_DIGIT.search(text) else normalize_text(text)


def _match_amount(text: str) -> re.Match[str] | None:
    match = _AMOUNT.fullmatch(text)
    return match if match and (not match["currency"] or _is_currency(match["currency"])) else None


@lru_cache(maxsize=1_024)
def _is_currency(text: str) -> bool:
    """Return whether all of the lower-case `text` is a currency symbol or code, such as `us$`."""
    text = text.replace(" ", "")
    return any(
        Price.fromstring(variant).currency in (variant, variant.removesuffix("$"))
        for variant in (text, text.upper(), text.title())
    )


def normalize_numbers(table: Table, column: str, decimal: str | None) -> None:
    """Rewrite `column` with decimal points. Raise InputError unless its cells are comparable.

    `decimal` is the separator that the task file declares, or None to infer it from the cells.
    """
    rows = [row for row in table.rows if column in row]
    text_rows = [row for row in rows if not isinstance(row[column], NumericCell)]
    if _infer_decimal(dict.fromkeys(r[column] for r in text_rows), decimal, table.delimiter) == ",":
        for row in text_rows:
            row[column] = re.sub(r"(?<=\d)\.(?=\d)", "", row[column]).replace(",", ".")
    cells = dict.fromkeys(row[column] for row in rows)
    for cell in cells:
        if math.isnan(parse_number(cell)):
            raise InputError(f"{reprlib.repr(str(cell))} is not one number or time")
    _check_units(cells)


def _infer_decimal(cells: Collection[str], declared: str | None, delimiter: str | None) -> str:
    point_cell, comma_cell = (next(filter(_DECIMAL_EVIDENCE[d].search, cells), "") for d in ".,")
    if point_cell and comma_cell:
        raise InputError(f"it has decimal commas, and a decimal point in {point_cell!r}")
    if cell := point_cell or comma_cell:
        inferred = "." if point_cell else ","
        if declared not in (None, inferred):
            raise InputError(f"decimal={declared!r} does not match {cell!r}")
        return inferred
    if declared:
        return declared
    # `1,200` is 1200, except in the semicolon-delimited files of decimal-comma locales.
    pattern = r"\d\.\d|^(?![$£]).*\d,\d" if delimiter == ";" else r"\d\.\d"
    for cell in (cell for cell in cells if re.search(pattern, cell)):
        raise InputError(
            f"the separator in {cell!r} may mark thousands or decimals. Beside `table` in the "
            'task file, set the decimal separator: decimal = "." or decimal = ","'
        )
    return "."


def _check_units(cells: Collection[str]) -> None:
    """Require the same currency and unit in all cells. A symbol such as `$` may be omitted."""
    cell_by_labels = {_get_unit_labels(cell): cell for cell in cells}
    expected = max(cell_by_labels, key=len)
    for labels, cell in cell_by_labels.items():
        omits_word = any(label[-1].isalnum() and label[0] != "°" for label in expected - labels)
        if omits_word or labels - expected:
            raise InputError(f"{cell_by_labels[expected]!r} and {cell!r} are not in one unit")
