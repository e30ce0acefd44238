"""Completes a turn that had an `unclear` act with the user's answer to the clarifying question."""

import re
from itertools import product

from convlab_bpl.dialogues import Act
from convlab_bpl.language.nlu.values import normalize_text

_ORDINAL_CUES = ("first|former", "second|latter", "third")
_MORNING_CUES, _EVENING_CUES = r"a\.?m|morning|earlier", r"p\.?m|afternoon|evening|night|later"
_SLOT_CUES = {
    "people": "people|persons?|guests?",
    "stay": "nights?",
    "departure": r"from|start\w*|depart\w*|leav\w*",
    "destination": "to|destination|going",
    "leaveAt": r"leav\w*|depart\w*",
    "arriveBy": r"arriv\w*",
}


def merge_deferred_acts(deferred_acts: list[Act], text: str, new_acts: list[Act]) -> list[Act]:
    """Return `deferred_acts` with the answer in `text`, which the NLU parsed as `new_acts`."""
    acts = [act for act in deferred_acts if act[1] != "general" or act[0] == "unclear"]
    if not acts or any(a[0] in ("bye", "cancel", "forget") or a[2] == "notbook" for a in new_acts):
        return new_acts
    question = next(act for act in acts if act[0] == "unclear")
    _, domain, slot, values = question
    domain_acts = [act for act in new_acts if act[1] != "general" and act[0] != "select"]
    if choice := _find_choice(question, normalize_text(text), new_acts):
        new_acts = [act for act in domain_acts if not _has_same_slot(act, question)]
    if slot == "domain" and choice:
        # The acts are stated for the chosen domain, or else for the first candidate.
        source = choice[1] if any(act[1] == choice[1] for act in acts) else values.split("|")[0]
        acts = [
            [act[0], choice[1] if act[1] == source else act[1], *act[2:]]
            for act in acts
            if act[1] == source or act[1] not in values.split("|")
        ]
        answer = [["inform", choice[1], "none", "none"]] * all(a[1] != choice[1] for a in new_acts)
    elif choice:
        answer = [["inform", domain, *choice]]
    elif domain_acts and slot == "domain":
        return new_acts
    elif domain_acts:
        # An earlier value must not be booked in place of the unclear one.
        answer = [["inform", domain, slot, "unknown"]] * ("|" not in slot)
    elif re.search(r"\b(no|neither)\b", normalize_text(text)):
        return [["negate", "general", "none", "none"]]
    else:
        return acts + [act for act in new_acts if act[0] in ("help", "handoff", "unsupported")]
    acts = [new for act in acts for new in (answer if act == question else [act])]
    acts = [act for act in acts if not any(_has_same_slot(act, new) for new in new_acts)]
    return acts + [act for act in new_acts if act not in acts]


def _has_same_slot(act: Act, other: Act) -> bool:
    slots = set(act[2].split("|")) & set(other[2].split("|")) - {"none"}
    return bool(slots) and act[1] == other[1] and {act[0], other[0]} <= {"inform", "unclear"}


def _find_choice(question: Act, text: str, new_acts: list[Act]) -> tuple[str, str] | None:
    """Return the one (slot, value) of `question` that the answer selects."""
    slots, values = question[2].split("|"), [v for v in question[3].split("|") if v != "none"]
    if not values or any(a[0] == "inform" and _has_same_slot(a, question) for a in new_acts):
        return None
    shared_words = set.intersection(*(set(value.split()) for value in values))
    choices = []
    for index, (slot, value) in enumerate(product(slots, values)):
        cues = [
            *_ORDINAL_CUES[index : index + 1],
            *map(re.escape, set(value.split()) - shared_words),
        ]
        cues += [_SLOT_CUES.get(slot, re.escape(slot))] * (len(slots) > 1)
        if time := re.search(r"(\d\d):\d\d", value):
            cues.append(_EVENING_CUES if int(time[1]) >= 12 else _MORNING_CUES)
        is_affirmed = len(slots) == len(values) == 1 and any(a[0] == "affirm" for a in new_acts)
        is_named = slot == "domain" and any(act[1] == value for act in new_acts)
        if is_affirmed or is_named or re.search(rf"(?<![a-z])({'|'.join(cues) or '(?!)'})\b", text):
            choices.append((slot, value))
    return choices[0] if len(choices) == 1 else None
