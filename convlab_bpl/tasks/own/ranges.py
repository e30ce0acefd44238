"""Parses range constraints, such as `<30`, `>=4` and `20-30`, to intervals."""

import math
import re
from collections.abc import Iterable

import numpy as np

from convlab_bpl.data.tables.numbers import MAX_NUMERIC_LENGTH, normalize_numeric_text, parse_number
from convlab_bpl.errors import InputError
from convlab_bpl.goals import Vocabulary

NO_INTERVAL = (math.nan, math.nan)
_BOUND = re.compile(r"([<>]=?) ?(.+)")
_SPAN = re.compile(r"(.*?\d[^\d-]*?) ?(?:[-\u2013]| to ) ?(.+)")
# The maximum number of values that a goal file may add to the vocabulary.
_MAX_ADDED_VALUES = 1_000_000


def parse_interval(text: str) -> tuple[float, float]:
    """Return the inclusive bounds of a range constraint, or NO_INTERVAL for other text."""
    text = normalize_numeric_text(text).replace("≤", "<=").replace("≥", ">=")
    if bound := _BOUND.fullmatch(f">={text[:-1]}" if text.endswith("+") else text):
        limit, infinity = parse_number(bound[2]), -math.inf if bound[1][0] == "<" else math.inf
        bounds = limit if "=" in bound[1] else math.nextafter(limit, infinity), infinity
    elif math.isnan(parse_number(text)) and (span := _SPAN.fullmatch(text)):
        bounds = parse_number(span[1]), parse_number(span[2])
    else:
        bounds = (parse_number(text),) * 2
    return NO_INTERVAL if any(map(math.isnan, bounds)) else (min(bounds), max(bounds))


def check_range_length(slot: str, value: str) -> None:
    """Raise InputError if `value` is too long to be a range constraint."""
    if len(value) > MAX_NUMERIC_LENGTH:
        raise InputError(
            f"the range {slot!r} takes at most {MAX_NUMERIC_LENGTH} characters, got {len(value):,}"
        )


class RangeVocabulary(Vocabulary):
    """A vocabulary that writes the interval of each added value to an array the database reads."""

    intervals: np.ndarray | None = None

    def track_intervals(self, codes: Iterable[int]) -> np.ndarray:
        """Return the intervals of `codes` and of all values added later, shape (code, 2)."""
        value_count = len(self.id_to_value)
        self._max_code = value_count + _MAX_ADDED_VALUES
        # The pages of np.zeros take no memory until they are written.
        self.intervals = np.zeros((self._max_code + 1, 2))
        self.intervals[:value_count] = NO_INTERVAL
        for code in codes:
            self.intervals[code] = parse_interval(self.id_to_value[code])
        return self.intervals

    def add(self, value: str) -> int:
        code = super().add(value)
        if self.intervals is not None:
            self.intervals[code] = parse_interval(value)
        return code
