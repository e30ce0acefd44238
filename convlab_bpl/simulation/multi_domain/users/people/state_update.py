"""The stochastic user's state update after a system turn, and its detection of system faults."""

from convlab_bpl.core.jit import jit, to_int64
from convlab_bpl.goals import REQUESTED
from convlab_bpl.simulation.bitsets import clear_lowest_bit, find_lowest_bit, has_bit, to_bit
from convlab_bpl.simulation.multi_domain.acts import (
    BOOK,
    CANCEL,
    CONFIRM,
    INFORM,
    NO_BOOK,
    NO_OFFER,
    RECOMMEND,
    REQUEST,
)
from convlab_bpl.simulation.multi_domain.database import (
    NO_ROW,
    Database,
    get_cell,
    matches_constraint,
)
from convlab_bpl.simulation.multi_domain.dialogue_state import can_answer, get_pending_requests
from convlab_bpl.simulation.multi_domain.evaluator import (
    EARLY_OFFER,
    LATE_ANSWER,
    PREMATURE_BOOKING,
    REQUEST_UNFULFILLED,
    UNREQUESTED_BOOKING,
    WRONG_BOOKING,
)
from convlab_bpl.simulation.multi_domain.schema import (
    DONT_CARE,
    GENERAL,
    LATER,
    MAX_SLOTS,
    NOT_BOOKING,
    OTHER,
    REFERENCE,
    UNKNOWN,
)
from convlab_bpl.simulation.multi_domain.users.people.behaviors import (
    ALTERNATIVE,
    ASKS_REFERENCE,
    CANCELS,
    CHANGES_BOOKING,
)
from convlab_bpl.simulation.multi_domain.users.people.state import (
    discard_entity,
    find_violated_constraints,
    is_domain_finished,
    restore_goal_values,
)
from convlab_bpl.simulation.records import Record


@jit
def process_system_turn(
    user: Record, db: Database, system_state: Record, user_state: Record
) -> None:
    """Update `user` with the system's turn. The tracker is read only to attribute faults."""
    turn, goal = system_state.system_turn, user_state.goal
    for domain in goal.order[: goal.length]:
        state = user.domain_goals[domain]
        state.system_informed = state.system_requested = state.system_confirmed = 0
        state.wrongly_confirmed, state.violated_slots, state.is_refused = 0, 0, False
    for index in range(turn.length):
        intent, domain, slot = (
            to_int64(turn.intent[index]),
            to_int64(turn.domain[index]),
            to_int64(turn.slot[index]),
        )
        value = to_int64(turn.value[index])
        if domain == GENERAL or not _is_active(user.domain_goals[domain]):
            if intent in (BOOK, CANCEL):
                _record_fault(user_state, goal.order[0], to_int64(UNREQUESTED_BOOKING))
            continue
        row = value if intent == BOOK else to_int64(turn.row[index]) - 1
        if row != NO_ROW:
            _process_entity(user, db, user_state, domain, row)
        if intent == BOOK:
            _process_booking(user, system_state.tracker, user_state, domain, row)
        elif intent == NO_BOOK:
            _process_booking_failure(user, user_state, domain)
        elif intent == CANCEL:
            _process_cancellation(user, user_state, domain)
        else:
            _process_slot_act(user, db, user_state, intent, domain, slot, value, row)
    for domain in goal.order[: goal.length]:
        _finalize_domain_turn(user, db, system_state.tracker, user_state, domain)


@jit
def _is_active(state: Record) -> bool:
    return bool(state.is_started and not state.is_abandoned)


