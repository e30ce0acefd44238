"""Lexicalization of acts, as in ConvLab-2's `action_devectorize` and `lexicalize_da`."""

from typing import Any

from convlab_bpl.core.jit import jit, to_int64
from convlab_bpl.goals import ABSENT, REQUESTED
from convlab_bpl.simulation.bitsets import has_bit
from convlab_bpl.simulation.multi_domain.acts import (
    BOOK,
    BOOKED,
    BOOKING,
    NO_BOOK,
    NO_OFFER,
    REQUEST,
    append_act,
)
from convlab_bpl.simulation.multi_domain.database import (
    NO_ROW,
    Database,
    count_matches,
    get_active_constraints,
    get_cell,
)
from convlab_bpl.simulation.multi_domain.schema import (
    CHOICE,
    GENERAL,
    NO_SLOT,
    NO_VALUE,
    REFERENCE,
    UNKNOWN,
)
from convlab_bpl.simulation.multi_domain.spaces.convlab2.belief import get_nth_match
from convlab_bpl.simulation.records import Record


@jit
def render_action(belief: Record, db: Database, tables: Record, action: int, turn: Record) -> None:
    """Append the acts of `action`, with their values, to the system's `turn`."""
    for index in range(tables.act_count[action]):
        intent, domain = (
            to_int64(tables.intent[action, index]),
            to_int64(tables.domain[action, index]),
        )
        slot, is_booking = to_int64(tables.slot[action, index]), domain == BOOKING
        if is_booking:
            domain = (
                belief.booking_domain_code - 1 if belief.booking_domain_code else to_int64(GENERAL)
            )
        row = to_int64(NO_ROW)
        if slot == NO_SLOT:
            value = to_int64(NO_VALUE)
        elif intent == REQUEST:
            value = to_int64(REQUESTED)
        elif domain == GENERAL or (
            intent == NO_BOOK and not has_bit(db.schema.booking_slots[domain], slot)
        ):
            value = tables.placeholder
        elif intent in (NO_OFFER, NO_BOOK):
            value = to_int64(belief.values[domain, slot])
        elif slot == CHOICE:
            values = belief.values[domain]
            value = to_int64(
                count_matches(db, domain, values, get_active_constraints(db.schema, domain, values))
            )
        else:
            row = get_nth_match(belief, db.schema, domain, to_int64(tables.rank[action, index]))
            value = _get_entity_value(db, tables, domain, row, slot)
        if slot == REFERENCE:
            is_bookable = row != NO_ROW and db.schema.booking_slots[domain] != 0
            value = row if is_bookable else -value
            intent = to_int64(BOOK) if is_bookable and intent == BOOKED else intent
        append_act(turn, intent, domain, slot, value)
        turn.row[turn.length - 1], turn.booking_flags[turn.length - 1] = 1 + row, is_booking


@jit
def _get_entity_value(db: Database, tables: Record, domain: int, row: int, slot: int) -> Any:
    """Return the cell's value, or `NO_VALUE`. An unknown value is "?", except a phone number."""
    if row == NO_ROW or slot == REFERENCE:
        return to_int64(NO_VALUE)
    value = get_cell(db, domain, row, db.schema.duration if slot == db.schema.time else slot)
    if value == UNKNOWN:
        return to_int64(NO_VALUE if slot == tables.phone else REQUESTED)
    return to_int64(NO_VALUE) if value == ABSENT else value
