"""Derives from a domain's booking slots the periods in which a booking occupies its row.

A period is one combination of the values of the day slot and the time slot, and has the row's
whole capacity. A domain with neither slot has a single period.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from itertools import product

from convlab_bpl.goals.text import is_clock_time, normalize_text

_DAY_MINUTES = 24 * 60
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_WEEKDAY = re.compile(r"(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?")
_MONTH = (
    r"jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|"
    r"oct(ober)?|(nov|dec)(ember)?"
)
_DAY = re.compile(rf"\b({_WEEKDAY.pattern}|{_MONTH}|today|tomorrow|\d+([-/.]\d+){{2}})\b")
# Nominal start hours, which matter only for a booking with a duration.
_DAY_PART_HOURS = {"morning": 9, "lunch": 12, "afternoon": 14, "evening": 18, "dinner": 19}
_UNIT_MINUTES = {"min": 1, "minute": 1, "hour": 60, "week": 7 * _DAY_MINUTES} | dict.fromkeys(
    ("day", "night", "stay"), _DAY_MINUTES
)
# Matches a value followed by its slot's name: "3 nights", or "2 hours duration".
_DURATION = re.compile(rf"(\d+(?:\.\d+)?) ?(?:\D*?[ _])??({'|'.join(_UNIT_MINUTES)})s?(?:[ _]|$)")


class PeriodRule:
    """The periods of a domain whose booking slots have the possible values `choices`."""

    def __init__(self, choices: Mapping[str, Sequence[str]]) -> None:
        self.choices = {slot: list(map(normalize_text, texts)) for slot, texts in choices.items()}
        times = [slot for slot, values in self.choices.items() if _is_time_slot(slot, values)]
        days = [slot for slot, values in self.choices.items() if _is_day_slot(slot, values)]
        self._offsets = {
            slot: {
                value: _parse_minutes(value, index * (_DAY_MINUTES if slot in days else 60))
                for index, value in enumerate(self.choices[slot])
            }
            for slot in days + times
        }
        # A second day slot or time slot is the end of the booking.
        self._start_slots, self._end_slots = days[:1] + times[:1], days[-1:] + times[-1:]
        is_weekly = days and all(map(_WEEKDAY.fullmatch, self.choices[days[0]]))
        self._cycle = 7 * _DAY_MINUTES if is_weekly else math.inf if days else _DAY_MINUTES
        self._span_cycle = self._cycle if len(days) > 1 else _DAY_MINUTES
        self._period_offsets = {
            self._format_period(slots): self._get_offset(slots, self._start_slots)
            for slots in self.iter_completions({})
        }

    def get_periods(self, slots: Mapping[str, str]) -> list[str]:
        """Return the periods that a booking with the booking slots `slots` occupies."""
        start, periods = self._get_offset(slots, self._start_slots), [self._format_period(slots)]
        span = (self._get_offset(slots, self._end_slots) - start) % self._span_cycle
        if duration := span if 0 < span < math.inf else self._parse_duration(slots):
            periods += [
                period
                for period, offset in self._period_offsets.items()
                if period != periods[0] and (offset - start) % self._cycle < duration
            ]
        return periods

    def iter_completions(self, slots: Mapping[str, str]) -> Iterator[dict[str, str]]:
        """Yield `slots` with each combination of values for a day and a time that it lacks."""
        missing_slots = [
            slot
            for slot in self._start_slots
            if normalize_text(slots.get(slot, "")) not in self.choices[slot]
        ]
        for values in product(*(self.choices[slot] for slot in missing_slots)):
            yield {**slots, **dict(zip(missing_slots, values, strict=True))}

    def _format_period(self, slots: Mapping[str, str]) -> str:
        return normalize_text(" ".join(slots.get(slot, "") for slot in self._start_slots))

    def _get_offset(self, slots: Mapping[str, str], names: Sequence[str]) -> float:
        """Return the sum of the minutes of the slots `names`, or NaN if a value is unknown."""
        return sum(
            self._offsets[name].get(normalize_text(slots.get(name, "")), math.nan) for name in names
        )

    def _parse_duration(self, slots: Mapping[str, str]) -> float:
        """Return the minutes that a slot such as `nights` or `hours` states, or 0."""
        for slot in self.choices:
            match = _DURATION.match(normalize_text(f"{slots.get(slot, '')} {slot}"))
            if match and slot not in self._offsets:
                return float(match[1]) * _UNIT_MINUTES[match[2]]
        return 0


def _is_day_slot(slot: str, values: Sequence[str]) -> bool:
    return normalize_text(slot) in ("day", "date") or all(map(_DAY.search, values))


def _is_time_slot(slot: str, values: Sequence[str]) -> bool:
    is_named_time = normalize_text(slot) == "time" and not any(map(_DURATION.match, values))
    has_times = all(is_clock_time(value[:5]) or value in _DAY_PART_HOURS for value in values)
    return (is_named_time or has_times) and not _is_day_slot(slot, values)


def _parse_minutes(value: str, default: int) -> int:
    """Return the minutes from the start of the day, the week or the calendar to `value`."""
    if is_clock_time(value[:5]):
        return int(value[:2]) * 60 + int(value[3:5])
    if _WEEKDAY.fullmatch(value):
        return _WEEKDAYS.index(value[:3]) * _DAY_MINUTES
    with suppress(ValueError):
        return date.fromisoformat(value).toordinal() * _DAY_MINUTES
    return _DAY_PART_HOURS[value] * 60 if value in _DAY_PART_HOURS else default
