"""Renders a task's values, constraints and bookings as phrases."""

import re
from collections.abc import Iterable, Mapping
from typing import TypeAlias

import numpy as np

from convlab_bpl.data.tables.cells import split_list
from convlab_bpl.dialogues import Act
from convlab_bpl.language.constraints import Constraint, parse_constraint
from convlab_bpl.language.nlg import words
from convlab_bpl.language.nlg.words import SLOT_WORDINGS, SlotWording, format_slot, join_phrases
from convlab_bpl.simulation.single_domain.schema import SPECIAL_VALUES
from convlab_bpl.tasks.base import Task
from convlab_bpl.tasks.multi_domain import MultiDomain

# (slot, value). A slot can have several constraints.
Pairs: TypeAlias = list[tuple[str, str]]

DONTCARE_VALUES = ("dontcare", SPECIAL_VALUES[0])
_NUMBER_BOUNDS = {"<=": "at most", ">=": "at least", "<": "under", ">": "over"}
_TIME_BOUNDS = {"<=": "no later than", ">=": "no earlier than", "<": "before", ">": "after"}
_NUMBER = re.compile(r"-?\d(?:[\d.,' ]*\d)?")
_TYPE_NOUNS = {"boat": "boat attraction", "hotel": "hotel (not a guesthouse)"}
_REFERENCES = {"people": "for the same people", "day": "on the same day"}
# Endings of a nationality, of another cuisine that needs the word "food", and of an adjective.
_NATIONALITY = re.compile(r"(?<!veg)(?<!vegetari)an$|(ese|(?<!f)ish|lsh|[nte]ch|thai|ss|ek|rn)$")
_FOOD_ADJECTIVE = re.compile(r"(an|al|ive|ic|pub|ion)$")
_ADJECTIVE = re.compile(r"(ed|[ai]ble|an|less|[- ]friendly|[- ]free|proof|door|ic|open)$")
_VENUE_REFERENCE = re.compile(r"the (same.*|hotel|restaurant|attraction)")
_CODE = re.compile(r"(?i)[a-z]{0,3}-?\d+[a-z]?")
_PLAIN_WITH = re.compile(r"with \w+")
_RELATIVE_CLAUSE = re.compile(r"^((?:that|who|whose .+?) (?:is|are)) ")


