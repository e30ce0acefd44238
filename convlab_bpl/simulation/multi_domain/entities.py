"""Entity selection. `belief` is one domain's row of the tracker's `resolved_belief`."""

from typing import Any

import numpy as np

from convlab_bpl.core.jit import jit, to_int64
from convlab_bpl.goals import ABSENT
from convlab_bpl.simulation.bitsets import has_bit, pop_lowest_bit, to_bit
from convlab_bpl.simulation.multi_domain.database import (
    NO_ROW,
    Database,
    find_first_match,
    find_latest_ending_match,
    find_next_match,
    get_cell,
    get_offer_constraints,
    is_match,
)
from convlab_bpl.simulation.multi_domain.schema import EARLIER, MAX_SLOTS, OTHER, UNKNOWN
from convlab_bpl.simulation.records import Record

# Exceeds the number of trains on one route in one day.
_MAX_COMPARED_ROWS = 41


@jit
def select_entity(state: Record, db: Database, domain: int, belief: np.ndarray) -> None:
    """Search the database, and update `state.matches` and `state.entity`.

    A booked entity stays selected while it matches. So does one that the system has described,
    unless the user informs a new time.
    """
    slots = get_offer_constraints(db.schema, domain, belief)
    if has_bit(slots, db.schema.name):
        superseded_slots = _find_superseded_slots(state, db, domain, belief, slots)
        clear_slots(state, belief, superseded_slots)
        slots &= ~superseded_slots
    first_row = _find_next_available(state, db, domain, belief, slots, to_int64(NO_ROW))
    state.searched, state.matches = True, 0
    if first_row != NO_ROW:
        second_row = _find_next_available(state, db, domain, belief, slots, first_row)
        state.matches = 1 if second_row == NO_ROW else 2
    has_new_time = state.user_informed & ~state.repeated & db.schema.time_bounds
    keeps_entity = state.booked or (state.informed_slots and not has_new_time)
    if not (keeps_entity and is_match(db, domain, belief, slots, state.entity)):
        state.informed_slots, state.entity = 0, first_row
        if state.has_booking and is_match(db, domain, belief, slots, state.booked_row):
            state.entity = state.booked_row
        elif first_row != NO_ROW and has_bit(slots, db.schema.end):
            # For an arrival by 18:00, select the latest matching train, not the one at 05:00.
            state.entity = find_latest_ending_match(
                db, domain, belief, slots, to_int64(_MAX_COMPARED_ROWS)
            )
    state.first_entity = state.entity


@jit
def _find_next_available(
    state: Record, db: Database, domain: int, belief: np.ndarray, slots: int, row: int
) -> Any:
    """Return the first match after `row`, other than the row whose booking failed, or NO_ROW."""
    while True:
        row = find_next_match(db, domain, belief, slots, row)
        if row == NO_ROW or row + 1 != state.refused_row:
            return row


@jit
def _find_superseded_slots(
    state: Record, db: Database, domain: int, belief: np.ndarray, slots: int
) -> Any:
    """If the name conflicts with the other constraints, return the ones from earlier turns."""
    name_bit, new_slots = to_bit(db.schema.name), slots & state.user_informed
    if state.requested_alternative and not new_slots & name_bit:
        return name_bit
    if new_slots in (0, slots) or find_first_match(db, domain, belief, slots) != NO_ROW:
        return to_int64(0)
    if not new_slots & name_bit:
        return name_bit
    return (slots & ~new_slots) * (find_first_match(db, domain, belief, new_slots) != NO_ROW)


@jit
def clear_slots(state: Record, belief: np.ndarray, slots: int) -> None:
    """Remove the values of `slots` from `belief` and `state`."""
    state.filled_slots &= ~slots
    state.uncertain_slots &= ~slots
    state.inherited_slots = to_int64(state.inherited_slots) & ~slots
    while slots:
        slot, slots = pop_lowest_bit(slots)
        belief[slot] = ABSENT


@jit
def find_alternative(state: Record, db: Database, domain: int, belief: np.ndarray) -> Any:
    """Return a matching row for `state.requested_alternative`, or NO_ROW."""
    schema, slots = db.schema, get_offer_constraints(db.schema, domain, belief)
    if has_bit(schema.searched[domain], schema.start):
        has_deadline = has_bit(slots, schema.end) and state.requested_alternative == OTHER
        direction = -1 if state.requested_alternative == EARLIER or has_deadline else 1
        row = _find_adjacent_departure(state, db, domain, belief, slots, to_int64(direction))
        if row != NO_ROW or state.requested_alternative != OTHER:
            return row
    row = _find_next_available(state, db, domain, belief, slots, state.entity)
    if row == NO_ROW:
        row = _find_next_available(state, db, domain, belief, slots, row)
    return to_int64(NO_ROW) if row in (state.entity, state.first_entity) else row


@jit
def _find_adjacent_departure(
    state: Record, db: Database, domain: int, belief: np.ndarray, slots: int, direction: int
) -> Any:
    """Return the match that starts next after (`direction` 1) or before (-1) `state.entity`."""
    start_time = get_cell(db, domain, state.entity, db.schema.start)
    nearest_row, min_gap = to_int64(NO_ROW), 0
    row = find_first_match(db, domain, belief, slots)
    while row != NO_ROW:
        gap = direction * (get_cell(db, domain, row, db.schema.start) - start_time)
        if gap > 0 and (nearest_row == NO_ROW or gap < min_gap):
            nearest_row, min_gap = row, gap
        row = find_next_match(db, domain, belief, slots, row)
    return nearest_row


@jit
def get_offer_columns(db: Database, domain: int, row: int) -> Any:
    """Return the slots of `schema.offer` for which `row` has a value."""
    columns, slots = to_int64(0), db.schema.offer[domain]
    while slots:
        slot, slots = pop_lowest_bit(slots)
        columns |= to_bit(slot) * (get_cell(db, domain, row, slot) != UNKNOWN)
    return columns


@jit
def find_conflicting_slots(db: Database, domain: int, belief: np.ndarray) -> Any:
    """Return a minimal set of constraints that no row matches.

    Prerequisites and time bounds are never removed from the set.
    """
    slots, all_slots = get_offer_constraints(db.schema, domain, belief), to_bit(MAX_SLOTS) - 1
    removable_slots = slots & all_slots & ~db.schema.prerequisites[domain] & ~db.schema.time_bounds
    while removable_slots:
        slot, removable_slots = pop_lowest_bit(removable_slots)
        subset = slots & ~to_bit(slot)
        slots = subset if find_first_match(db, domain, belief, subset) == NO_ROW else slots
    return slots & all_slots
