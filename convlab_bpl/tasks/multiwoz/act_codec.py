"""Converts between coded acts and ConvLab-2's `[intent, domain, slot, value]`."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from convlab_bpl.dialogues import Act
from convlab_bpl.goals import Vocabulary
from convlab_bpl.goals.text import normalize_slot_name
from convlab_bpl.simulation.multi_domain.acts import (
    BOOK,
    BOOKED,
    BOOKING,
    CodedAct,
    is_booking_act,
)
from convlab_bpl.simulation.multi_domain.schema import (
    GENERAL,
    NO_SLOT,
)
from convlab_bpl.simulation.records import Record
from convlab_bpl.tasks.act_names import INTENTS, SPECIAL_SLOTS, decode_value, encode_acts
from convlab_bpl.tasks.multiwoz.schema import (
    CAR,
    DOMAINS,
    DURATION,
    PHONE,
    PRICE_RANGE,
    SLOTS,
    TAXI,
    TICKET_PRICE,
    TIME,
    TRAIN,
    TYPE,
)
from convlab_bpl.tasks.multiwoz.values import ValueEncoder

_DOMAINS = dict(enumerate(domain.capitalize() for domain in DOMAINS)) | {GENERAL: "general"}
# fmt: off
_SLOTS = dict(enumerate((
    "Name", "Area", "Price", "Type", "Food", "Stars", "Internet", "Parking", "Department",
    "Depart", "Dest", "Leave", "Arrive", "Day", "People", "Stay", "Time",
    "Addr", "Post", "Phone", "Fee", "Id", "Time", "Ticket", "Car",
))) | SPECIAL_SLOTS
# fmt: on
_DOMAIN_CODES = {domain: code for code, domain in enumerate(DOMAINS)}
# Acts and belief states name slots differently. In an act, `Price` is the price range.
_SLOT_CODES = {
    normalize_slot_name(name): code for code, name in (*enumerate(SLOTS), *_SLOTS.items())
}
_SLOT_CODES |= {"time": TIME, "taxitypes": CAR, "taxiphone": PHONE}
_TRAIN_SLOTS = {TIME: DURATION, PRICE_RANGE: TICKET_PRICE}


class ActDecoder:
    """Decodes a coded act to ConvLab-2's names, caching each `(intent, domain, slot)` prefix."""

    def __init__(self, schema: Record, vocabulary: Vocabulary) -> None:
        self._schema, self._vocabulary = schema, vocabulary
        self._prefixes: dict[tuple[int, int, int, bool], tuple[str, str, str]] = {}

    def __call__(self, act: CodedAct, by_system: bool) -> Act:
        intent, domain, slot, value = act
        if (key := (intent, domain, slot, by_system)) not in self._prefixes:
            self._prefixes[key] = self._decode_prefix(*key)
        return [
            *self._prefixes[key],
            decode_value(self._vocabulary.id_to_value, slot, value, by_system),
        ]

    def _decode_prefix(
        self, intent: int, domain: int, slot: int, by_system: bool
    ) -> tuple[str, str, str]:
        if by_system and (domain == BOOKING or is_booking_act(self._schema, intent, domain, slot)):
            return "Book" if intent in (BOOK, BOOKED) else INTENTS[intent], "Booking", _SLOTS[slot]
        name = "Book" if intent == BOOK and not by_system else INTENTS[intent]
        return name, _DOMAINS[domain], _SLOTS[slot]


@lru_cache(maxsize=1024)
def encode_slot(domain: int | None, name: str) -> int:
    """Return the code of the slot that an act or a belief state calls `name`, or NO_SLOT."""
    slot = _SLOT_CODES.get(normalize_slot_name(name).removeprefix("book"), NO_SLOT)
    if domain == TAXI and slot == TYPE:  # ConvLab-3's name for `car type`
        return CAR
    return _TRAIN_SLOTS.get(slot, slot) if domain == TRAIN else slot


def encode_user_acts(
    acts: Iterable[Sequence[Any]], value_encoder: ValueEncoder, none_is_value: bool = False
) -> list[CodedAct]:
    """Encode MultiWOZ user acts.

    From an NLU, `none` means no value. `none_is_value` keeps it as a value, because ConvLab-2's
    user can choose it from the options of a `Select` act.
    """
    return encode_acts(acts, _DOMAIN_CODES, encode_slot, value_encoder.encode_value, none_is_value)
