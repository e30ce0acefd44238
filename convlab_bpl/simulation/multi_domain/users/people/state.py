"""The stochastic user's state. Its values may start out different and end as the goal's."""

from typing import Any

import numpy as np

from convlab_bpl.core.jit import jit, to_int64
from convlab_bpl.goals import ABSENT
from convlab_bpl.simulation.bitsets import (
    clear_lowest_bit,
    find_lowest_bit,
    has_bit,
    sample_bit,
    to_bit,
    to_bitset,
)
from convlab_bpl.simulation.multi_domain.database import (
    NO_ROW,
    Database,
    find_first_match,
    get_active_constraints,
    get_offer_constraints,
    get_valid_slots,
    is_match,
)
from convlab_bpl.simulation.multi_domain.goal import infer_taxi_endpoint
from convlab_bpl.simulation.multi_domain.noise import ConfusionTable, sample_value
from convlab_bpl.simulation.multi_domain.schema import DONT_CARE, MAX_DOMAINS, MAX_SLOTS, VALUE_TYPE
from convlab_bpl.simulation.multi_domain.users.people.behaviors import (
    ALTERNATIVE,
    ASKS_EARLY,
    ASKS_REFERENCE,
    CANCELS,
    CHANGES_BOOKING,
    CHANGES_MIND,
    GOES_BACK,
    NO_ACT,
    THANKS,
    WITHHOLDS,
)
from convlab_bpl.simulation.records import Record, define_record
from convlab_bpl.simulation.rng import sample_uniform

# The user's state in one domain of the goal.
DOMAIN_GOAL_STATE = define_record(
    values=(VALUE_TYPE, MAX_SLOTS),  # the current values, which may differ from the goal's
    planned_behaviors=np.int64,  # bitset of the behaviors yet to be activated in this domain
    entity=np.int64,  # the offered row that satisfies the constraints, or NO_ROW
    requested_alternative=np.int64,  # OTHER, LATER, EARLIER or 0
    # Bitsets of slots:
    booking_slots=np.int64,  # of the currently intended booking
    pending_slots=np.int64,  # to inform in the next turns
    withheld_slots=np.int64,  # to inform only when prompted
    informed_slots=np.int64,  # informed with their current value
    confirmed_slots=np.int64,  # confirmed by the system with the correct value
    deferred_request=np.int64,  # to request after all other domains
    open_requests=np.int64,  # requested and not yet answered
    requested_slots=np.int64,  # requested in any turn; NOT_BOOKING marks a cancellation
    is_started=np.bool_,
    is_abandoned=np.bool_,  # the only matching entity is fully booked
    uses_fail_info=np.bool_,  # the constraints match nothing, and the system has not yet refused
    booking_requested=np.bool_,
    booked=np.bool_,
    # Bitsets of slots in the system's last turn:
    system_informed=np.int64,
    system_requested=np.int64,
    system_confirmed=np.int64,
    wrongly_confirmed=np.int64,
    violated_slots=np.int64,  # violated by an offer, or misquoted in a refusal
    is_refused=np.bool_,
)
STOCHASTIC_USER_STATE = define_record(
    seed=np.int64,
    behaviors=np.int64,  # bitset of the behaviors sampled for this episode
    activated_behaviors=np.int64,
    has_progress=np.bool_,  # the last exchange advanced the goal
    stalled_turn_count=np.int64,  # consecutive exchanges without progress
    domain_goals=(DOMAIN_GOAL_STATE, MAX_DOMAINS),
)

# A domain is unfinished while one of these is planned.
_BLOCKING_BEHAVIORS = to_bitset(CHANGES_MIND, ALTERNATIVE, ASKS_REFERENCE, CHANGES_BOOKING, CANCELS)
_MAX_ATTEMPTS = 4


@jit
def activate_behavior(user: Record, behavior: int) -> bool:
    """Return whether the user has `behavior` and record it. Call only where it takes effect."""
    user.activated_behaviors |= user.behaviors & to_bit(behavior)
    return has_bit(user.behaviors, behavior)


