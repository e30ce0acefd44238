"""Normalizes slot names, values and times of day for comparison."""

import re
import unicodedata

_MERIDIEM = r"([ap])\.? ?m\.?"
_CLOCK = re.compile(rf"(\d\d?)[:.h]?(\d\d)(?::00)? ?(?:{_MERIDIEM})?|(\d\d?) ?{_MERIDIEM}")
# Missing-value markers of people, databases and spreadsheets. "None" and "Nan" can be real values.
_MISSING = re.compile(
    r"\??|[-\u2013\u2014]+|(?i:#?n/a|n\.a\.)|NaN|nan|NAN|NaT|<NA>|null|NULL"
    r"|#(DIV/0|NULL|NUM|REF|VALUE)!|#NAME\?"
)


def normalize_text(text: str) -> str:
    """Return `text` in Unicode NFKC form and lower case, with whitespace collapsed."""
    return " ".join(unicodedata.normalize("NFKC", text).lower().split())


def normalize_slot_name(name: str) -> str:
    """Return the comparison key of a slot name: `leaveAt` and `Leave_At` become `leaveat`."""
    return normalize_text(name).replace(" ", "").replace("_", "")


def is_missing(text: str) -> bool:
    """Return whether `text` is a missing-value marker, such as `N/A` or `-`."""
    return bool(_MISSING.fullmatch(text.strip()))


def is_clock_time(text: str) -> bool:
    """Return whether `text` is `HH:MM`. The hour may be up to 29, as timetables pass 24:00."""
    return bool(re.fullmatch(r"[0-2]\d:[0-5]\d", text))


def normalize_time(text: str) -> str:
    """Convert `9:30`, `9.30 a.m.` or `09:30:00` to `09:30`. Return other text unchanged."""
    match = _CLOCK.fullmatch(normalize_text(text))
    if not match:
        return text
    hour, meridiem = int(match[1] or match[4]), match[3] or match[5]
    if meridiem:
        hour = hour % 12 + (12 if meridiem == "p" else 0)
    return f"{hour:02}:{match[2] or '00'}"
