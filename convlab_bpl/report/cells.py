"""Formats means, counts, p-values and names, and marks and describes each column's best cell."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import TypeAlias

from convlab_bpl.report.formats import MISSING_CELL, Cell
from convlab_bpl.report.statistics import compute_ci_half_width

# The minimum and the maximum possible value of a metric.
Bounds: TypeAlias = tuple[float, float]
Rows: TypeAlias = Sequence[Sequence[Cell]]

UNIT_INTERVAL, CORRELATION_BOUNDS = (0, 1), (-1, 1)
NON_NEGATIVE, UNBOUNDED = (0, math.inf), (-math.inf, math.inf)
_MAX_LISTED_NAMES = 5


def make_mean_cell(
    values: Sequence[float | None], digits: int, bounds: Bounds = UNIT_INTERVAL
) -> Cell:
    """Format the mean of the non-None `values`, with a t interval if there are two or more.

    An interval that exceeds `bounds` is clipped, and is formatted as its two endpoints.
    """
    sample = [value for value in values if value is not None]
    if not sample:
        return MISSING_CELL
    mean, half_width, spec = fmean(sample), compute_ci_half_width(sample), f",.{digits}f"
    if half_width is None:
        return Cell(f"{mean:{spec}}", mean)
    low, high = max(mean - half_width, bounds[0]), min(mean + half_width, bounds[1])
    rounded_low, rounded_high = (
        round(round(mean, digits) + sign * round(half_width, digits), digits) for sign in (-1, 1)
    )
    is_in_bounds = bounds[0] <= rounded_low and rounded_high <= bounds[1]
    interval = f"± {half_width:{spec}}" if is_in_bounds else f"({low:{spec}} to {high:{spec}})"
    return Cell(f"{mean:{spec}} {interval}", mean, low, high, half_width)


def make_count_cell(count: float, infinite_text: str = "") -> Cell:
    """Format `count` as an integer. An infinite count gives `infinite_text` and no value."""
    return Cell(f"{count:,.0f}", count) if math.isfinite(count) else Cell(infinite_text)


def make_p_value_cell(p: float | None) -> Cell:
    """Format a p-value with three decimals."""
    return MISSING_CELL if p is None else Cell("< 0.001" if p < 0.001 else f"{p:.3f}", p)


def mark_best(rows: Rows, max_columns: Sequence[int] = (), min_columns: Sequence[int] = ()) -> Rows:
    """Set `best` on the optimum of each column and on its ties after rounding, unless all tie."""
    marked_rows = [list(row) for row in rows]
    for column in (*max_columns, *min_columns):
        if candidates := [row for row in marked_rows if row[column].value is not None]:
            select = max if column in max_columns else min
            best_cell = select((row[column] for row in candidates), key=lambda c: c.value or 0)
            tied_rows = [r for r in candidates if r[column].value_text == best_cell.value_text]
            for row in tied_rows if len(tied_rows) < len(marked_rows) else ():
                row[column] = row[column]._replace(best=True)
    return marked_rows


def join_names(names: Sequence[str]) -> str:
    """Format `names` as `a, b and c`."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def format_count(count: int, noun: str) -> str:
    """Format `count` with a pluralized `noun`: `1 pair`, `2 pairs`."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def describe_best(rows: Rows, column: int, criterion: str) -> str:
    """Name the rows marked as best in `column`. An example `criterion` is `Highest success`."""
    if best_rows := [row for row in rows if row[column].best]:
        names = [row[0].text for row in best_rows]
        is_short = len(names) <= _MAX_LISTED_NAMES
        subject = join_names(names) if is_short else format_count(len(names), "method")
        return f"{criterion}: {subject}, with {best_rows[0][column].value_text}. "
    return ""