@jit
def _process_entity(user: Record, db: Database, user_state: Record, domain: int, row: int) -> None:
    """Accept the offered `row` if it satisfies the constraints, and else record the violations."""
    schema, state = db.schema, user.domain_goals[domain]
    is_taxi = has_bit(schema.is_taxi, domain)
    if schema.prerequisites[domain] & ~state.informed_slots or (
        is_taxi and not state.informed_slots & schema.time_bounds
    ):
        _record_fault(user_state, domain, to_int64(EARLY_OFFER))
    if is_taxi or row == state.entity:
        return
    violated = find_violated_constraints(state, db, domain, row)
    if state.requested_alternative and state.entity != NO_ROW and not violated:
        time_difference = to_int64(1)
        if state.requested_alternative != OTHER:
            time_difference = get_cell(db, domain, row, schema.start) - get_cell(
                db, domain, state.entity, schema.start
            )
        if (
            time_difference > 0
            if state.requested_alternative in (OTHER, LATER)
            else time_difference < 0
        ):
            state.requested_alternative, state.planned_behaviors = (
                0,
                state.planned_behaviors & ~to_bit(ALTERNATIVE),
            )
    discard_entity(state, user_state, domain)
    state.violated_slots |= violated
    if not violated:
        state.entity, user.has_progress = row, True


@jit
def _process_slot_act(
    user: Record,
    db: Database,
    user_state: Record,
    intent: int,
    domain: int,
    slot: int,
    value: int,
    row: int,
) -> None:
    schema, state, goal_status = db.schema, user.domain_goals[domain], user_state.goal_status
    is_taxi = has_bit(schema.is_taxi, domain)
    expected = to_int64(state.values[slot]) if slot < MAX_SLOTS else value
    if intent == REQUEST:
        state.system_requested |= to_bit(slot) & schema.user_informable[domain]
    elif intent == NO_OFFER and state.requested_alternative:
        state.requested_alternative, state.planned_behaviors, user.has_progress = (
            0,
            state.planned_behaviors & ~to_bit(ALTERNATIVE),
            True,
        )
    elif intent == NO_OFFER:
        state.is_refused = True
        state.violated_slots |= to_bit(slot) * (value != expected) & schema.constraints[domain]
    elif intent == CONFIRM:
        # An entity may have any value in a don't-care slot, but a taxi would be ordered with it.
        is_correct = value == expected or (
            not is_taxi
            and (
                expected <= DONT_CARE
                or matches_constraint(schema, db.value_tables, slot, expected, value)
            )
        )
        user.has_progress |= is_correct and not has_bit(state.confirmed_slots, slot)
        state.system_confirmed |= to_bit(slot)
        state.wrongly_confirmed |= to_bit(slot) * (not is_correct)
        state.confirmed_slots = state.confirmed_slots & ~to_bit(slot) | to_bit(slot) * is_correct
    elif intent in (INFORM, RECOMMEND):
        state.system_informed |= to_bit(slot)
        if has_bit(goal_status.unanswered[domain], slot) and (
            is_taxi or row in (NO_ROW, state.entity)
        ):
            # The convlab2 spaces state an unknown value as "?".
            goal_status.answers[domain, slot] = UNKNOWN if value == REQUESTED else value
            goal_status.unanswered[domain] &= ~to_bit(slot)
            user.has_progress = True


@jit
def _process_booking(
    user: Record, tracker: Record, user_state: Record, domain: int, row: int
) -> None:
    state = user.domain_goals[domain]
    if state.booked or not state.booking_requested:
        _record_fault(user_state, domain, to_int64(UNREQUESTED_BOOKING))
        return
    if row != state.entity:
        _record_fault(user_state, domain, to_int64(WRONG_BOOKING))
    if state.booking_slots & ~state.informed_slots or _has_tracking_error(
        state, tracker, domain, state.booking_slots
    ):
        _record_fault(user_state, domain, to_int64(PREMATURE_BOOKING))
    state.booked = user.has_progress = True
    state.pending_slots, state.system_informed = (
        state.pending_slots & ~state.booking_slots,
        state.system_informed | to_bit(REFERENCE),
    )
    if not has_bit(state.planned_behaviors, CHANGES_BOOKING):
        user_state.goal_status.unbooked &= ~to_bit(domain)


