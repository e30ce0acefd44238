"""Converts a quantity to the values that it denotes in one slot."""

import math

import regex

from convlab_bpl.language.nlu.base import DialogueContext
from convlab_bpl.language.nlu.values.lexicon import ANY_CURRENCY, SlotEntry, SlotType, parse_cell
from convlab_bpl.language.nlu.values.quantities import Quantity
from convlab_bpl.language.nlu.values.words import CURRENCIES, WORDS, get_base_unit, get_words
from convlab_bpl.tasks.multiwoz.schema import WEEK

_MAX_COUNT, _HOUR, _DAY = 99, 60, 24 * 60
# From these hours, a time with minutes is on the 24-hour clock: for a journey, and otherwise.
_FIRST_JOURNEY_HOUR, _FIRST_CLEAR_HOUR = 8, 10
_EARLY = regex.compile(r"\b(?<!good )(?:morning|breakfast)\b")
_LATE = regex.compile(r"\b(?<!good )(?:afternoon|evening|tonight|dinner|supper|lunch)\b")


def is_plausible(quantity: Quantity, entry: SlotEntry) -> bool:
    """Return False for a number without a unit that lacks the magnitude of the slot's values."""
    if quantity.unit or entry.value_type not in (SlotType.COUNT, SlotType.NUMBER):
        return True
    (lowest, highest), number = entry.extent, quantity.numbers[0]
    if entry.is_booking:
        return number <= max(highest, _MAX_COUNT)
    return lowest - abs(lowest) / 2 <= number <= highest + abs(highest) / 4 + 1


def resolve_operands(
    quantity: Quantity, entry: SlotEntry, cues: str, context: DialogueContext, day: float | None
) -> list[str] | None:
    """Return the readings of `quantity` in the slot, or None if it is not of the slot's type.

    `cues` is the rest of the message, and `day` is its first weekday.
    """
    value_type = SlotType.NUMBER if entry.value_type == SlotType.COUNT else entry.value_type
    is_bare = quantity.value_type == SlotType.NUMBER and not quantity.unit
    quantity = quantity.to_time() if is_bare and value_type == SlotType.TIME else quantity
    if value_type != quantity.value_type:  # One number among a slot's words.
        is_plain = quantity.operator == "=" and not quantity.unit
        keys = [(quantity.value_type, number) for number in quantity.numbers if is_plain]
        return [entry.literals[key] for key in keys if key in entry.literals] or None
    if not (scale := _find_scale(quantity, entry)):
        return None
    numbers = [number * scale for number in quantity.numbers]
    if quantity.operator == "until":
        day = _get_current_number(context, entry.domain, "day") if day is None else day
        numbers = [] if day is None else [((n - day) % 7 or 7) * scale for n in quantity.numbers]
    elif quantity.operator == "+":
        base = _get_current_number(context, entry.domain, entry.name)
        numbers = [] if base is None else [base + number for number in numbers]
    elif quantity.upper:
        # Each end takes the latest start before it, and each start keeps its earliest end.
        spans: dict[float, float] = {}
        for end in quantity.upper.numbers:
            if starts := [number for number in numbers if number <= end * scale]:
                spans.setdefault(max(starts), end * scale)
        numbers = sorted(spans)
    if len(numbers) == 2:
        numbers = _select_times(numbers, quantity.digits, entry, cues)
    if entry.value_type == SlotType.COUNT:
        numbers = [n for n in numbers if n == int(n) and n >= min(1, entry.extent[0])]
    if quantity.upper:
        operands = [
            f"{_format_number(value_type, n)}-{_format_number(value_type, spans[n])}"
            for n in numbers
        ]
    else:
        # MultiWOZ's trains arrive until 24:59.
        numbers = [n + _DAY if entry.role == "end" and 0 <= n < _HOUR else n for n in numbers]
        cells = {} if entry.is_range or quantity.operator[0] in "<>" else entry.literals
        operands = [cells.get((value_type, n), _format_number(value_type, n)) for n in numbers]
    return None if is_bare and not operands else operands


def _select_times(times: list[float], digits: str, entry: SlotEntry, cues: str) -> list[float]:
    """Choose between a morning and an evening reading, if the message or the table decides."""
    is_early, is_late = bool(_EARLY.search(cues)), bool(_LATE.search(cues))
    if is_early != is_late and times[0] < 11 * _HOUR:
        return times[1:] if is_late else times[:1]
    first, last = entry.extent
    table_times = [time for time in times if first - 2 * _HOUR <= time <= last + 2 * _HOUR]
    if len(table_times) == 1 and not entry.role:
        return table_times
    hour = _FIRST_JOURNEY_HOUR if entry.role in ("start", "end") else _FIRST_CLEAR_HOUR
    return times[:1] if regex.search("[:.h]", digits) and times[0] >= hour * _HOUR else times


def _find_scale(quantity: Quantity, entry: SlotEntry) -> float:
    """Return the factor from the unit of `quantity` to the slot's unit, or 0 if there is none."""
    unit = quantity.unit
    if unit == "daypart":
        return float(entry.is_range)
    if not unit or entry.currency:
        is_dollar = "$" in (unit, entry.currency) and unit[-1:] == entry.currency[-1:]
        is_any_currency = entry.currency == ANY_CURRENCY and unit in CURRENCIES
        return float(unit in ("", entry.currency) or is_dollar or is_any_currency)
    base, size = get_base_unit(unit)
    if entry.unit in get_words("dimensions", base):
        # The column names no unit, so the magnitude of its cells selects one.
        sizes = [n for other, n in WORDS["conversions"].values() if other == base and n > 1]
        ratio = abs(quantity.numbers[0] / (entry.extent[1] or 1)) or 1
        scales = [1, size, *(size / other_size for other_size in sizes)]
        scale: float = min(scales, key=lambda scale: abs(math.log(ratio * scale)))
        return scale if quantity.numbers[0] * scale >= entry.extent[0] / 5 else 0
    slot_base, slot_size = get_base_unit(entry.unit)
    return size / slot_size if base == slot_base else 0


def _get_current_number(context: DialogueContext, domain: str, slot: str) -> float | None:
    """Return the slot's current value as a number. A day may be that of another domain."""
    booked_slots = context.bookings[domain].slots if domain in context.bookings else {}
    sources = [context.constraints.get(domain, {}), booked_slots, context.offers.get(domain, {})]
    if slot == "day":
        sources += reversed(context.constraints.values())
    cells = (parse_cell(source.get(slot, "")) for source in sources)
    return next(
        (number for value_type, number in cells if value_type != SlotType.CATEGORICAL), None
    )


def _format_number(value_type: SlotType, number: float) -> str:
    if value_type == SlotType.TIME:
        minute = int(number if 0 <= number < _DAY + _HOUR else number % _DAY)
        return f"{minute // _HOUR:02}:{minute % _HOUR:02}"
    return WEEK[int(number) % 7] if value_type == SlotType.DAY else f"{number:.12g}"
