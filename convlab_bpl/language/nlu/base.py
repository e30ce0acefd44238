"""The interface of natural language understanding (NLU), and the user acts that it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from convlab_bpl.dialogues import Act
from convlab_bpl.language.booking import Booking

# Their acts have the domain `general`, and the slot and value `none`.
GENERAL_INTENTS = ("greet", "bye", "thank", "affirm", "negate", "help", "handoff", "repeat")
# The meaning of each intent, which is also part of the language model's prompt. A slot or a value
# that is not mentioned is `none`.
DOMAIN_INTENTS = {
    "inform": "states a slot's value, or with the slot none only the domain, or with the slot "
    "notbook that no booking is needed",
    "request": "asks for the value of a slot or of ref. The value is ?",
    "reqalts": "asks for another entity, with the slot other, later or earlier",
    "book": "asks to book, with the slot other if in addition to an existing booking",
    "cancel": "asks to cancel a booking, with the slot ref if its reference is given",
    "status": "asks about a booking, with the slot ref if its reference is given",
    "options": "asks which entities, or which values of a slot, there are",
    "select": "returns to an earlier offer. The value is its position, or -1 for the previous one",
    "forget": "withdraws a slot, or with the slot none the domain",
    "unclear": "has candidate slots and values, separated by |. The slot domain lists domains",
    "unsupported": "needs something that has no slot or domain. The value is the user's words",
}


@dataclass
class DialogueContext:
    """The state that an NLU may read. Names are the task's, and intents are in lower case."""

    domain: str = ""
    """The active domain, if any."""
    requested_slots: list[str] = field(default_factory=list)
    """The slots of `domain` that the system has requested."""
    system_acts: list[Act] = field(default_factory=list)
    """The system's last turn."""
    constraints: dict[str, dict[str, str]] = field(default_factory=dict)
    """The user's slot values by domain, in order of first mention."""
    offers: dict[str, dict[str, str]] = field(default_factory=dict)
    """The slot values of the current entity, by domain."""
    bookings: Mapping[str, Booking] = field(default_factory=dict)
    """The latest standing booking of each domain."""
    utterances: list[str] = field(default_factory=list)
    """Both speakers' earlier messages, if they are known."""


class NLU(Protocol):
    """Maps messages to user acts. It is thread-safe, and no result depends on its batch."""

    fingerprint: str
    """Identifies the model and the code, for provenance."""

    def parse_utterances(
        self, texts: Sequence[str], contexts: Sequence[DialogueContext]
    ) -> list[list[Act]]:
        """Return the acts of each text, or no acts for a text that is not understood."""
