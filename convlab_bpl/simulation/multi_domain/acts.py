"""Coded dialogue acts: the interface between a space, the tracker, a user and the evaluator."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from convlab_bpl.core.jit import jit, to_int64
from convlab_bpl.simulation.bitsets import has_bit
from convlab_bpl.simulation.multi_domain.schema import GENERAL, VALUE_TYPE
from convlab_bpl.simulation.records import Record, define_record

# CONFIRM repeats a constraint to the user. ConvLab has no such intent, so it decodes to an inform.
INFORM, REQUEST, RECOMMEND, NO_OFFER, BOOK, REQUEST_MORE, BYE, CONFIRM = range(8)
# Intents that people use and the agenda user does not. The system answers CANCEL with CANCEL.
THANK, AFFIRM, NEGATE, REQUEST_ALTERNATIVE, CANCEL = range(8, 13)
# Intents of ConvLab-2's action space. BOOKED reports a booking, and only BOOK creates one.
SELECT, OFFER_BOOK, BOOKED, NO_BOOK, GREET, WELCOME = range(13, 19)
INTENT_COUNT = WELCOME + 1
# ConvLab-2's domain `Booking`. The user and the evaluator each resolve it to their current domain.
BOOKING = GENERAL + 1

# (intent, domain, slot, value)
CodedAct: TypeAlias = tuple[int, int, int, int]
_FIELDS = ("intent", "domain", "slot", "value")


def _define_act_list(capacity: int, **extra_fields: Any) -> np.dtype[Any]:
    return define_record(
        length=np.int64,
        has_booking_flags=np.bool_,  # if false, `is_booking_act` replaces `booking_flags`
        intent=(np.uint8, capacity),
        domain=(np.uint8, capacity),
        slot=(np.uint8, capacity),
        # A value code. For CHOICE, a count. For REFERENCE, a row or a negated value code.
        value=(VALUE_TYPE, capacity),
        row=(VALUE_TYPE, capacity),  # 1 + the row of the entity that the act describes, or 0
        **extra_fields,
    )


# A system turn can hold all of ConvLab-2's acts at once.
USER_CAPACITY, SYSTEM_CAPACITY = 112, 209
USER_ACTS = _define_act_list(USER_CAPACITY)
SYSTEM_ACTS = _define_act_list(SYSTEM_CAPACITY, booking_flags=(np.uint8, SYSTEM_CAPACITY))


@jit
def append_act(acts: Record, intent: int, domain: int, slot: int, value: int) -> None:
    """Append an act to the list `acts`, unless it is full."""
    index = acts.length
    if index < len(acts.intent):
        acts.intent[index], acts.domain[index] = intent, domain
        acts.slot[index], acts.value[index] = slot, value
        acts.row[index] = 0
        acts.length = index + 1


@jit
def append_entity_act(
    acts: Record, intent: int, domain: int, slot: int, value: int, row: int
) -> None:
    """Append a system act that describes or books the entity in `row`."""
    append_act(acts, intent, domain, slot, value)
    acts.row[acts.length - 1] = 1 + row


@jit
def copy_act(acts: Record, source_index: int, target_index: int) -> None:
    """Overwrite the act at `target_index` of the list `acts`."""
    acts.intent[target_index] = acts.intent[source_index]
    acts.domain[target_index] = acts.domain[source_index]
    acts.slot[target_index] = acts.slot[source_index]
    acts.value[target_index] = acts.value[source_index]
    acts.row[target_index] = acts.row[source_index]


@jit
def is_booking_act(schema: Record, intent: int, domain: int, slot: int) -> bool:
    """Return whether ConvLab-2 assigns this system act to its domain `Booking`."""
    concerns_booking = intent == BOOK or has_bit(schema.booking_slots[domain], slot)
    return concerns_booking and not has_bit(schema.has_domain_booking_acts, domain)


@jit
def get_convlab_domain(schema: Record, turn: Record, index: int) -> Any:
    """Return ConvLab-2's domain for act `index` of a system turn. It may be BOOKING."""
    domain = to_int64(turn.domain[index])
    if turn.has_booking_flags:
        return to_int64(BOOKING) if turn.booking_flags[index] else domain
    is_booking = is_booking_act(schema, turn.intent[index], domain, turn.slot[index])
    return to_int64(BOOKING) if is_booking else domain


def read_coded_acts(acts: Record) -> list[CodedAct]:
    """Convert the record `acts` to a list."""
    return list(zip(*(acts[field][: acts["length"]].tolist() for field in _FIELDS), strict=True))


def write_coded_acts(acts: Record, coded_acts: Sequence[CodedAct]) -> None:
    """Overwrite the record `acts`. If `coded_acts` exceeds its capacity, the last acts are kept."""
    coded_acts = coded_acts[-len(acts["intent"]) :]
    acts["length"], acts["row"], acts["has_booking_flags"] = len(coded_acts), 0, False
    for field, column in zip(_FIELDS, zip(*coded_acts, strict=True), strict=False):
        acts[field][: len(coded_acts)] = column
