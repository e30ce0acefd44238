"""Parses numbers, prices, times, days and bounds with the rewrite rules of `grammar.toml`.

Date libraries read "at 7" as July and "1930" as a year, and never report a time's two readings.
"""

import math
from collections.abc import Iterable
from string import Template
from types import SimpleNamespace
from typing import Any, NamedTuple, Optional

import regex
import text_to_num  # type: ignore[import-untyped]
from price_parser import Price

from convlab_bpl.data.tables.numbers import parse_number
from convlab_bpl.language.nlu.values.lexicon import SlotType
from convlab_bpl.language.nlu.values.phrases import Speller, Token, split_tokens
from convlab_bpl.language.nlu.values.words import (
    CURRENCIES,
    GRAMMAR,
    UNITS,
    WORDS,
    get_base_unit,
    get_words,
    invert_table,
)
from convlab_bpl.tasks.multiwoz.schema import WEEK

NEGATED_OPERATORS = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_DAYS = {word: WEEK.index(day) for word, day in invert_table("days").items()}
_PREFIXES, _TIME_PREFIXES = invert_table("bound_prefixes"), invert_table("time_bound_prefixes")
_SUFFIXES = invert_table("bound_suffixes")
_MULTIPLIERS = WORDS["multipliers"]
_CLOCK = regex.compile(r"(?<hour>\d\d?)(?:[:.h ]?(?<minute>\d\d)(?::00)?)?")
_NUMBER, _TIME, _DAY = SlotType.NUMBER, SlotType.TIME, SlotType.DAY


class Quantity(NamedTuple):
    """A number, a time in minutes or a weekday index. `numbers` has its possible readings."""

    value_type: SlotType
    numbers: tuple[float, ...]
    unit: str = ""
    operator: str = "="
    """A comparison, `between`, `+` (add to the slot's value) or `until` (nights up to a day)."""
    digits: str = ""
    """The text of a time, or of a number that may be a time."""
    upper: Optional["Quantity"] = None
    """The end of a span."""

    def to_time(self) -> "Quantity":
        """Return the time that a number may denote. It has no reading if there is none."""
        time = self if self.value_type == _TIME else _make_time(self.digits)
        return time._replace(operator=self.operator, upper=self.upper and self.upper.to_time())

    def add_offset(self, offset: float) -> "Quantity":
        """Return the quantity with `offset` added to each reading."""
        return self._replace(numbers=tuple(number + offset for number in self.numbers))


def _make_time(digits: str, meridiem: str = "") -> Quantity:
    """Return a time with no reading if it is invalid, or with two if it lacks a `meridiem`."""
    if not (clock := _CLOCK.fullmatch(digits)):
        return Quantity(_TIME, (), digits=digits)
    hour, minute = int(clock["hour"]), int(clock["minute"] or 0)
    if hour > 24 or minute > 59 or digits == "0" or (meridiem == "am" and hour > 12):
        hours = []
    elif meridiem and hour <= 12:
        is_early = regex.search("am|morning", meridiem) or ("night" in meridiem and hour % 12 < 5)
        hours = [hour % 12 + (0 if is_early else 12)]
    else:
        is_clear = hour >= 12 or digits[0] == "0" or (digits.isdigit() and len(digits) == 4)
        hours = [hour] if is_clear else [hour, hour + 12]
    return Quantity(_TIME, tuple(60 * hour + minute for hour in hours), digits=digits)


def _parse_amount(groups: dict[str, str]) -> Quantity | None:
    digits, unit, number = groups["digits"], groups["unit"], parse_number(groups["digits"])
    # An amount of money never has three decimals, so `12.500 €` is 12500.
    if math.isnan(number) or (unit in CURRENCIES and digits[0] in "123456789"):
        number = Price.fromstring(digits).amount_float or number
    number = (number + (0.5 if groups["half"] else 0)) * _MULTIPLIERS.get(groups["multiplier"], 1)
    number *= -1 if groups["extra"] in ("less", "fewer") else 1
    operator = "+" if groups["extra"] else ">=" if groups["plus"] else "="
    digits = digits if groups["text"] == digits else ""
    return None if math.isnan(number) else Quantity(_NUMBER, (number,), unit, operator, digits)


def _parse_party(groups: dict[str, str], members: list[Quantity]) -> Quantity | None:
    single_count = len(groups["single"].split())
    total = single_count + sum(member.numbers[0] for member in members)
    operator = members[0].operator if members else "="
    return Quantity(_NUMBER, (total,), "person", operator) if members or total > 1 else None


