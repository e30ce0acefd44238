"""Restricts a user turn to what ConvLab's trackers represent: one value for each slot."""

import re

from convlab_bpl.data.tables.numbers import parse_number
from convlab_bpl.dialogues import Act
from convlab_bpl.language.constraints import parse_constraint
from convlab_bpl.language.context import Context
from convlab_bpl.language.nlu.values import Lexicon, SlotEntry, SlotType
from convlab_bpl.tasks.multiwoz.schema import DOMAINS
from convlab_bpl.tasks.own.ranges import parse_interval

_GENERAL_INTENTS = ("greet", "bye", "thank", "affirm", "negate")


def restrict_acts(acts: list[Act], lexicon: Lexicon, text: str, state: Context) -> list[Act]:
    """Return the part of a user turn that ConvLab can represent, which includes its domains."""
    results = []
    for intent, domain, slot, value in acts:
        entry = lexicon.slots.get((domain, slot))
        if intent in _GENERAL_INTENTS:
            results.append((intent, "general", "none", "none"))
        elif domain not in DOMAINS:
            continue
        elif intent == "inform" and entry:
            constraints = [act[3] for act in acts if act[:3] == [intent, domain, slot]]
            current_value = state.constraints.get(domain, {}).get(slot)
            value = _select_value(entry, constraints, current_value)
            # MultiWOZ's corpus and goals label "I don't need parking" as `no`.
            value = "no" if value == "dontcare" and _is_unneeded(entry, text) else value
            results.append((intent, domain, slot if value else "none", value or "none"))
            # A booking needs this value, so a policy would request it without end.
            if entry.is_booking and value == current_value == "dontcare":
                results.append(("inform", domain, "notbook", "none"))
        elif intent == "forget" and entry:
            results.append(("inform", domain, slot, "dontcare"))
        elif intent == "status":
            results.append(("request", domain, "ref", "?"))
        elif intent in ("inform", "request", "reqalts"):
            results.append((intent, domain, slot, value))
        # As in MultiWOZ's labels, "I need to book a train" only opens a search.
        elif intent == "cancel" or (intent == "book" and domain in state.constraints):
            results.append((intent, domain, "none", "none"))
        else:
            results.append(("inform", domain, "none", "none"))
    # An act that only names its domain is redundant beside another act of that domain.
    main_acts = [act for act in results if (act[0], act[2]) != ("inform", "none")]
    domains = {act[1] for act in main_acts}
    return [list(a) for a in dict.fromkeys(results) if a in main_acts or a[1] not in domains]


def _is_unneeded(entry: SlotEntry, text: str) -> bool:
    names = "|".join((entry.label, *entry.aliases))
    pattern = rf"(?i)(n't|not|no) (need|have to)\b[^.?!]*\b({names})"
    return entry.value_type == SlotType.BOOLEAN and bool(re.search(pattern, text))


def _select_value(entry: SlotEntry, constraints: list[str], current_value: str | None) -> str:
    """Return a value that meets all `constraints`, `dontcare` to withdraw one, or else ""."""
    # A train's time is itself a bound, so it cannot stand for the opposite one.
    is_bound = entry.domain == "train" and entry.role in ("start", "end")
    values: list[str] = []
    for operator, operands in map(parse_constraint, constraints):
        if operator in ("=", "between") or (operator in ("<=", ">=") and not is_bound):
            values += reversed(operands) if entry.role == "end" else operands
    if not (values or is_bound):
        values = [value for value in entry.values if _matches_constraints(value, constraints)]
        values = values if len(values) == 1 else []
    is_withdrawn = current_value and not _matches_constraints(current_value, constraints)
    default = "dontcare" if is_withdrawn and not entry.is_booking else ""
    return next((value for value in values if _matches_constraints(value, constraints)), default)


def _matches_constraints(value: str, constraints: list[str]) -> bool:
    """Return whether no negation or bound of `constraints` excludes `value`."""
    for constraint in constraints:
        operator, operands = parse_constraint(constraint)
        lowest, highest = parse_interval(constraint)
        is_outside = parse_number(value) < lowest or parse_number(value) > highest
        if (operator == "!=" and value in operands) or (operator not in ("=", "!=") and is_outside):
            return False
    return True