class PhraseFormatter:
    """Formats phrases for one task.

    Attributes:
        booking_slot: The slot by which a single-domain user requests a booking, or "".
        booking_slots: The booking slots of each domain of a multi-domain task.
        boolean_slots: Each (domain, slot) whose values are yes and no.
        range_cells: A cell, such as "42 euros", of each range (domain, slot). It gives the unit.
    """

    def __init__(self, task: Task) -> None:
        ontology, self._spellings = task.ontology, task.spellings
        self._schema = task.task_data.schema if isinstance(task, MultiDomain) else None
        self.booking_slot = "" if self._schema else ontology.slots[ontology.required.argmax()]
        domains = self._schema.domains if self._schema else ()
        self._taxi_domains = {domain.name for domain in domains if domain.is_taxi}
        self.booking_slots = {domain.name: domain.booking_slots for domain in domains}
        self.boolean_slots = {(d, s) for d, s, v in task.iter_known_values() if v in ("yes", "no")}
        self._list_separators = {(d.name, s): sep for d in domains for s, sep in d.lists.items()}
        self.range_cells = {}
        if isinstance(task, MultiDomain):
            for domain, slot in [(d.name, slot) for d in domains for slot in d.ranges]:
                cells = task.get_table(domain).get_column(slot)
                self.range_cells[domain, slot] = next(filter(_NUMBER.search, cells), "")
        slot_masks = np.sum(list(ontology.roles.values()), axis=0)
        self._domain_wordings = {
            domain: [words.get_wording(ontology.slots[index]) for index in np.flatnonzero(mask)]
            for domain, mask in zip(ontology.domains, slot_masks, strict=True)
        }

    def get_wording(self, domain: str, slot: str, value: str) -> SlotWording:
        """Return the slot's entry if it fits `value`, or else one that is derived from both."""
        wording, label = words.get_wording(slot), format_slot(slot)
        is_number = all(operand.isdigit() for operand in parse_constraint(value).operands)
        if value in ("yes", "no") and _ADJECTIVE.search(label):
            fact = f"is {label}" if value == "yes" else f"is not {label}"
            return SlotWording(constraint=f"that {fact}", fact=fact)
        if value == "yes":
            return SlotWording(constraint=f"with {label}", fact=f"has {label}")
        if value == "no":
            return SlotWording(constraint=f"without {label}", fact=f"has no {label}")
        if is_number and words.is_plural(label) and not wording.constraint:
            return SlotWording(constraint="with {}", fact="has {}", unit=words.make_singular(label))
        is_price_class = wording.constraint == "costing {}" and not _NUMBER.search(value)
        # Slots such as `price` and `fee` share an entry, whose phrase would not tell them apart.
        is_ambiguous = self._domain_wordings.get(domain, []).count(wording) > 1
        if is_price_class or is_ambiguous or (wording.unit and not is_number):
            return SlotWording()
        if label.startswith("language") and words.is_person(domain):
            return SlotWording(constraint="speaking {}", fact="speaks {}")
        return (
            wording._replace(fact="runs on {}") if (domain, slot) == ("train", "day") else wording
        )

    def format_value(self, slot: str, value: str, unit: str = "") -> str:
        """Return one value with its capitalization, unit or article."""
        style, spelling = words.get_wording(slot).style, self._spellings.get(value, value)
        if unit and value.isdigit():
            return words.format_count(value, unit)
        if re.fullmatch(r"24:\d\d", value):
            return f"00{value[2:]} (after midnight)"
        if style == "article":
            return words.add_article(words.format_noun(spelling))
        if style == "cuisine" and _NATIONALITY.search(value):
            return f"{value.title()} food"
        if style == "cuisine" and _FOOD_ADJECTIVE.search(value):
            return f"{value} food"
        if style == "proper" and spelling == value and not _VENUE_REFERENCE.fullmatch(value):
            return words.capitalize_name(value)
        return value.upper() if style == "upper" else spelling

    def format_values(self, domain: str, slot: str, value: str) -> str:
        """Return the alternatives in `value`, or the items of a list cell, with their units."""
        items, conjunction = value.split("|"), "or"
        if (separator := self._list_separators.get((domain, slot))) and separator in value:
            items, conjunction = split_list(value, separator), "and"
        unit, cell = (
            self.get_wording(domain, slot, value).unit,
            self.range_cells.get((domain, slot)),
        )
        if cell and not unit and ":" not in cell:
            items = [_NUMBER.sub(v, cell, 1) if _NUMBER.fullmatch(v) else v for v in items]
        return join_phrases((self.format_value(slot, item, unit) for item in items), conjunction)

    def format_name(self, domain: str, name: str) -> str:
        """Return an entity's name, after the domain's noun if the name is only a code."""
        text = self.format_value("name", name)
        return f"{words.format_domain(domain)} {text}" if _CODE.fullmatch(name) else text

    def format_request(self, domain: str, slot: str) -> str:
        """Return the object of a request for `slot`, such as "the address"."""
        if (domain, slot) in self.boolean_slots:
            return f"whether it {self.get_wording(domain, slot, 'yes').fact}"
        return f"the {format_slot(slot)}"

    def format_constraint(self, domain: str, slot: str, value: str) -> str:
        """Return one constraint as a modifier of a noun, such as "not in the north"."""
        label, wording = format_slot(slot), self.get_wording(domain, slot, value)
        if value in DONTCARE_VALUES:
            if (domain, slot) in self.boolean_slots:
                return f"with or without {label}"
            preposition = wording.constraint.partition(" ")[0]
            return f"{preposition if preposition in ('in', 'on', 'at') else 'with'} any {label}"
        if value == "unknown":
            return f"with the {label} left open"
        if self._schema and slot in self._schema.references and "same" in value.split():
            return _REFERENCES.get(slot, f"in the {value.removeprefix('in the ')}")
        is_literal = value in self._spellings
        operator, operands = Constraint("=", (value,)) if is_literal else parse_constraint(value)
        verb = "are" if words.is_plural(label) else "is"
        template = wording.constraint or f"whose {label} {verb} {{}}"
        if operator in ("=", "!="):
            phrase = template.replace("{}", self.format_values(domain, slot, "|".join(operands)))
            return phrase if operator == "=" else _negate_modifier(phrase)
        bounds = _TIME_BOUNDS if ":" in value else _NUMBER_BOUNDS
        bound = f"between {operands[0]} and" if operator == "between" else bounds[operator]
        # A bound replaces the preposition: "leaving at {}" gives "leaving before 09:00".
        template = re.sub(r"\b(at|by|on) \{", "{", template)
        return template.replace("{}", f"{bound} {self.format_values(domain, slot, operands[-1])}")

    def format_constraints(self, domain: str, pairs: Iterable[tuple[str, str]]) -> str:
        """Return a user's constraints as a phrase, such as "in the north, with 4 stars"."""
        start_slot = self._schema.start if self._schema and domain not in self._taxi_domains else ""
        phrases = []
        for slot, value in sort_pairs(pairs):
            suffix = " or later" if slot == start_slot and re.fullmatch(r"[\d:]+", value) else ""
            phrases.append(self.format_constraint(domain, slot, value) + suffix)
        return join_modifiers(phrases)

    def format_search(self, domain: str, pairs: Pairs) -> str:
        """Return a noun phrase, such as "a guesthouse in the north"."""
        values = {s: v for s, v in pairs if v != "dontcare" and v[:1].isalnum() and "|" not in v}
        noun = words.format_domain(domain)
        if self.booking_slot:
            head = "one"
        elif "type" in values and domain in ("hotel", "attraction"):
            pairs = [pair for pair in pairs if pair != ("type", values["type"])]
            head = self.format_value("type", _TYPE_NOUNS.get(values["type"], values["type"]))
        elif "name" in values or domain in ("police", "hospital"):
            head = f"the {noun}"
        else:
            head = words.add_article(noun)
        return f"{head} {self.format_constraints(domain, pairs)}".strip()

    def format_entity(self, domain: str, values: Mapping[str, str]) -> str:
        """Return a row or a booking as a noun phrase with all its values, except `ref`."""
        phrases = []
        for slot, value in sort_pairs(p for p in values.items() if p[0] not in ("name", "ref")):
            phrase = self.format_constraint(domain, slot, value)
            if domain not in self._taxi_domains:  # Only a taxi's arrival time is a bound.
                phrase = phrase.replace("arriving by", "arriving at")
            phrases.append(re.sub(r"^whose (.+?) (?:is|are) (.+)", r"with \2 as the \1", phrase))
        noun = "one" if self.booking_slot else words.format_domain(domain)
        name = self.format_name(domain, values["name"]) if values.get("name") else f"the {noun}"
        return f"{name} {join_modifiers(phrases)}".strip()


