"""The read-back of transactions: bookings, cancellations and taxi orders.

The user compares each transaction of a system turn with its current values. A rejected one is
removed before the turn is tracked, and the user's reply starts with NEGATE.
"""

from typing import Any

import numpy as np

from convlab_bpl.core.jit import jit, kernel, to_int64
from convlab_bpl.goals import ABSENT
from convlab_bpl.simulation.bitsets import has_bit, pop_lowest_bit, to_bit
from convlab_bpl.simulation.multi_domain.acts import (
    BOOK,
    BYE,
    CANCEL,
    CONFIRM,
    INFORM,
    NEGATE,
    REQUEST,
    REQUEST_ALTERNATIVE,
    copy_act,
)
from convlab_bpl.simulation.multi_domain.database import Database
from convlab_bpl.simulation.multi_domain.schema import (
    DONT_CARE,
    GENERAL,
    MAX_SLOTS,
    NO_SLOT,
    NO_VALUE,
    NOT_BOOKING,
    REFERENCE,
)
from convlab_bpl.simulation.multi_domain.users.people.state import find_violated_constraints
from convlab_bpl.simulation.records import Record

Array = np.ndarray


@kernel
def review_transactions(
    db: Database, users: Array, system_states: Array, channel_states: Array, env_indices: Array
) -> None:
    """Write the user's decisions to `channel_states`, and remove the rejected transactions."""
    for env_index in env_indices:
        tracker, turn = system_states[env_index].tracker, system_states[env_index].system_turn
        record = channel_states[env_index]
        record.accepted_domains = record.rejected_domains = record.cancelled_domains = 0
        for index in range(turn.length):
            intent, domain = to_int64(turn.intent[index]), to_int64(turn.domain[index])
            is_reviewed = has_bit(record.accepted_domains | record.rejected_domains, domain)
            if is_reviewed or not _is_transaction(db.schema, tracker, turn, index):
                continue
            state = users[env_index].domain_goals[domain]
            if intent == CANCEL:
                is_accepted = has_bit(state.requested_slots, NOT_BOOKING) and state.booked
                record.cancelled_domains |= to_bit(domain)
            else:
                row, belief = to_int64(turn.value[index]), tracker.resolved_belief[domain]
                is_accepted = _review_booking(state, db, domain, row, belief)
            record.accepted_domains |= to_bit(domain) * is_accepted
            record.rejected_domains |= to_bit(domain) * (not is_accepted)
        if record.rejected_domains:
            _remove_rejected_acts(db.schema, turn, record.rejected_domains)


@jit
def _is_transaction(schema: Record, tracker: Record, turn: Record, index: int) -> bool:
    """The first inform about a taxi's current route orders it."""
    intent, domain = turn.intent[index], turn.domain[index]
    is_taxi_fact = intent == INFORM and has_bit(schema.is_taxi, domain)
    is_order = is_taxi_fact and not tracker.domains[domain].informed_slots
    return bool(intent in (BOOK, CANCEL) or is_order)


@jit
def _review_booking(state: Record, db: Database, domain: int, row: int, belief: Array) -> bool:
    """Return whether the user accepts. If not, the slots to correct become pending."""
    is_taxi = has_bit(db.schema.is_taxi, domain)
    is_requested = state.is_started if is_taxi else state.booking_requested and not state.booked
    errors = to_int64(0)
    if is_requested and is_taxi:
        errors = _find_wrong_slots(state, belief, db.schema.constraints[domain])
    elif is_requested:
        errors = _find_wrong_slots(state, belief, state.booking_slots)
        errors |= find_violated_constraints(state, db, domain, row)
    if errors or not is_requested:
        state.pending_slots |= errors
        # The answers depend on the transaction, so the user asks again later.
        state.open_requests &= ~(db.schema.requests[domain] * is_taxi | to_bit(REFERENCE))
    return bool(is_requested and not errors)


@jit
def _find_wrong_slots(state: Record, belief: Array, slots: int) -> Any:
    """Return the `slots` that the user has not informed with the value in `belief`."""
    wrong_slots = to_int64(0)
    while slots:
        slot, slots = pop_lowest_bit(slots)
        if state.values[slot] > DONT_CARE:
            is_right = belief[slot] == state.values[slot] and has_bit(state.informed_slots, slot)
            wrong_slots |= to_bit(slot) * (not is_right)
        elif belief[slot] > DONT_CARE:
            state.values[slot] = DONT_CARE
            wrong_slots |= to_bit(slot)
    return wrong_slots


@jit
def _remove_rejected_acts(schema: Record, turn: Record, domains: int) -> None:
    """Remove the transactions of `domains`, and all questions: the read-back is the only one."""
    length = 0
    for index in range(turn.length):
        intent, domain = turn.intent[index], turn.domain[index]
        is_transaction = intent in (BOOK, CANCEL) or has_bit(schema.is_taxi, domain)
        if not (intent in (REQUEST, CONFIRM) or is_transaction and has_bit(domains, domain)):
            copy_act(turn, index, length)
            length += 1
    turn.length = length


@kernel
def insert_refusals(system_states: Array, channel_states: Array, env_indices: Array) -> None:
    """Start each reply to a rejected read-back with NEGATE, unless the user is leaving."""
    for env_index in env_indices:
        turn = system_states[env_index].user_turn
        is_leaving = turn.length > 0 and turn.intent[0] == BYE
        if channel_states[env_index].rejected_domains and not is_leaving:
            turn.length = min(turn.length + 1, len(turn.intent))
            for index in range(turn.length - 1, 0, -1):
                copy_act(turn, index - 1, index)
            turn.intent[0], turn.domain[0] = NEGATE, GENERAL
            turn.slot[0], turn.value[0] = NO_SLOT, NO_VALUE


@kernel
def drop_refused_transactions(
    system_states: Array, channel_states: Array, env_indices: Array
) -> None:
    """Where the observed reply is a no without a correction, decline the booking in the tracker.

    A standing booking's values are restored. This reads only what a deployed system knows.
    """
    for env_index in env_indices:
        tracker, turn = system_states[env_index].tracker, system_states[env_index].user_turn
        domains, has_negate = channel_states[env_index].rejected_domains, False
        for index in range(turn.length * (domains != 0)):
            intent = turn.intent[index]
            has_negate |= intent == NEGATE
            is_inform = intent == INFORM and turn.slot[index] < MAX_SLOTS
            if is_inform or intent in (BOOK, REQUEST_ALTERNATIVE):
                domains &= ~to_bit(turn.domain[index])
        while domains and has_negate:
            domain, domains = pop_lowest_bit(domains)
            state = tracker.domains[domain]
            state.declined, state.wants_booking = True, False
            if state.has_booking:
                state.filled_slots, state.searched = 0, False
                state.entity, state.booked = state.booked_row, True
                for slot in range(MAX_SLOTS):
                    tracker.resolved_belief[domain, slot] = state.booked_values[slot]
                    state.filled_slots |= to_bit(slot) * (state.booked_values[slot] != ABSENT)