@jit
def _process_booking_failure(user: Record, user_state: Record, domain: int) -> None:
    """Wait for another offer, or abandon `domain` if the goal no longer has the booking."""
    state = user.domain_goals[domain]
    if not state.booking_requested:
        _record_fault(user_state, domain, to_int64(UNREQUESTED_BOOKING))
    state.entity, state.booking_requested, user.has_progress = NO_ROW, False, True
    state.pending_slots &= ~state.booking_slots
    state.open_requests &= ~to_bit(REFERENCE)
    if not user_state.goal.booking_slots[domain]:
        state.is_abandoned = True
        state.booking_slots = state.planned_behaviors = state.open_requests = 0


@jit
def _process_cancellation(user: Record, user_state: Record, domain: int) -> None:
    state = user.domain_goals[domain]
    if not has_bit(state.requested_slots, NOT_BOOKING):
        _record_fault(user_state, domain, to_int64(UNREQUESTED_BOOKING))
        return
    state.planned_behaviors, state.booking_slots = (state.planned_behaviors & ~to_bit(CANCELS), 0)
    state.booked, state.booking_requested, user.has_progress = False, False, True


@jit
def _finalize_domain_turn(
    user: Record, db: Database, tracker: Record, user_state: Record, domain: int
) -> None:
    """Apply the updates in `domain` that depend on all acts of the turn."""
    state, tracker_state = user.domain_goals[domain], tracker.domains[domain]
    if has_bit(state.open_requests & state.system_informed, REFERENCE) and state.booked:
        state.planned_behaviors, user.has_progress = (
            state.planned_behaviors & ~to_bit(ASKS_REFERENCE),
            True,
        )
    state.open_requests &= ~state.system_informed
    if (
        has_bit(tracker.response_domains, domain)
        and can_answer(tracker_state)
        and state.open_requests & get_pending_requests(tracker_state)
    ):
        _record_fault(user_state, domain, to_int64(LATE_ANSWER))
    if (
        has_bit(user_state.goal_status.unbooked, domain)
        or not user_state.goal.booking_slots[domain]
    ):
        # The evaluator must score only the final booking.
        user_state.evaluator.booked &= ~to_bit(domain)
        user_state.evaluator.premature_bookings &= ~to_bit(domain)
    if state.wrongly_confirmed and has_bit(db.schema.is_taxi, domain):
        discard_entity(state, user_state, domain)
    if state.is_refused and not state.violated_slots:
        if state.uses_fail_info:
            state.uses_fail_info = False
            restore_goal_values(state, db, user_state, domain, db.schema.constraints[domain])
        else:
            state.violated_slots = state.informed_slots & db.schema.constraints[domain]


@jit
def record_final_faults(user: Record, schema: Record, tracker: Record, user_state: Record) -> None:
    """Record faults that the evaluator cannot detect: a wrong taxi, or an unfulfilled behavior."""
    goal_status = user_state.goal_status
    for domain in user_state.goal.order[: user_state.goal.length]:
        state = user.domain_goals[domain]
        seems_complete = not (
            goal_status.unanswered[domain] or has_bit(goal_status.unbooked, domain)
        )
        taxi_slots = schema.constraints[domain] * has_bit(schema.is_taxi, domain)
        if state.requested_alternative or (
            seems_complete and not is_domain_finished(state, user_state, domain)
        ):
            _record_fault(user_state, domain, to_int64(REQUEST_UNFULFILLED))
        elif seems_complete and _has_tracking_error(state, tracker, domain, taxi_slots):
            _record_fault(user_state, domain, to_int64(WRONG_BOOKING))


@jit
def _has_tracking_error(state: Record, tracker: Record, domain: int, slots: int) -> bool:
    """Return whether the belief state differs from the user's value in any of `slots`."""
    while slots:
        slot, slots = find_lowest_bit(slots), clear_lowest_bit(slots)
        if DONT_CARE < state.values[slot] != tracker.resolved_belief[domain, slot]:
            return True
    return False


@jit
def _record_fault(user_state: Record, domain: int, cause: int) -> None:
    """Record `cause` unless `domain` already has a fault."""
    user_state.goal_status.faults[domain] = user_state.goal_status.faults[domain] or cause