def group_acts(acts: Iterable[Act]) -> list[tuple[str, str, Pairs]]:
    """Return the (intent, domain, pairs) of each intent and domain, in order of first mention."""
    groups: dict[tuple[str, str], Pairs] = {}
    for intent, domain, slot, value in acts:
        pairs = groups.setdefault(("inform" if intent == "recommend" else intent, domain), [])
        if (slot, value) != ("none", "none"):
            pairs.append((slot, value))
    return [(intent, domain, pairs) for (intent, domain), pairs in groups.items()]


def sort_pairs(pairs: Iterable[tuple[str, str]]) -> Pairs:
    """Return `pairs` in the order of `slots.toml`, followed by the slots without a phrase."""

    def get_position(pair: tuple[str, str]) -> int:
        wording = words.get_wording(pair[0])
        return SLOT_WORDINGS.index(wording) if wording.constraint else len(SLOT_WORDINGS)

    return sorted(pairs, key=get_position)


def join_modifiers(phrases: list[str]) -> str:
    """Join a noun's modifiers. Negated ones come last, so that they negate nothing else."""
    text, previous = "", ""
    for phrase in sorted(phrases, key=lambda phrase: phrase.startswith("not ")):
        if not previous:
            text = phrase
        elif phrase.startswith("not "):
            text += f", and {phrase}"
        elif _PLAIN_WITH.fullmatch(previous) and _PLAIN_WITH.fullmatch(phrase):
            text += f" and {phrase.removeprefix('with ')}"
        elif phrase.startswith(("to ", "on ", "at ", "for ")) and not _RELATIVE_CLAUSE.match(
            previous
        ):
            text += f" {phrase}"
        else:
            text += f", {phrase}"
        previous = phrase
    return text


def _negate_modifier(phrase: str) -> str:
    is_clause = _RELATIVE_CLAUSE.match(phrase)
    return _RELATIVE_CLAUSE.sub(r"\1 not ", phrase) if is_clause else f"not {phrase}"
