"""Describes the domains, slots and values of any task for language understanding."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from functools import cached_property
from statistics import mode

import numpy as np
import regex

from convlab_bpl.data.tables.numbers import get_unit, parse_number
from convlab_bpl.goals import SlotRole
from convlab_bpl.goals.text import is_clock_time, normalize_time
from convlab_bpl.language.nlg.words import format_domain, format_slot
from convlab_bpl.language.nlu.values.phrases import normalize_text
from convlab_bpl.language.nlu.values.words import CURRENCIES, UNITS, get_words, load_word_counts
from convlab_bpl.tasks.base import Task
from convlab_bpl.tasks.multi_domain import MultiDomain
from convlab_bpl.tasks.multiwoz.schema import WEEK
from convlab_bpl.tasks.multiwoz.task import MultiWOZ
from convlab_bpl.tasks.single_domain.published import SCHEMAS

_ROLES = ("origin", "destination", "start", "end", "time")
ANY_CURRENCY = "¤"
# An integer, a time or a weekday, which is a quantity even in a column of words.
_PLAIN_QUANTITY = regex.compile(r"(?i)[1-9]\d{0,5}|\d+:\d\d|\w+day")
# A name is not shortened to a word with a higher corpus count: "bridge" of "Bridge Guest House".
_MAX_SHORT_NAME_COUNT = 10_000


class SlotType(StrEnum):
    """The type of a slot's values. A TEXT slot can only be requested."""

    CATEGORICAL = auto()
    NAME = auto()
    BOOLEAN = auto()
    COUNT = auto()
    NUMBER = auto()
    TIME = auto()
    DAY = auto()
    TEXT = auto()


def parse_cell(value: str) -> tuple[SlotType, float]:
    """Return the type of one value, with its number, minute of the day or weekday index."""
    if value.lower() in WEEK:
        return SlotType.DAY, WEEK.index(value.lower())
    if not regex.match(r"\D{0,4}\d", value) or math.isnan(number := parse_number(value)):
        return SlotType.BOOLEAN if value.lower() in ("yes", "no") else SlotType.CATEGORICAL, 0
    has_time_mark = ":" in value or value.lower().endswith(("m", "m."))
    is_time = has_time_mark and is_clock_time(normalize_time(value))
    return SlotType.TIME if is_time else SlotType.NUMBER, number


@dataclass(frozen=True, eq=False)
class SlotEntry:
    """One slot of one domain."""

    domain: str
    name: str
    label: str
    aliases: tuple[str, ...]
    """Other names of the slot."""
    value_type: SlotType
    is_informable: bool
    is_requestable: bool
    is_booking: bool
    is_range: bool
    """Whether the database is searched by intervals of this slot."""
    values: tuple[str, ...] = field(repr=False)
    synonyms: tuple[tuple[str, str], ...] = field(repr=False)
    """Each other phrase for a value, with that value."""
    unit: str = ""
    currency: str = ""
    """A symbol, or ANY_CURRENCY for a price whose table names none."""
    role: str = ""
    """`origin`, `destination`, `time`, `start` (a lower bound), `end` (an upper bound) or ""."""

    @property
    def labels(self) -> tuple[str, ...]:
        return self.label, *self.aliases

    @cached_property
    def literals(self) -> dict[tuple[SlotType, float], str]:
        """The first value for each quantity, by `parse_cell`'s result."""
        return {parse_cell(v): v for v in reversed(self.values) if self._is_quantity(v)}

    @cached_property
    def extent(self) -> tuple[float, float]:
        """The lowest and the highest number of `literals`."""
        numbers = [number for _, number in self.literals]
        return min(numbers), max(numbers)

    def _is_quantity(self, value: str) -> bool:
        is_text = self.value_type in (SlotType.CATEGORICAL, SlotType.NAME)
        if is_text and not _PLAIN_QUANTITY.fullmatch(value):
            return False
        return parse_cell(value)[0] != SlotType.CATEGORICAL

    def iter_phrases(self) -> Iterator[tuple[str, str]]:
        """Yield each (phrase, value), except for quantities, which the grammar finds."""
        yield from ((value, value) for value in self.values if not self._is_quantity(value))
        yield from self.synonyms
        if self.value_type == SlotType.BOOLEAN:
            yield from ((label, "yes") for label in self.labels)

    def format_constraint(self, operator: str, operand: str) -> str:
        """Return an act's value. The operator is omitted if it is `=`, or the slot implies it."""
        is_implied = {"start": ">", "end": "<"}.get(self.role) == operator[0]
        return operand if is_implied or operator in ("=", "between") else operator + operand