@jit
def init_domain_goal(
    user: Record, db: Database, confusions: ConfusionTable, goal: Record, domain: int
) -> None:
    """Sample the initial values in `domain`, and plan the behaviors that apply to it."""
    schema, state = db.schema, user.domain_goals[domain]
    state.entity, state.booking_slots = NO_ROW, goal.booking_slots[domain]
    state.uses_fail_info = goal.fail_info[domain] != 0
    if has_bit(schema.corrects_names, domain) and has_bit(goal.fail_info[domain], schema.name):
        # Unlike the agenda user, this one accepts "meze bar" for "meze bar restaurant".
        name = goal.fail_info_values[domain, schema.name]
        state.uses_fail_info = name >= len(db.canonical_names) or db.canonical_names[name] == name
    initial_values = goal.fail_info_values if state.uses_fail_info else goal.values
    for slot in range(schema.slot_count):
        if has_bit(schema.user_informable[domain], slot):
            value = (goal.values if has_bit(state.booking_slots, slot) else initial_values)[
                domain, slot
            ]
            state.values[slot] = value * (
                not has_bit(goal.requests[domain], slot) or state.uses_fail_info
            )
    applicable = to_bit(NO_ACT) | to_bit(THANKS) | to_bit(ASKS_EARLY) * (goal.requests[domain] != 0)
    if has_bit(schema.is_taxi, domain):
        for endpoint in (schema.origin, schema.destination):
            if not state.values[endpoint]:
                order = goal.order[: goal.length]
                state.values[endpoint] = infer_taxi_endpoint(
                    schema, goal.values, order, domain, endpoint
                )
    elif schema.requests[domain] & (to_bit(schema.name) | schema.time_bounds):
        applicable |= to_bit(ALTERNATIVE) * (not has_bit(goal.constraints[domain], schema.name))
        if has_bit(user.behaviors, CHANGES_MIND) and not state.uses_fail_info:
            applicable |= to_bit(CHANGES_MIND) * _sample_initial_constraint(
                user, db, confusions, goal, domain
            )
    state.planned_behaviors = user.behaviors & (
        applicable | _plan_booking(user, db, confusions, domain)
    )
    for slot in range(schema.slot_count):
        state.pending_slots |= (
            to_bit(slot) * (state.values[slot] != ABSENT) & schema.constraints[domain]
        )
    if state.pending_slots and activate_behavior(user, WITHHOLDS):
        state.withheld_slots = to_bit(sample_bit(state.pending_slots, sample_uniform(user)))
        state.pending_slots &= ~state.withheld_slots
    is_last = domain == goal.order[goal.length - 1]
    if has_bit(user.behaviors, GOES_BACK) and goal.requests[domain] and not is_last:
        state.deferred_request = to_bit(sample_bit(goal.requests[domain], sample_uniform(user)))


@jit
def _sample_initial_constraint(
    user: Record, db: Database, confusions: ConfusionTable, goal: Record, domain: int
) -> bool:
    """Change one constraint, or keep only a name, so that a row matches. Return True on success."""
    schema, values = db.schema, user.domain_goals[domain].values
    constraints = goal.constraints[domain]
    candidates = constraints | schema.searched[domain] & to_bit(schema.name)
    for _ in range(_MAX_ATTEMPTS * (constraints != 0)):
        slot = sample_bit(candidates, sample_uniform(user))
        goal_value, values[slot] = (
            values[slot],
            sample_value(confusions, domain, slot, sample_uniform(user)),
        )
        slots = (
            to_bit(slot) if slot == schema.name else get_offer_constraints(schema, domain, values)
        )
        if values[slot] != goal_value and find_first_match(db, domain, values, slots) != NO_ROW:
            for other_slot in range(schema.slot_count):
                values[other_slot] *= not has_bit(constraints & ~slots, other_slot)
            return True
        values[slot] = goal_value
    return False


