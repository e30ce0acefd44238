"""Constructors and queries for the assistant's acts."""

from collections.abc import Iterable

from convlab_bpl.dialogues import Act
from convlab_bpl.language.context import ACT_SLOTS

QUESTION_INTENTS = ("request", "unclear", "which_booking")
PROMPT_INTENTS = (*QUESTION_INTENTS, "reqmore", "offerbook", "select", "confirm_question")
FACT_INTENTS = ("inform", "recommend")
# The values of an inform act that constrain nothing. "" removes the slot's value.
UNCONSTRAINED_VALUES = ("dontcare", "unknown", "")


def make_act(intent: str, domain: str = "general", slot: str = "none", value: str = "none") -> Act:
    """Return an act. Its slot and value default to `none`."""
    return [intent, domain, slot, value]


def has_value(act: Act) -> bool:
    """Return whether `act` informs a value of one of the task's slots."""
    return act[0] == "inform" and act[2] not in ACT_SLOTS and act[3] not in ("none", "?")


def get_domains(acts: Iterable[Act]) -> list[str]:
    """Return the domains of `acts` in order of first mention, except `general`."""
    return list(dict.fromkeys(act[1] for act in acts if act[1] != "general"))


def get_position(act: Act, length: int) -> int | None:
    """Return the index that a `select` act denotes in a list, or None if it is out of range."""
    if not act[3].removeprefix("-").isdecimal() or not 0 < abs(position := int(act[3])) <= length:
        return None
    return position - 1 if position > 0 else length + position