class Lexicon:
    """The names of each of a task's `domains`, and its `slots` by domain and name."""

    def __init__(self, task: Task) -> None:
        self._task, self._values, ontology = task, _collect_values(task), task.ontology
        self._task_phrases = defaultdict(list)
        for phrase, domain, slot, value in task.synonyms:
            self._task_phrases[domain, slot, value].append(phrase)
        self.domains = {d: self._list_labels(format_domain(d), d) for d in ontology.domains}
        columns = (values for (_, slot), values in self._values.items() if slot != "name")
        self._categories = {value.lower() for values in columns for value in values}
        self.slots: dict[tuple[str, str], SlotEntry] = {}
        for row, column in np.argwhere(sum(ontology.roles.values())):
            domain, slot = ontology.domains[row], ontology.slots[column]
            roles = [role for role, mask in ontology.roles.items() if mask[row, column]]
            self.slots[domain, slot] = self._describe_slot(domain, slot, roles)
        if isinstance(task, MultiDomain):
            self._add_endpoints(task)

    def _list_labels(self, label: str, domain: str, slot: str = "") -> tuple[str, ...]:
        keys = [label.lower(), *_split_name(slot)]
        aliases = [alias for key in keys for alias in get_words("aliases", key)]
        return tuple(dict.fromkeys([label, *aliases, *self._task_phrases[domain, slot, ""]]))

    def _describe_slot(self, domain: str, slot: str, roles: list[SlotRole]) -> SlotEntry:
        values, role, is_range = tuple(self._values.get((domain, slot), ())), "", False
        if isinstance(self._task, MultiDomain):
            is_range = slot in self._task.get_domain(domain).ranges
            role = next((r for r in _ROLES if getattr(self._task.task_data.schema, r) == slot), "")
        value_type, unit, currency = _infer_type(slot, values, is_range)
        label, *aliases = self._list_labels(format_slot(slot), domain, slot)
        return SlotEntry(
            domain,
            slot,
            label,
            tuple(aliases),
            value_type,
            is_informable=bool(values),
            is_requestable=SlotRole.REQUEST in roles,
            is_booking=SlotRole.BOOKING in roles,
            is_range=is_range,
            values=values,
            synonyms=tuple(self._iter_synonyms(domain, slot, value_type)),
            unit=unit,
            currency=currency,
            role=role,
        )

    def _iter_synonyms(
        self, domain: str, slot: str, value_type: SlotType
    ) -> Iterator[tuple[str, str]]:
        affixes = "|".join(map(regex.escape, [self.domains[domain][0], *get_words("name_affixes")]))
        affix_pattern = regex.compile(rf"^(?:the )?(?:{affixes})\.? (?!of )|^the | (?:{affixes})$")
        for value in self._values.get((domain, slot), []):
            text = value.lower()
            phrases = get_words("synonyms", text)
            phrases += self._task_phrases.get((domain, slot, value), [])
            if value_type == SlotType.NAME or slot in self.domains:
                short_name = affix_pattern.sub("", text)
                is_rare = load_word_counts().get(short_name, 0) < _MAX_SHORT_NAME_COUNT
                if is_rare and short_name not in self._categories and len(short_name) > 2:
                    phrases.append(short_name)
                # "The Fitzwilliam" is the Fitzwilliam Museum.
                first_word, _, category = short_name.partition(" ")
                if category in self._categories and first_word not in load_word_counts():
                    phrases += [first_word] * (
                        first_word.isalpha() and first_word not in self._categories
                    )
                phrases.append(text.replace("bed and breakfast", "b and b"))
            yield from ((phrase, value) for phrase in phrases if phrase != text)

    def _add_endpoints(self, task: MultiDomain) -> None:
        """A taxi's endpoint may be any venue, and a train's may be called a station."""
        venues = [entry for entry in self.slots.values() if entry.value_type == SlotType.NAME]
        for key, entry in self.slots.items():
            if entry.role not in ("origin", "destination"):
                continue
            if task.get_domain(entry.domain).is_taxi:
                values = [value for source in (*venues, entry) for value in source.values]
                synonyms = [pair for venue in venues for pair in venue.synonyms]
            else:
                values = list(entry.values)
                synonyms = [(f"{v} {noun}", v) for v in values for noun in get_words("stations")]
            self.slots[key] = replace(
                entry, values=tuple(dict.fromkeys(values)), synonyms=(*synonyms, *entry.synonyms)
            )


