"""The agenda: the stack of acts that the agenda user has yet to emit."""

import numpy as np

from convlab_bpl.core.jit import jit, to_int64
from convlab_bpl.simulation.bitsets import has_bit, to_bit
from convlab_bpl.simulation.multi_domain.acts import BYE, INFORM, REQUEST, USER_CAPACITY, append_act
from convlab_bpl.simulation.multi_domain.schema import (
    DONT_CARE,
    GENERAL,
    MAX_SLOTS,
    NO_SLOT,
    NO_VALUE,
    VALUE_TYPE,
)
from convlab_bpl.simulation.records import Record, define_record
from convlab_bpl.simulation.rng import sample_uniform

AGENDA = define_record(
    seed=np.int64,
    push_count=np.int64,  # acts pushed in reply to the system's last turn
    current_domain=np.int64,  # the domain that a `Booking` act refers to, or GENERAL
    # The stack. A key packs an act's intent, domain and slot into one integer, for fast search.
    length=np.int64,
    keys=(np.uint16, USER_CAPACITY),
    values=(VALUE_TYPE, USER_CAPACITY),
)
_SLOT_RADIX, _DOMAIN_RADIX = 64, 16

COREFERENCE_PROBABILITY = 0.3
MAX_ACTS_PER_TURN = 4
MAX_BOOKING_SLOTS_PER_TURN = 10


@jit
def _encode_key(intent: int, domain: int, slot: int) -> int:
    return (intent * _DOMAIN_RADIX + domain) * _SLOT_RADIX + slot


@jit
def push_act(
    agenda: Record, schema: Record, intent: int, domain: int, slot: int, value: int
) -> None:
    """Push an act. Acts below it with the same value may become references ("the same day")."""
    remove_act(agenda, intent, domain, slot)
    if has_bit(schema.referring, slot):
        for index in range(agenda.length):
            is_repeated = agenda.values[index] == value and agenda.keys[index] % _SLOT_RADIX == slot
            if is_repeated and sample_uniform(agenda) < COREFERENCE_PROBABILITY:
                agenda.values[index] = schema.phrase[domain, slot]
    top = min(agenda.length, USER_CAPACITY - 1)
    agenda.keys[top], agenda.values[top] = _encode_key(intent, domain, slot), value
    agenda.length, agenda.push_count = top + 1, agenda.push_count + 1


@jit
def remove_act(agenda: Record, intent: int, domain: int, slot: int) -> None:
    """Remove the act with this `intent`, `domain` and `slot`, if there is one."""
    key = _encode_key(intent, domain, slot)
    for index in range(agenda.length):
        if agenda.keys[index] == key:
            agenda.length -= 1
            while index < agenda.length:
                agenda.keys[index], agenda.values[index] = (
                    agenda.keys[index + 1],
                    agenda.values[index + 1],
                )
                index += 1
            return


@jit
def get_pending_slots(agenda: Record, intent: int, domain: int) -> int:
    """Return the bitset of the slots of the agenda's acts with this `intent` and `domain`."""
    group_key, slots, index = intent * _DOMAIN_RADIX + domain, 0, 0
    while index < agenda.length:
        slots |= to_bit(agenda.keys[index] % _SLOT_RADIX) * (
            agenda.keys[index] // _SLOT_RADIX == group_key
        )
        index += 1
    return slots


@jit
def close_agenda(agenda: Record) -> None:
    """Replace all acts with a single `BYE`."""
    agenda.length, agenda.push_count = 1, 0
    agenda.keys[0], agenda.values[0] = _encode_key(BYE, GENERAL, NO_SLOT), NO_VALUE


@jit
def pop_turn(agenda: Record, schema: Record, turn: Record) -> None:
    """Pop the replies to the system, or else the next few acts, all of one intent and domain."""
    turn.length = 0
    while turn.length == 0:
        _pop_acts(agenda, schema, turn)


@jit
def _pop_acts(agenda: Record, schema: Record, turn: Record) -> None:
    """Pop acts into `turn`. Slots that the domain lacks are dropped, so `turn` may stay empty."""
    top = agenda.length - 1
    group_key = to_int64(agenda.keys[top]) // _SLOT_RADIX
    intent, domain = group_key // _DOMAIN_RADIX, group_key % _DOMAIN_RADIX
    booking_slots = schema.agenda_booking_slots[domain]
    informs_booking = intent == INFORM and has_bit(booking_slots, agenda.keys[top] % _SLOT_RADIX)
    if informs_booking:
        limit = agenda.push_count or MAX_BOOKING_SLOTS_PER_TURN
    else:
        limit = MAX_ACTS_PER_TURN if _has_pushed_only_dont_care(agenda) else agenda.push_count
    if has_bit(schema.is_followed, domain):
        agenda.current_domain = domain
    domain_slots, bottom = (
        schema.user_informable[domain] | schema.requests[domain],
        max(0, top + 1 - limit),
    )
    while top >= bottom and agenda.keys[top] // _SLOT_RADIX == group_key:
        slot = to_int64(agenda.keys[top]) % _SLOT_RADIX
        if informs_booking and not has_bit(booking_slots, slot):
            break
        if slot >= MAX_SLOTS or has_bit(domain_slots, slot):
            append_act(turn, intent, domain, slot, to_int64(agenda.values[top]))
        top -= 1
        if intent == REQUEST and slot == schema.name:
            break
    agenda.length = top + 1


@jit
def _has_pushed_only_dont_care(agenda: Record) -> bool:
    """Return whether all acts pushed in this turn, if any, have the value `DONT_CARE`."""
    for index in range(max(0, agenda.length - agenda.push_count), agenda.length):
        if agenda.values[index] != DONT_CARE:
            return False
    return True
