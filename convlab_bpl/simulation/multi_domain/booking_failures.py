"""Simulated failures of bookings, in the domains that have a capacity.

Only a booking that would complete the domain's goal fails, so a failure never hides a wrong
booking. If no other row matches the goal, the goal loses the booking and its open requests.
"""

from typing import Any

import numpy as np

from convlab_bpl.core.jit import jit, kernel, subroutine, to_int64
from convlab_bpl.simulation.bitsets import has_bit, pop_lowest_bit, to_bit
from convlab_bpl.simulation.multi_domain.acts import BOOK, INFORM, NO_BOOK, append_act, copy_act
from convlab_bpl.simulation.multi_domain.database import (
    NO_ROW,
    Database,
    get_active_constraints,
    get_cell,
    search_after,
)
from convlab_bpl.simulation.multi_domain.entities import get_offer_columns
from convlab_bpl.simulation.multi_domain.evaluator import get_correct_slots
from convlab_bpl.simulation.multi_domain.spaces.summary.rendering import (
    append_informs,
    append_no_offer,
)
from convlab_bpl.simulation.multi_domain.tracker import update_domain_state
from convlab_bpl.simulation.records import Record
from convlab_bpl.simulation.rng import sample_uniform

FAILURE_PROBABILITY = 0.2


@kernel
def sample_full_domains(schema: Record, user_state: np.ndarray, env_indices: np.ndarray) -> None:
    """Sample the domains in which each episode's first correct booking fails."""
    for env_index in env_indices:
        state, domains = user_state[env_index], schema.has_capacity
        while domains:
            domain, domains = pop_lowest_bit(domains)
            state.full_domains |= to_bit(domain) * (sample_uniform(state) < FAILURE_PROBABILITY)


@kernel
def refuse_bookings(
    db: Database, system_state: np.ndarray, user_state: np.ndarray, env_indices: np.ndarray
) -> None:
    """In each `system_turn`, replace a failing booking by NO_BOOK and another offer or NO_OFFER."""
    for env_index in env_indices:
        tracker, turn = system_state[env_index].tracker, system_state[env_index].system_turn
        state = user_state[env_index]
        domains = state.full_domains
        while domains:
            domain, domains = pop_lowest_bit(domains)
            row = _find_booked_row(turn, domain)
            if row != NO_ROW and _completes_goal(tracker, db, state.goal, domain, row):
                state.full_domains &= ~to_bit(domain)
                _update_goal(state, db, domain, row)
                _rewrite_turn(tracker, db, turn, domain, row)


@jit
def _find_booked_row(turn: Record, domain: int) -> Any:
    for index in range(turn.length):
        if turn.intent[index] == BOOK and turn.domain[index] == domain:
            return to_int64(turn.value[index])
    return to_int64(NO_ROW)


@jit
def _completes_goal(tracker: Record, db: Database, goal: Record, domain: int, row: int) -> bool:
    values, booking_slots = goal.values[domain], goal.booking_slots[domain]
    slots = get_active_constraints(db.schema, domain, values)
    return bool(
        booking_slots
        and not tracker.domains[domain].has_booking
        and get_correct_slots(tracker, goal, domain, booking_slots) == booking_slots
        and search_after(db, domain, values, slots, row - 1) == row
    )


@jit
def _update_goal(user_state: Record, db: Database, domain: int, refused_row: int) -> None:
    """Reopen the requests for the next entity, or remove what no other entity can fulfil."""
    goal, status = user_state.goal, user_state.goal_status
    slots = get_active_constraints(db.schema, domain, goal.values[domain])
    row = search_after(db, domain, goal.values[domain], slots, to_int64(NO_ROW))
    if row != refused_row or search_after(db, domain, goal.values[domain], slots, row) != NO_ROW:
        status.unanswered[domain] = goal.requests[domain]
        return
    goal.requests[domain] &= ~status.unanswered[domain]
    goal.booking_slots[domain] = status.unanswered[domain] = 0
    status.unbooked &= ~to_bit(domain)


@subroutine
def _rewrite_turn(tracker: Record, db: Database, turn: Record, domain: int, row: int) -> None:
    """Exclude `row`, and state for the next match what `turn` stated for `row`."""
    schema, state = db.schema, tracker.domains[domain]
    informs, length = to_bit(schema.name), 0
    for index in range(turn.length):
        if turn.domain[index] != domain:
            copy_act(turn, index, length)
            length += 1
        elif turn.intent[index] == INFORM and has_bit(schema.requests[domain], turn.slot[index]):
            informs |= to_bit(turn.slot[index])
    turn.length = length
    append_act(turn, NO_BOOK, domain, schema.name, get_cell(db, domain, row, schema.name))
    state.refused_row, state.informed_slots = row + 1, 0
    state.searched = state.wants_booking = False
    update_domain_state(state, db, domain, tracker.resolved_belief[domain])
    if state.matches:
        informs |= get_offer_columns(db, domain, state.entity)
        append_informs(
            tracker, db, domain, state.entity, to_int64(INFORM), informs, to_int64(0), turn
        )
    else:
        append_no_offer(tracker, db, domain, turn)