def _split_name(name: str) -> list[str]:
    """Return the words and currency symbols of a column's name."""
    return regex.findall(r"\p{L}+|\p{Sc}", name.lower())


def _infer_type(slot: str, values: Sequence[str], is_range: bool) -> tuple[SlotType, str, str]:
    """Return a slot's type, unit and currency. Where a column mixes types, the majority decides."""
    sample = values[:: 1 + len(values) // 200]
    value_type = mode([parse_cell(value)[0] for value in sample] or [SlotType.TEXT])
    if values and slot in ("name", "moviename", "restaurantname"):
        value_type = SlotType.NAME
    if value_type != SlotType.NUMBER:
        return value_type, "", ""
    cell_unit = mode(get_unit(value) for value in sample if parse_cell(value)[0] == value_type)
    words = [cell_unit] if cell_unit else [*_split_name(slot), *_split_name(format_slot(slot))]
    if currencies := [CURRENCIES[word] for word in words if word in CURRENCIES]:
        return value_type, "", currencies[0]
    if set(_split_name(slot)) & set(get_words("price_slots")):
        return value_type, "", ANY_CURRENCY
    is_count = not (is_range or cell_unit or "." in "".join(sample))
    unit = next(
        (UNITS[word] for word in words if word in UNITS), normalize_text("".join(words[-1:]))
    )
    return SlotType.COUNT if is_count else value_type, unit, ""


def _collect_values(task: Task) -> dict[tuple[str, str], list[str]]:
    """Return the values of each informable slot. Those of a range slot are its cells."""
    values = defaultdict(list)
    for domain, slot, value in task.iter_known_values():
        values[domain, slot].append(value)
    if isinstance(task, MultiDomain):
        domains = task.task_data.schema.domains
        for domain, slot in [(d.name, slot) for d in domains for slot in d.ranges]:
            column = task.get_table(domain).get_column(slot)
            values[domain, slot] = sorted(set(column) - {""})
        if isinstance(task, MultiWOZ):
            values["restaurant", "food"] += get_words("absent_cuisines")
        excluded = {name for domain in domains for name in domain.corrections} | {"something else"}
        return {key: [v for v in cells if v not in excluded] for key, cells in values.items()}
    assert task.goals
    # A slot is informable if a goal has it. Of equivalent values, the most frequent comes first.
    ontology, is_constraint = task.ontology, task.goals.constraints
    counts = Counter(ontology.vocabulary.id_to_value[c] for c in task.goals.values[is_constraint])
    excluded = set(get_words("stray") if task.name in SCHEMAS else ())
    return {
        key: sorted((v for v in cells if v.lower() not in excluded), key=lambda v: -counts[v])
        for key, cells in values.items()
        if is_constraint[:, 0, ontology.slots.index(key[1])].any()
    }
