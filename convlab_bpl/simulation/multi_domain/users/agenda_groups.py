"""Grouping of the system's acts by domain and intent, as the agenda user processes them."""

import numpy as np

from convlab_bpl.core.jit import jit, to_int64
from convlab_bpl.simulation.bitsets import has_bit
from convlab_bpl.simulation.multi_domain.acts import (
    BOOK,
    BOOKED,
    BOOKING,
    CONFIRM,
    INFORM,
    NO_OFFER,
    SYSTEM_CAPACITY,
    get_convlab_domain,
)
from convlab_bpl.simulation.multi_domain.schema import (
    CHOICE,
    GENERAL,
    MAX_SLOTS,
    NO_SLOT,
    REFERENCE,
)
from convlab_bpl.simulation.records import Record, define_record

NO_INDEX = -1
# Groups are ordered by their first acts. One record is reused for all environments.
ACT_GROUPS = define_record(
    count=np.int64,
    intent=(np.int64, SYSTEM_CAPACITY),
    domain=(np.int64, SYSTEM_CAPACITY),  # may be BOOKING
    # Linked lists of indices into the turn. A group with only unknown slots starts at NO_INDEX.
    first_index=(np.int64, SYSTEM_CAPACITY),
    last_index=(np.int64, SYSTEM_CAPACITY),
    next_index=(np.int64, SYSTEM_CAPACITY),  # for each act, the next act of its group
)


@jit
def group_acts(groups: Record, schema: Record, turn: Record) -> None:
    """Write the act groups of `turn` to `groups`. The user ignores general acts, so skip them."""
    count = 0
    for index in range(turn.length):
        intent, domain, slot = (
            to_int64(turn.intent[index]),
            get_convlab_domain(schema, turn, index),
            turn.slot[index],
        )
        if domain == GENERAL:
            continue
        if slot == CHOICE and turn.value[index] == 0:
            intent, slot = to_int64(NO_OFFER), np.uint8(NO_SLOT)
        elif intent in (CONFIRM, BOOK):
            intent = to_int64(INFORM if intent == CONFIRM else BOOKED)
        group = count - 1
        while group >= 0 and (groups.intent[group] != intent or groups.domain[group] != domain):
            group -= 1
        if group < 0:
            group, count = count, count + 1
            groups.intent[group], groups.domain[group] = intent, domain
            groups.first_index[group] = NO_INDEX
        if domain == BOOKING or _is_known_slot(schema, domain, slot):
            if groups.first_index[group] == NO_INDEX:
                groups.first_index[group] = index
            else:
                groups.next_index[groups.last_index[group]] = index
            groups.last_index[group], groups.next_index[index] = index, NO_INDEX
    groups.count = count


@jit
def _is_known_slot(schema: Record, domain: int, slot: int) -> bool:
    """Return whether ConvLab-2's table of system slots lists `slot` for `domain`."""
    if slot < MAX_SLOTS:
        return bool(
            slot != schema.name
            or has_bit(schema.user_informable[domain] | schema.requests[domain], slot)
        )
    if slot == CHOICE:
        return has_bit(schema.has_checked_answers, domain)
    return bool(slot == NO_SLOT or (slot == REFERENCE and schema.booking_slots[domain] != 0))
