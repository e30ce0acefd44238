"""Validates and normalizes the acts of a language model or a ConvLab NLU."""

from collections.abc import Iterable
from copy import copy

import regex

from convlab_bpl.dialogues import Act
from convlab_bpl.language.constraints import parse_constraint
from convlab_bpl.language.context import ACT_SLOTS
from convlab_bpl.language.nlu.base import DOMAIN_INTENTS, GENERAL_INTENTS, DialogueContext
from convlab_bpl.language.nlu.values.finder import ValueFinder, mask_spans
from convlab_bpl.language.nlu.values.lexicon import Lexicon, SlotEntry, SlotType
from convlab_bpl.language.nlu.values.phrases import normalize_text

# "Does n't really matter" and "no preference", as folded text.
_DONTCARE = regex.compile(
    r"dontcare|any|not really|(?:\w* ?nt|.*\bnot?)\b.*\b"
    r"(?:care|matter|mind|preference|particular).*"
)
_NEGATION = regex.compile(r"(?i)\b(?:not|no|non|without|except|but|other than|false)\b|n't\b|!=")
# The tracker resolves these.
_REFERENCE = regex.compile(r".*\bsame\b.*|the (?:hotel|restaurant|attraction)")


class ActNormalizer:
    """Converts acts with a task's names and free-text values to acts of `base.py`."""

    def __init__(self, lexicon: Lexicon) -> None:
        self._lexicon, self._finder = lexicon, ValueFinder(lexicon)

    def normalize_acts(self, acts: Iterable[Act], context: DialogueContext) -> list[Act]:
        """Return valid acts. What the task lacks is `unsupported`, and a bad value is `unclear`."""
        results = [self._normalize_act(act, context) for act in acts]
        unique_acts = [list(act) for act in dict.fromkeys(map(tuple, results)) if act]
        # A courtesy beside a request needs no answer, and "Thanks, goodbye" is a goodbye.
        return [act for act in unique_acts if act[0] not in ("greet", "thank")] or unique_acts[:1]

    def _normalize_act(self, act: Act, context: DialogueContext) -> Act:
        """Return the valid form of `act`, or an empty list if it has none."""
        intent, domain, slot, value = act
        entry = self._lexicon.slots.get((domain, slot))
        if intent in GENERAL_INTENTS:
            return [intent, "general", "none", "none"]
        if domain in ("general", "") and domain not in self._lexicon.domains:
            return [intent, "general", "none", value] if intent == "unsupported" else []
        if domain not in self._lexicon.domains:
            return ["unsupported", "general", "none", domain]
        if intent == "unsupported" or not (entry or slot in ACT_SLOTS):
            text = slot if value in ("", "?", "none", "yes") and slot != "none" else value
            return ["unsupported", domain, "none", text]
        if intent == "inform" and entry:
            return self._normalize_inform(entry, value, context)
        if intent == "request" and slot != "none":
            return [intent, domain, slot, "?"]
        if intent == "select" and regex.fullmatch(r"-?\d{1,3}", value):
            return [intent, domain, "none", value]
        if intent in DOMAIN_INTENTS and intent not in ("request", "select", "unclear"):
            slot = "other" if (intent, slot) == ("reqalts", "none") else slot
            return [intent, domain, slot, value if slot == "ref" and value else "none"]
        return ["inform", domain, "none", "none"]

    def _normalize_inform(self, entry: SlotEntry, value: str, context: DialogueContext) -> Act:
        domain, slot, text = entry.domain, entry.name, normalize_text(value)
        if not entry.is_informable:
            return ["unsupported", domain, "none", f"{entry.label} {value}"]
        if _DONTCARE.fullmatch(text):
            return ["inform", domain, slot, "dontcare"]
        if _REFERENCE.fullmatch(text):
            return ["inform", domain, slot, text]
        if entry.value_type == SlotType.BOOLEAN:
            # In ConvLab's acts, an amenity without a value is required.
            negation_count = len(_NEGATION.findall(value))
            return ["inform", domain, slot, "no" if negation_count % 2 else "yes"]
        if value in entry.values:
            return ["inform", domain, slot, value]
        if text in ("", "none", "?", "not mentioned"):
            return ["inform", domain, "none", "none"]
        return self._parse_value(entry, value, context)

    def _parse_value(self, entry: SlotEntry, text: str, context: DialogueContext) -> Act:
        """Return the act for `text`, which is free text for the slot of `entry`."""
        domain, slot = entry.domain, entry.name
        is_negated, text = text.startswith("!="), text.removeprefix("!=")
        context = copy(context)
        context.requested_slots = [slot]
        mentions, values = self._finder.find_mentions(text, context), []
        if not all(mention.candidates for mention in mentions):
            return ["unsupported", domain, "none", text]
        for candidate in (c for m in mentions for c in m.candidates if c[:2] == (domain, slot)):
            if len(candidate.values) != 1:
                return ["unclear", domain, slot, "|".join(candidate.values) or "none"]
            values.append(candidate.values[0])
        if values and _NEGATION.search(mask_spans(text, [mention[:2] for mention in mentions])):
            is_negated = not is_negated
        if not values and entry.value_type in (SlotType.CATEGORICAL, SlotType.NAME):
            # Part of a value, or else one that the table lacks, for which nothing is offered.
            values = [v for v in entry.values if f" {normalize_text(text)} " in f" {v.lower()} "]
            values = values if len(values) == 1 else [text.lower()]
        has_bound = any(v not in entry.values and parse_constraint(v)[0] != "=" for v in values)
        if not values or (has_bound and (is_negated or len(values) > 1)):
            return ["unclear", domain, slot, "none"]
        operator = "!=" if is_negated else ""
        return ["inform", domain, slot, operator + "|".join(dict.fromkeys(values))]
