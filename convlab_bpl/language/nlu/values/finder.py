"""Finds the mentions of slot values in a message, with the slots that each may fill."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from convlab_bpl.language.nlu.base import DialogueContext
from convlab_bpl.language.nlu.values.lexicon import Lexicon, SlotEntry, SlotType
from convlab_bpl.language.nlu.values.operands import is_plausible, resolve_operands
from convlab_bpl.language.nlu.values.phrases import PhraseIndex, PhraseMatch, normalize_text
from convlab_bpl.language.nlu.values.quantities import Quantity, QuantityParser
from convlab_bpl.language.nlu.values.words import COMMON_WORDS, get_words


class Candidate(NamedTuple):
    """A slot that a mention may fill. Several `values` are ambiguous, and none is impossible."""

    domain: str
    slot: str
    values: tuple[str, ...]
    """Act values, in the syntax of `constraints.py`."""


class Mention(NamedTuple):
    """A value, whose span includes its unit and bound. A foreign unit has no `candidates`."""

    start: int
    stop: int
    value_type: SlotType
    unit: str
    candidates: tuple[Candidate, ...]
    operator: str = "="


class ValueFinder:
    """Finds a lexicon's values, numbers, prices, times and days. It is thread-safe."""

    def __init__(self, lexicon: Lexicon) -> None:
        entries = [entry for entry in lexicon.slots.values() if entry.is_informable]
        self.lexicon, self._numeric_entries = lexicon, [e for e in entries if e.literals]
        self._phrases = PhraseIndex(
            (phrase, (entry, value)) for entry in entries for phrase, value in entry.iter_phrases()
        )
        self._quantities = QuantityParser({e.unit or e.currency for e in entries} - {""})

    def find_mentions(self, text: str, context: DialogueContext) -> list[Mention]:
        """Return the mentions in `text` from left to right. They do not overlap."""
        matches = self._phrases.find_phrases(text)
        mentions = [mention for match in matches if (mention := _convert_match(match, text))]
        remainder = mask_spans(text, [mention[:2] for mention in mentions])
        quantities = self._quantities.find_quantities(remainder)
        # In "10:15, not 6 in the evening", the evening is no cue for the first time.
        cues = normalize_text(mask_spans(remainder, quantities))
        days = [
            q for q in quantities.values() if q.value_type == SlotType.DAY and q.operator == "="
        ]
        weekday = next((day.numbers[0] for day in days if day.numbers), None)
        for span, quantity in quantities.items():
            if weekday is not None and quantity in days and not quantity.numbers:
                continue  # "Friday the 5th" needs no calendar.
            operands = {}
            for entry in self._numeric_entries:
                values = resolve_operands(quantity, entry, cues, context, weekday)
                if values is not None:
                    operands[entry] = values
            mention = _convert_quantity(span, quantity, operands, normalize_text(text), context)
            if mention.candidates or mention.unit not in ("", "daypart"):
                mentions.append(mention)
        return sorted(mentions)


def mask_spans(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """Return `text` with a placeholder of equal length for each span."""
    for start, stop in spans:
        text = text[:start] + "_".ljust(stop - start) + text[stop:]
    return text


def _convert_match(match: PhraseMatch[tuple[SlotEntry, str]], text: str) -> Mention | None:
    """Return the mention of a phrase, or None if it is used as an ordinary word."""
    start, stop = match.start, match.stop
    surface, before = text[start:stop].lower(), normalize_text(text[max(0, start - 40) : start])
    if text[stop : stop + 6].lower() == " than ":  # "cheaper than 20"
        return None
    # A value such as "IT", "The Place" or "B" needs evidence that it is no ordinary word.
    is_letter = len(surface) == 1 and surface.isascii()
    is_common = all({word, word.removesuffix("s")} & COMMON_WORDS for word in surface.split())
    is_capitalized = text[start].isupper() and surface != "i" and before[-1:].isalnum()
    is_last = text[stop:].lstrip()[:1] in ("", ".", "!")
    is_answer = text.strip(" .!").lower().removeprefix("the ") == surface
    is_answer &= surface not in get_words("replies")
    is_sought = is_last and before.endswith(tuple(get_words("name_cues")))
    is_value = not (is_letter or is_common) or is_capitalized or is_answer or is_sought
    values: dict[SlotEntry, list[str]] = defaultdict(list)
    for entry, value in dict.fromkeys(match.payloads):
        if is_value or before.removesuffix(" the").endswith(entry.labels):
            values[entry].append(value)
    candidates = []
    for entry, options in values.items():
        exact_values = [value for value in options if value.lower() == surface]
        candidates.append(Candidate(entry.domain, entry.name, tuple(exact_values[:1] or options)))
    return (
        Mention(start, stop, next(iter(values)).value_type, "", tuple(candidates))
        if values
        else None
    )


def _convert_quantity(
    span: tuple[int, int],
    quantity: Quantity,
    operands: dict[SlotEntry, list[str]],
    text: str,
    context: DialogueContext,
) -> Mention:
    """Return the mention of `quantity`, for the slots of `operands` that it is likely to fill."""
    operator = "=" if quantity.operator in ("+", "until") else quantity.operator
    plausible_entries = [entry for entry in operands if is_plausible(quantity, entry)]
    candidates = []
    for entry, values in operands.items():
        is_named = any(label.lower().removesuffix("s") in text for label in entry.labels)
        is_fallback = entry.is_range and all(e.domain != entry.domain for e in plausible_entries)
        is_expected = is_named or entry.name in context.requested_slots
        if entry in plausible_entries or is_expected or is_fallback:
            # "A boat for 4 people" needs at least 4 seats.
            is_capacity = entry.is_range and entry.unit == "person" and not is_named
            slot_operator = ">=" if is_capacity and operator == "=" else operator
            constraints = tuple(entry.format_constraint(slot_operator, v) for v in values)
            candidates.append(Candidate(entry.domain, entry.name, constraints))
    is_count = quantity.unit and {entry.value_type for entry in operands} == {SlotType.COUNT}
    value_type = SlotType.COUNT if is_count else quantity.value_type
    return Mention(*span, value_type, quantity.unit, tuple(candidates), operator)
