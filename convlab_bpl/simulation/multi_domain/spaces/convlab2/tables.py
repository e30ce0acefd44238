"""Conversion of ConvLab-2's act names to the integer tables that the kernels read."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from convlab_bpl.dialogues import Act
from convlab_bpl.errors import InputError
from convlab_bpl.goals import Vocabulary
from convlab_bpl.simulation.bitsets import to_bitset
from convlab_bpl.simulation.multi_domain import acts
from convlab_bpl.simulation.multi_domain.schema import (
    ACT_SLOT_COUNT,
    GENERAL,
    MAX_DOMAINS,
    MAX_SLOTS,
    NO_VALUE,
    REFERENCE,
    Schema,
)
from convlab_bpl.simulation.multi_domain.spaces.convlab2 import names
from convlab_bpl.simulation.multi_domain.spaces.convlab2.belief import MAX_MATCHES
from convlab_bpl.simulation.records import define_record, pack_tables

_INTENTS = {
    "Inform": acts.INFORM,
    "Request": acts.REQUEST,
    "Recommend": acts.RECOMMEND,
    "NoOffer": acts.NO_OFFER,
    "Select": acts.SELECT,
    "OfferBook": acts.OFFER_BOOK,
    "OfferBooked": acts.BOOKED,
    "Book": acts.BOOKED,
    "NoBook": acts.NO_BOOK,
    "bye": acts.BYE,
    "greet": acts.GREET,
    "reqmore": acts.REQUEST_MORE,
    "welcome": acts.WELCOME,
    "thank": acts.THANK,
}
NO_FEATURE = -1


class ActTemplate(NamedTuple):
    """A delexicalized act, parsed from a name such as `Hotel-Inform-Phone-1`."""

    intent: int
    domain: int
    """A domain index, or `BOOKING` for the acts of ConvLab-2's `Booking` domain."""
    slot: int
    rank: int
    """The zero-based index of the matching row that supplies the value."""


class ActNameParser:
    """Parse act names into `ActTemplate`s."""

    def __init__(self, schema: Schema, decode_act: Callable[[acts.CodedAct, bool], Act]) -> None:
        self._domains = {name.capitalize(): index for index, name in enumerate(schema.domain_names)}
        self._domains |= {"general": GENERAL, "Booking": acts.BOOKING}
        slots = [*range(len(schema.slots)), *range(REFERENCE, ACT_SLOT_COUNT)]
        self._slots = {
            decode_act((acts.INFORM, 0, slot, NO_VALUE), False)[2]: slot for slot in slots
        }
        self._slots["Time"] = schema.slots.index(schema.time)
        self._duration = schema.slots.index(schema.duration)

    def __call__(self, name: str) -> ActTemplate:
        try:
            domain, intent, slot, value = name.split("-")
            slot_index = (
                self._duration if (domain, slot) == ("Train", "Time") else self._slots[slot]
            )
            rank = 0 if value in ("?", "none") else range(1, MAX_MATCHES + 1).index(int(value))
            return ActTemplate(_INTENTS[intent], self._domains[domain], slot_index, rank)
        except (KeyError, ValueError) as error:
            raise InputError(
                "expected a ConvLab-2 act name such as 'Hotel-Inform-Phone-1', with a rank of "
                f"1 to {MAX_MATCHES}, got {name!r}"
            ) from error


def parse_action(action: str, parser: ActNameParser) -> list[ActTemplate]:
    """Return the acts of `action`, grouped by domain and intent as in ConvLab-2."""
    templates = [parser(name) for name in action.split(";")]
    prefixes = [template[:2] for template in templates]
    return sorted(templates, key=lambda template: prefixes.index(template[:2]))


def build_action_masks(schema: Schema, actions: Sequence[Sequence[ActTemplate]]) -> np.ndarray:
    """Return the action mask for each active domain, shape `(GENERAL + 1, action_count)`.

    It allows that domain's acts, the general acts, and the `Booking` acts if the domain uses them.
    """
    masks = np.zeros((GENERAL + 1, len(actions)), bool)
    booking_domains = [
        index
        for index, domain in enumerate(schema.domains)
        if domain.booking_slots and not domain.has_domain_booking_acts
    ]
    for domain in range(GENERAL + 1):
        valid_domains = {domain, GENERAL, acts.BOOKING if domain in booking_domains else GENERAL}
        masks[domain] = [all(act.domain in valid_domains for act in action) for action in actions]
    return masks


def build_tables(
    schema: Schema,
    vocabulary: Vocabulary,
    actions: Sequence[Sequence[ActTemplate]],
    parser: ActNameParser,
) -> np.ndarray:
    """Return all tables that the kernels need, packed in an array of one record."""
    get_domain_index, get_slot_index = schema.domain_names.index, schema.slots.index
    templates = np.zeros(
        (len(actions), max(map(len, actions))),
        define_record(**dict.fromkeys(ActTemplate._fields, np.int8)),
    )
    for row, action in zip(templates, actions, strict=True):
        row[: len(action)] = action

    # The nth mention of a slot in a turn sets its nth feature, whichever row the value came from.
    shape = (acts.INTENT_COUNT, acts.BOOKING + 1, ACT_SLOT_COUNT)
    first_feature, last_feature = np.full((2, 2, *shape), NO_FEATURE, np.int16)
    speaker_acts = [(0, act) for act in names.USER_ACTS] + [(1, act) for act in names.SYSTEM_ACTS]
    for feature, (speaker, name) in enumerate(speaker_acts):
        *act_key, rank = parser(name)
        last_feature[speaker, *act_key] = feature
        first_feature[speaker, *act_key] = feature - rank

    slot_feature = np.zeros((MAX_DOMAINS, MAX_SLOTS), np.int16)
    slot_keys = [(domain, slot) for domain, slots in names.CONSTRAINTS.items() for slot in slots]
    slot_offset = len(names.USER_ACTS) + len(actions)
    for feature, (domain, slot) in enumerate(slot_keys, slot_offset):
        slot_feature[get_domain_index(domain), get_slot_index(slot)] = feature
    return pack_tables(
        **{field: templates[field] for field in ActTemplate._fields},
        act_count=np.array([len(action) for action in actions]),
        first_feature=first_feature,
        last_feature=last_feature,
        slot_feature=slot_feature,
        first_match_feature=np.array(slot_offset + len(slot_keys) + len(names.COUNTED_DOMAINS)),
        counted_domains=np.array([get_domain_index(domain) for domain in names.COUNTED_DOMAINS]),
        counted_domain_set=np.array(to_bitset(*map(get_domain_index, names.COUNTED_DOMAINS))),
        hospital=np.array(get_domain_index("hospital")),
        phone=np.array(get_slot_index("phone")),
        # The value that remains in an act when ConvLab-2 has none to substitute.
        placeholder=np.array(vocabulary.get("1", NO_VALUE)),
        # ConvLab-2's tracker normalizes this type to a misspelling, which matches no row.
        misspelling=np.array(
            [vocabulary.get(f"{word} sports", NO_VALUE) for word in ("multiple", "mutliple")]
        ),
    )