def _parse_offset(
    direction: str, offset: Quantity, base: Quantity | None = None
) -> Quantity | None:
    value_type = _DAY if offset.unit in ("day", "week") else _TIME
    size = offset.numbers[0] * (1 if direction in ("past", "after", "later") else -1)
    base = base or Quantity(value_type, (0,), operator="+")
    if offset.unit == "week":
        return Quantity(_DAY, ())
    if value_type == _DAY or base.value_type == _DAY:
        return (
            base.add_offset(size) if base.value_type == value_type and direction != "to" else None
        )
    # "10 to 8pm" is one time, and "10 to 11pm" or "10 to 20" is a span.
    times = base.to_time().numbers
    is_minutes_to = direction == "to" and size in (-5, -10, -20, -25)
    is_clock = direction == "past" or (is_minutes_to and times and times[0] % 720 < -60 * size)
    scale = {"hour": 60, "minute": 1, "": 1 if is_clock else 0}.get(offset.unit)
    return base.to_time().add_offset(size * scale) if times and scale else None


def _parse_increment(direction: str, amount: Quantity) -> Quantity | None:
    is_countable = amount.unit in ("person", "night", "day", "week", "hour", "minute")
    number = amount.numbers[0] * (-1 if direction else 1)
    return Quantity(_NUMBER, (number,), amount.unit, "+") if is_countable else None


def _parse_span(lower: Quantity, upper: Quantity) -> Quantity | None:
    (base, size), (upper_base, upper_size) = get_base_unit(lower.unit), get_base_unit(upper.unit)
    if base == upper_base and size != upper_size:  # "40 cm to 1 metre"
        lower = lower._replace(numbers=(lower.numbers[0] * size / upper_size,), unit=upper.unit)
    unit, has_time = lower.unit or upper.unit, _TIME in (lower.value_type, upper.value_type)
    span = lower._replace(
        unit=unit, operator="between", digits="" if unit else lower.digits, upper=upper
    )
    if (has_time and unit) or upper.unit not in ("", unit):
        return None
    return span.to_time() if has_time else span


def _parse_bound(groups: dict[str, str], quantity: Quantity) -> Quantity | None:
    words = groups["bound"]
    is_time_bound = words in _TIME_PREFIXES and words not in NEGATED_OPERATORS
    if quantity.operator != "=" or (is_time_bound and quantity.unit):
        return None
    # "Before 10" is a time, and "before 2015" may be a year. "Under 10" is no time.
    if is_time_bound and len(quantity.digits) < 4:
        quantity = quantity.to_time()
    elif quantity.value_type == _NUMBER and words in _PREFIXES and words[0].isalpha():
        quantity = quantity._replace(digits="")
    operator = (_SUFFIXES | _PREFIXES | _TIME_PREFIXES)[words]
    return quantity._replace(
        operator=NEGATED_OPERATORS[operator] if groups.get("negation") else operator
    )


def _apply_rule(
    rule: dict[str, Any], groups: dict[str, str], parts: list[Quantity]
) -> Quantity | None:
    """Return the quantity of a match with `groups`, which contains the quantities `parts`."""
    match rule.get("parser"):
        case "day":
            return Quantity(_DAY, (_DAYS[groups["text"]],))
        case "last_day":
            return Quantity(_NUMBER, parts[0].numbers, "night", "until")
        case "clock":
            return _make_time(groups["digits"], groups["meridiem"])
        case "half_past":
            return parts[0].to_time().add_offset(30) if parts[0].digits else None
        case "amount":
            return _parse_amount(groups)
        case "party":
            return _parse_party(groups, parts)
        case "offset":
            return _parse_offset(groups["direction"], *parts)
        case "increment":
            return _parse_increment(groups["direction"], parts[0])
        case "span":
            return _parse_span(*parts)
        case "bound":
            return _parse_bound(groups, parts[0])
    value_type, numbers = SlotType(rule.get("value_type", "number")), tuple(rule.get("numbers", ()))
    upper = Quantity(value_type, (rule["upper"],)) if "upper" in rule else None
    return Quantity(value_type, numbers, groups["unit"], rule.get("operator", "="), upper=upper)


