"""Converts between coded acts and act names, for every multi-domain task."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from convlab_bpl.dialogues import Act
from convlab_bpl.goals import REQUESTED, Ontology
from convlab_bpl.simulation.multi_domain.acts import (
    AFFIRM,
    BOOK,
    BOOKED,
    BYE,
    CANCEL,
    CONFIRM,
    GREET,
    INFORM,
    NEGATE,
    NO_BOOK,
    NO_OFFER,
    OFFER_BOOK,
    RECOMMEND,
    REQUEST,
    REQUEST_ALTERNATIVE,
    REQUEST_MORE,
    SELECT,
    THANK,
    WELCOME,
    CodedAct,
)
from convlab_bpl.simulation.multi_domain.schema import (
    CHOICE,
    EARLIER,
    GENERAL,
    LATER,
    MAX_SLOTS,
    NO_SLOT,
    NO_VALUE,
    NOT_BOOKING,
    OTHER,
    REFERENCE,
)

INTENTS = {
    INFORM: "Inform",
    CONFIRM: "Inform",
    REQUEST: "Request",
    RECOMMEND: "Recommend",
    NO_OFFER: "NoOffer",
    BOOK: "OfferBooked",
    REQUEST_MORE: "reqmore",
    BYE: "bye",
    THANK: "thank",
    AFFIRM: "affirm",
    NEGATE: "negate",
    REQUEST_ALTERNATIVE: "reqalts",
    CANCEL: "Cancel",
    SELECT: "Select",
    OFFER_BOOK: "OfferBook",
    BOOKED: "OfferBooked",
    NO_BOOK: "NoBook",
    GREET: "greet",
    WELCOME: "welcome",
}
SPECIAL_SLOTS = {
    REFERENCE: "Ref",
    NO_SLOT: "none",
    NOT_BOOKING: "NotBook",
    CHOICE: "Choice",
    OTHER: "Other",
    LATER: "Later",
    EARLIER: "Earlier",
}
DONTCARE_SYNONYMS = ("dont care", "don't care", "do n't care", "do nt care", "do not care", "any")
_GENERAL_INTENTS = {"bye": BYE, "greet": GREET, "thank": THANK, "affirm": AFFIRM, "negate": NEGATE}
_SLOTLESS_INTENTS = {"nooffer": NO_OFFER, "book": BOOK, "cancel": CANCEL}
_INFORM_INTENTS = ("inform", "recommend", "offerbook", "offerbooked")


def decode_value(id_to_value: Sequence[str], slot: int, value: int, by_system: bool) -> str:
    """Return the text of an act's value code. A booking reference is its entity's row index."""
    if slot == CHOICE:
        return str(value) if by_system else "any"
    if slot == REFERENCE and by_system and value >= 0:
        return f"{value:08}"
    return id_to_value[abs(value)]


class OntologyDecoder:
    """Decodes a coded act to the ontology's names. `id_to_value` is not copied, so it may grow."""

    def __init__(self, ontology: Ontology, id_to_value: Sequence[str]) -> None:
        self._intents = INTENTS | {BOOK: "Book"}
        self._domains = dict(enumerate(ontology.domains)) | {GENERAL: "general"}
        self._slots = dict(enumerate(ontology.slots)) | SPECIAL_SLOTS
        self._id_to_value = id_to_value

    def __call__(self, act: CodedAct, by_system: bool) -> Act:
        intent, domain, slot, value = act
        text = decode_value(self._id_to_value, slot, value, by_system)
        return [self._intents[intent], self._domains[domain], self._slots[slot], text]


def encode_acts(
    acts: Iterable[Sequence[Any]],
    domain_codes: Mapping[str, int],
    encode_slot: Callable[[int | None, str], int],
    encode_value: Callable[[int, int, str], int],
    none_is_value: bool,
) -> list[CodedAct]:
    """Encode user acts. An unsupported act keeps only its domain, or is dropped without one.

    Args:
        acts: Each is `[intent, domain, slot, value]`.
        domain_codes: The code of each lower-case domain name.
        encode_slot: Returns the code for a domain code (None if unknown) and a slot name.
        encode_value: Returns the code for a domain code, a slot code and a value.
        none_is_value: Whether an inform whose value is NO_VALUE keeps its slot.
    """
    coded_acts = []
    for intent, domain_name, slot_name, value in acts:
        intent, domain = str(intent).lower(), domain_codes.get(str(domain_name).lower())
        slot = encode_slot(domain, str(slot_name))
        if intent in _GENERAL_INTENTS:
            coded_acts.append((_GENERAL_INTENTS[intent], GENERAL, NO_SLOT, NO_VALUE))
        elif domain is None:
            continue
        elif intent == "reqalts":
            coded_acts.append((REQUEST_ALTERNATIVE, domain, max(slot, OTHER), NO_VALUE))
        elif intent == "request" and slot <= REFERENCE:
            coded_acts.append((REQUEST, domain, slot, REQUESTED))
        elif intent in _INFORM_INTENTS:
            code = encode_value(domain, slot, str(value)) if slot < MAX_SLOTS else NO_VALUE
            is_empty = slot < MAX_SLOTS and (
                code == REQUESTED or (code == NO_VALUE and not none_is_value)
            )
            coded_acts.append((INFORM, domain, NO_SLOT if is_empty else slot, code))
        else:
            coded_acts.append((_SLOTLESS_INTENTS.get(intent, INFORM), domain, NO_SLOT, NO_VALUE))
    return coded_acts