@jit
def _plan_booking(user: Record, db: Database, confusions: ConfusionTable, domain: int) -> Any:
    """Sample values for a booking to change or cancel later. Return the applicable behaviors."""
    schema, state = db.schema, user.domain_goals[domain]
    booking_slots, applicable = schema.booking_slots[domain], to_int64(0)
    if state.booking_slots and has_bit(user.behaviors, CHANGES_BOOKING):
        slot = (
            schema.day
            if has_bit(state.booking_slots, schema.day)
            else find_lowest_bit(state.booking_slots)
        )
        goal_value = state.values[slot]
        for _ in range(_MAX_ATTEMPTS):
            if not applicable:
                state.values[slot] = sample_value(confusions, domain, slot, sample_uniform(user))
                applicable = to_bit(CHANGES_BOOKING) * (state.values[slot] != goal_value)
    elif booking_slots and not state.booking_slots and has_bit(user.behaviors, CANCELS):
        for slot in range(schema.slot_count):
            if has_bit(booking_slots, slot):
                state.values[slot] = sample_value(confusions, domain, slot, sample_uniform(user))
        if get_valid_slots(db, state.values, booking_slots) == booking_slots:
            state.booking_slots, applicable = booking_slots, to_bit(CANCELS)
    return applicable | to_bit(ASKS_REFERENCE) * (state.booking_slots != 0)


@jit
def restore_goal_values(
    state: Record, db: Database, user_state: Record, domain: int, slots: int
) -> None:
    """Set `slots` to the goal's values, and mark the changed ones as pending."""
    goal = user_state.goal
    while slots:
        slot, slots = find_lowest_bit(slots), clear_lowest_bit(slots)
        goal_value = to_int64(goal.values[domain, slot]) * (
            not has_bit(goal.requests[domain], slot)
        )
        # A user withdraws a constraint explicitly, but only stops mentioning a name.
        if goal_value == ABSENT and has_bit(state.informed_slots, slot) and slot != db.schema.name:
            goal_value = to_int64(DONT_CARE)
        if goal_value != state.values[slot]:
            state.values[slot] = goal_value
            state.pending_slots = state.pending_slots & ~to_bit(slot) | to_bit(slot) * (
                goal_value != ABSENT
            )
            state.informed_slots &= ~to_bit(slot)
            state.confirmed_slots &= ~to_bit(slot)
            state.withheld_slots &= ~to_bit(slot)
    if state.entity != NO_ROW and find_violated_constraints(state, db, domain, state.entity):
        discard_entity(state, user_state, domain)


@jit
def find_violated_constraints(state: Record, db: Database, domain: int, row: int) -> Any:
    """Return the bitset of the constraints that `row` violates."""
    violated, slots = to_int64(0), get_active_constraints(db.schema, domain, state.values)
    while slots:
        slot_bit, slots = to_bit(find_lowest_bit(slots)), clear_lowest_bit(slots)
        violated |= slot_bit * (not is_match(db, domain, state.values, slot_bit, row))
    return violated


@jit
def discard_entity(state: Record, user_state: Record, domain: int) -> None:
    """Clear the current entity, and mark all requests of `domain` as unanswered again."""
    state.entity, user_state.goal_status.unanswered[domain] = (
        NO_ROW,
        user_state.goal.requests[domain],
    )


@jit
def get_unanswered_requests(state: Record, user_state: Record, domain: int) -> Any:
    """Return the bitset of the unanswered requests, without the deferred one."""
    return user_state.goal_status.unanswered[domain] & ~state.deferred_request


@jit
def is_domain_finished(state: Record, user_state: Record, domain: int) -> bool:
    """Return whether `domain` has no pending inform, request, booking or behavior."""
    is_unbooked = state.booking_slots != 0 and not state.booked
    is_pending = (
        state.pending_slots
        or state.planned_behaviors & _BLOCKING_BEHAVIORS
        or get_unanswered_requests(state, user_state, domain)
    )
    return bool(state.is_started and not (is_pending or is_unbooked or state.uses_fail_info))