def _convert_number_words(tokens: list[Token]) -> None:
    """Replace each run of number words in `tokens` by one token of digits."""
    words = [token.word for token in tokens]
    for index, (previous, word) in enumerate(zip(["", *words], words, strict=False)):
        # "2 thousand" has a multiplier, and "one hundred and two hundred" is two numbers.
        is_span = word == "and" and previous in _MULTIPLIERS and previous in words[index:][2:4]
        if is_span or (word in _MULTIPLIERS and previous[-1:].isdigit()):
            words[index] = ","
        elif previous == "a" and word in ("hundred", "thousand"):
            words[index - 1] = "one"
    # text2num's token protocol.
    flags = {"nt_separated": lambda _: False, "not_a_number_part": bool}
    adapters = [SimpleNamespace(text=word.lower, **flags) for word in words]
    for number in reversed(text_to_num.find_numbers(adapters, "en", 0)):
        run = tokens[number.start : number.end]
        # text2num also converts plurals, such as "ones". The grammar decides about "one" and "o".
        if len(run) > 1 or not (run[0].word in ("one", "o") or run[0].word.endswith("s")):
            tokens[number.start : number.end] = [Token(number.text, run[0].start, run[-1].stop)]


class QuantityParser:
    """Finds quantities. `task_units` are the units and currencies of a task's slots."""

    def __init__(self, task_units: Iterable[str]) -> None:
        units = {unit.removesuffix("s") + end: unit for unit in task_units for end in ("", "s")}
        # Adults and children add up to a party, unless the task counts them separately.
        members = {word: "member" for word in get_words("party_members") if word not in units}
        self._units = units | UNITS | CURRENCIES | members | {"of us": "person"}
        self._speller = Speller([*WEEK, "people", "nights", "tickets", "adults"])
        word_lists = {
            "unit": self._units,
            "member": members,
            "currency": CURRENCIES,
            "multiplier": _MULTIPLIERS,
            "day": _DAYS,
            "prefix": _PREFIXES | _TIME_PREFIXES,
            "suffix": _SUFFIXES,
        }
        macros = GRAMMAR["macros"] | {name: rf"\L<{name}>" for name in word_lists}
        self._rules = []
        for rule in GRAMMAR["rules"]:
            body = Template(rule["pattern"].replace("\n", "")).safe_substitute(macros)
            pattern = regex.compile(rf"(?<!\S)(?:{body})(?!\S)", ignore_unused=True, **word_lists)
            self._rules.append((pattern, rule))

    def find_quantities(self, text: str) -> dict[tuple[int, int], Quantity]:
        """Return the quantities by character span, from left to right."""
        tokens = [t._replace(word=self._normalize_word(t.word)) for t in split_tokens(text)]
        _convert_number_words(tokens)
        quantities: dict[Token, Quantity] = {}
        line = " ".join(token.word for token in tokens)
        for pattern, rule in self._rules:
            for match in reversed(list(pattern.finditer(line))):
                first = line.count(" ", 0, match.start())
                run = tokens[first : first + match[0].count(" ") + 1]
                parts = [quantities[token] for token in run if token in quantities]
                if "word" in rule:
                    token = Token(match.expand(rule["word"]), run[0].start, run[-1].stop)
                elif quantity := _apply_rule(rule, self._get_groups(rule, match), parts):
                    word = "MEMBERS" if quantity.unit == "member" else quantity.value_type.name
                    token = Token(word, run[0].start, run[-1].stop)
                    quantities[token] = quantity
                else:
                    continue
                tokens[first : first + len(run)] = [token]
                line = line[: match.start()] + token.word + line[match.end() :]
        results = {(t.start, t.stop): quantities[t] for t in tokens if t in quantities}
        if any(quantity.digits for quantity in results.values()):  # "At 7 on Friday evening"
            return {span: q for span, q in results.items() if q.unit != "daypart"}
        return results

    def _normalize_word(self, word: str) -> str:
        """Return `word` without a typo, and as one token of a line that is split at spaces."""
        return self._speller.correct_word(word).replace(" ", "") or "?"

    def _get_groups(self, rule: dict[str, Any], match: regex.Match[str]) -> dict[str, str]:
        """Return the named groups of `match`, with its `text` and its canonical `unit`."""
        groups = {name: " ".join(texts) for name, texts in match.capturesdict().items()}
        word = groups.get("currency") or groups.get("unit") or rule.get("unit", "")
        return groups | {"text": match[0], "unit": self._units.get(word, word)}
