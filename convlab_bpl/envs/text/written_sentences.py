"""Composes model-written sentences for any task, from the grammar in `sentences.toml`."""

import re
import tomllib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from random import Random
from typing import Any, Literal, NamedTuple, TypeAlias

from convlab_bpl.dialogues import Act
from convlab_bpl.goals.text import is_clock_time, normalize_slot_name
from convlab_bpl.language.constraints import parse_constraint
from convlab_bpl.language.nlg import words

Split: TypeAlias = Literal["validation", "test"]

GRAMMAR_FILE = Path(__file__).with_name("sentences.toml")
NUMBER_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
# The probability of each variant: a number in words, a 12-hour time, an adjective, a question.
_VARIANT_PROBABILITY = 0.3


class Situation(NamedTuple):
    """The context that a sentence about one domain must fit."""

    must_name_domain: bool
    requested_slots: Collection[str] = ()
    """The domain's slots that the system has just requested."""


class DomainSlots(NamedTuple):
    """The slots of one domain that need their own wording."""

    booking_slots: Collection[str] = ()
    ranges: Collection[str] = ()
    booking_request: str = ""
    """The slot whose request asks for the booking, in a single-domain task."""


class WrittenSentences:
    """The `split` half of the grammar, for a task with the given `domains`."""

    def __init__(self, split: Split, domains: Mapping[str, DomainSlots]) -> None:
        grammar = tomllib.loads(GRAMMAR_FILE.read_text(encoding="utf-8"))
        half = slice(split == "test", None, 2)
        self._domains, self._nouns = domains, grammar["nouns"]
        self._turns, self._values = (
            {key: entries[half] for key, entries in grammar[table].items()}
            for table in ("turns", "values")
        )
        self._slots: dict[str, dict[str, Any]] = {
            name: entry
            | {key: entry.get(key, [])[half] for key in ("modifiers", "range", "questions")}
            for entry in grammar["slots"]
            for name in entry["names"]
        }

    def sample_general(self, key: str, rng: Random) -> str:
        """Return a sentence of the list `key` of `[turns]`, which concerns no domain."""
        return rng.choice(self._turns[key])

    def sample_sentence(self, acts: Sequence[Act], situation: Situation, rng: Random) -> str:
        """Return one or more sentences for `acts`, which have one domain and one intent."""
        intent, domain, slot, _ = acts[0]
        noun = rng.choice([words.format_domain(domain), *self._nouns.get(domain, ())])
        if intent == "request":
            parts = self._plan_requests(acts, situation, rng)
        elif intent == "inform" and slot not in ("none", "notbook"):
            parts = self._plan_informs(acts, situation, rng)
        else:
            parts = [(slot if slot != "none" else "open" if intent == "inform" else intent, {})]
        sentences: list[str] = []
        for key, fields in parts:
            needs_noun = (situation.must_name_domain and not sentences) or "adjective" in fields
            frames = self._turns.get(key, [key])
            frame = rng.choice([text for text in frames if "noun}" in text or not needs_noun])
            a_noun = words.add_article(f"{fields.get('adjective', '')} {noun}".strip())
            text = fill_template(frame, fields | {"noun": noun, "a_noun": a_noun})
            sentences.append(words.format_sentence(text))
        return " ".join(sentences)

    def _plan_requests(
        self, acts: Sequence[Act], situation: Situation, rng: Random
    ) -> list[tuple[str, dict[str, str]]]:
        """Return each sentence's key in `[turns]`, or else its text, and its fields."""
        booking_request = self._domains[acts[0][1]].booking_request
        parts: list[tuple[str, dict[str, str]]] = []
        labels = []
        for _, _, slot, _ in acts:
            entry = self._get_entry(slot)
            is_question = entry.get("needs_question") or rng.random() < _VARIANT_PROBABILITY
            if slot == booking_request:
                parts.append(("request_booking", {}))
            elif is_question and entry.get("questions"):
                parts.append((rng.choice(entry["questions"]), {}))
            else:
                labels.append(self._sample_label(slot, rng))
        if labels:
            return [("request", {"labels": words.join_phrases(labels)}), *parts]
        return [("topic", {}), *parts] if situation.must_name_domain else parts

    def _plan_informs(
        self, acts: Sequence[Act], situation: Situation, rng: Random
    ) -> list[tuple[str, dict[str, str]]]:
        domain = self._domains[acts[0][1]]
        asked = set(() if situation.must_name_domain else situation.requested_slots)
        values = {slot: value for _, _, slot, value in acts if value != "dontcare"}
        booking = {slot: values.pop(slot) for slot in list(values) if slot in domain.booking_slots}
        parts: list[tuple[str, dict[str, str]]] = []
        for key, group in (("search", values), ("book", booking)):
            if not group:
                continue
            [(slot, value), *other_pairs], fields = group.items(), {}
            is_variant = rng.random() < _VARIANT_PROBABILITY
            if slot == "name" and not other_pairs:
                parts.append(("name", {"value": value}))
                continue
            if asked == {slot} and len(acts) == 1 and not is_variant:
                parts.append(
                    ("bare_answer", {"value": self._format_value(domain, slot, value, rng)})
                )
                continue
            if group.keys() <= asked:
                key = "answer"
            elif key == "search" and is_variant and self._get_entry(slot).get("is_adjective"):
                fields["adjective"] = group.pop(slot)
            modifiers = [self._sample_modifier(domain, *pair, rng) for pair in group.items()]
            rng.shuffle(modifiers)
            parts.append((key, fields | {"modifiers": _join_modifiers(modifiers)}))
        if slots := [slot for _, _, slot, value in acts if value == "dontcare"]:
            labels = words.join_phrases([self._sample_label(slot, rng) for slot in slots], "or")
            is_bare = asked == set(slots) and not parts and rng.random() > _VARIANT_PROBABILITY
            parts.append(("bare_dontcare" if is_bare else "dontcare", {"labels": labels}))
        return parts

    def _sample_modifier(self, domain: DomainSlots, slot: str, value: str, rng: Random) -> str:
        label, modifiers = self._sample_label(slot, rng), self._get_entry(slot).get("modifiers")
        if value in ("yes", "no", "hotel"):
            modifiers = self._values[value]
        elif not modifiers and words.is_plural(label) and value[-1].isdigit():
            modifiers = self._values["booked_count" if slot in domain.booking_slots else "count"]
        elif slot in domain.ranges and parse_constraint(value).operator != "=":
            modifiers = self._get_entry(slot).get("range") or self._values["range"]
        elif not modifiers:
            modifiers = self._values["modifiers"]
        text = self._format_value(domain, slot, value, rng)
        return fill_template(rng.choice(modifiers), {"label": label, "value": text})

    def _format_value(self, domain: DomainSlots, slot: str, value: str, rng: Random) -> str:
        operator, operands = parse_constraint(value)
        if slot in domain.ranges and operator != "=":
            key = "time " * is_clock_time(operands[0]) + operator
            return rng.choice(self._values[key]).format(*operands)
        if rng.random() < _VARIANT_PROBABILITY:
            if len(value) == 1 and value in "0123456789":
                return NUMBER_WORDS[int(value)]
            if is_clock_time(value) and (hour := int(value[:2])) < 24:
                return f"{(hour - 1) % 12 + 1}{value[2:]} {'am' if hour < 12 else 'pm'}"
        return words.format_noun(value)

    def _sample_label(self, slot: str, rng: Random) -> str:
        return rng.choice(self._get_entry(slot).get("labels") or [words.format_slot(slot)])

    def _get_entry(self, slot: str) -> dict[str, Any]:
        return self._slots.get(normalize_slot_name(slot), {})


def _join_modifiers(modifiers: Sequence[str]) -> str:
    """Put relative clauses last, and join them with "and"."""
    clauses = [text for text in modifiers if text.startswith(("that ", "whose ", "where "))]
    return " ".join([*(text for text in modifiers if text not in clauses), " and ".join(clauses)])


def fill_template(template: str, values: Mapping[str, str]) -> str:
    """Replace each `{field}` of `template`, and make its article and the next noun agree."""

    def fill_field(match: re.Match[str]) -> str:
        article, value = match[1] or "", values[match[2]]
        if value.lower().startswith("the "):
            return value
        return words.add_article(value) if article.lower() in ("a ", "an ") else article + value

    text = re.sub(r"(\b(?i:the|an?) )?{(\w+)}", fill_field, template)
    text = re.sub(r"\b(1|one) people\b", r"\1 person", " ".join(text.split()))
    text = re.sub(r"\b((?:1|one) (?:night|day|ticket|seat|star|hour))s\b", r"\1", text)
    return re.sub(r" (?=[,.?!]|n't\b|'(?:s|m|d|ll|re|ve)\b)", "", text)
