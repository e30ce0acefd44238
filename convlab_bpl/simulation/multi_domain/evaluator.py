"""The evaluator: ConvLab-2's success, inform F1 and book rate, and strict success."""

from typing import Any

import numpy as np

from convlab_bpl.core.jit import jit, to_int64
from convlab_bpl.goals import ABSENT
from convlab_bpl.simulation.bitsets import (
    count_bits,
    find_lowest_bit,
    has_bit,
    pop_lowest_bit,
    to_bit,
    to_bitset,
)
from convlab_bpl.simulation.episode_result import write_inform_scores
from convlab_bpl.simulation.multi_domain.acts import (
    BOOK,
    BOOKED,
    CONFIRM,
    INFORM,
    OFFER_BOOK,
    RECOMMEND,
    get_convlab_domain,
)
from convlab_bpl.simulation.multi_domain.database import (
    NO_ROW,
    Database,
    find_first_match,
    find_next_match,
    get_active_constraints,
    get_cell,
    is_match,
    matches_constraint,
)
from convlab_bpl.simulation.multi_domain.goal import is_complete
from convlab_bpl.simulation.multi_domain.schema import (
    DONT_CARE,
    GENERAL,
    MAX_DOMAINS,
    NO_VALUE,
    REFERENCE,
    SLOT_SETS,
    UNKNOWN,
)
from convlab_bpl.simulation.records import Record, define_record

# The causes of a strict failure. Result files store these texts.
CAUSES = (
    "none",
    "user hung up",
    "out of turns",
    "not booked",
    "booked the wrong entity",
    "booked without the right details",
    "wrong answer",
    "booked or cancelled unasked",
    "offered before the journey was known",
    "question not answered in its turn",
    "wish not served",
)
SOLVED, USER_TERMINATED, OUT_OF_TURNS, NOT_BOOKED, WRONG_BOOKING, PREMATURE_BOOKING = range(6)
WRONG_ANSWER, UNREQUESTED_BOOKING, EARLY_OFFER, LATE_ANSWER, REQUEST_UNFULFILLED = range(6, 11)

_INFORMING_INTENTS = to_bitset(INFORM, RECOMMEND, CONFIRM, OFFER_BOOK, BOOKED)

# The system's informs and bookings so far.
EVALUATOR_STATE = define_record(
    current_domain=np.int64,  # the domain that either speaker mentioned last
    informed_slots=SLOT_SETS,
    malformed_count=np.int64,  # the number of informed values with the wrong format for their slot
    booked=np.int64,  # a bitset of domains
    premature_bookings=np.int64,  # the domains booked before the booking slots were correct
    booked_row=(np.int64, MAX_DOMAINS),
)


@jit
def track_system_turn(schema: Record, system_state: Record, user_state: Record) -> None:
    """Record the informs and bookings of `system_state.system_turn` in `user_state.evaluator`."""
    state, user_turn, turn = user_state.evaluator, system_state.user_turn, system_state.system_turn
    for index in range(user_turn.length - 1, -1, -1):
        if user_turn.domain[index] != GENERAL:
            state.current_domain = user_turn.domain[index]
            break
    for index in range(turn.length):
        intent, slot, value = turn.intent[index], turn.slot[index], to_int64(turn.value[index])
        domain = get_convlab_domain(schema, turn, index)
        if domain < GENERAL:
            state.current_domain = domain
            if has_bit(_INFORMING_INTENTS, intent) and value != ABSENT and value != DONT_CARE:
                if value == NO_VALUE and has_bit(schema.formatted[domain], slot):
                    state.malformed_count += 1
                else:
                    state.informed_slots[domain] |= to_bit(slot) & schema.requests[domain]
        # Informing a train's reference books it. A `Booking` act applies to `current_domain`.
        if slot == REFERENCE and (
            intent == BOOK or (intent == INFORM and has_bit(schema.has_domain_booking_acts, domain))
        ):
            record_booking(schema, system_state.tracker, user_state, state.current_domain, value)


@jit
def record_booking(
    schema: Record, tracker: Record, user_state: Record, domain: int, row: int
) -> None:
    """Record a booking of `row` with the tracker's booking slots. Only a domain's first counts."""
    state, booking_slots = user_state.evaluator, user_state.goal.booking_slots[domain]
    is_bookable = schema.booking_slots[domain] != 0 and 0 <= row < schema.row_count[domain]
    if is_bookable and not has_bit(state.booked, domain):
        state.booked |= to_bit(domain)
        state.booked_row[domain] = row
        correct_slots = get_correct_slots(tracker, user_state.goal, domain, booking_slots)
        state.premature_bookings |= to_bit(domain) * (correct_slots != booking_slots)


@jit
def get_correct_slots(tracker: Record, goal: Record, domain: int, slots: int) -> int:
    """Return the subset of `slots` whose tracked value equals the goal's."""
    correct_slots = 0
    while slots:
        slot, slots = pop_lowest_bit(slots)
        correct_slots |= to_bit(slot) * (
            tracker.resolved_belief[domain, slot] == goal.values[domain, slot]
        )
    return correct_slots


@jit
def get_achieved_slots(tracker: Record, user_state: Record, domain: int) -> Any:
    """Return the bitset of correctly tracked constraints, answered requests and booked slots."""
    goal, state = user_state.goal, user_state.evaluator
    answered = goal.requests[domain] & ~user_state.goal_status.unanswered[domain]
    booked = goal.booking_slots[domain] * has_bit(state.booked & ~state.premature_bookings, domain)
    return get_correct_slots(tracker, goal, domain, goal.constraints[domain]) | answered | booked


@jit
def evaluate_episode(db: Database, user_state: Record, result: Record) -> int:
    """Fill `result`, a zeroed EPISODE_RESULT record.

    Returns:
        The bitset of the domains whose answers do not exactly equal one row's values. ConvLab-2
        accepts similar values, so `result.success` holds only if `fuzzy_match.accepts_answers`
        is true for each of these domains.
    """
    goal, state, schema = user_state.goal, user_state.evaluator, db.schema
    request_count = answer_count = booking_count = inexact_domains = 0
    unrequested_count = state.malformed_count
    for domain in range(schema.domain_count):
        goal_slots = goal.requests[domain] | goal.constraints[domain]
        unrequested_count += count_bits(
            state.informed_slots[domain] & schema.penalised & ~goal_slots
        )
    book_score, all_bookings_match = 0.0, True
    for position in range(goal.length):
        domain = goal.order[position]
        request_count += count_bits(goal.requests[domain])
        answer_count += count_bits(goal.requests[domain] & state.informed_slots[domain])
        row, booking_matches, values = NO_ROW, True, goal.values[domain]
        if goal.booking_slots[domain]:
            booking_count += 1
            if has_bit(state.booked, domain):
                row, slots = (
                    state.booked_row[domain],
                    get_active_constraints(schema, domain, values),
                )
                book_score += _compute_match_fraction(db, goal, domain, row)
                booking_matches = is_match(db, domain, values, slots, row)
        all_bookings_match &= booking_matches
        is_inexact = not _has_exact_answers(db, user_state, domain, row)
        inexact_domains |= to_bit(domain) * is_inexact
        cause = user_state.goal_status.faults[domain] or (
            _get_failure_cause(user_state, domain, row, is_inexact)
            if booking_matches
            else WRONG_BOOKING
        )
        result.domains |= to_bit(domain)
        result.solved_domains |= to_bit(domain) * (cause == SOLVED)
        if result.cause == SOLVED != cause:
            result.cause, result.cause_domain = cause, domain

    result.behaviors = user_state.goal_status.behaviors
    result.complete = is_complete(user_state.goal_status, goal)
    result.success = (
        answer_count == request_count and book_score == booking_count and all_bookings_match
    )
    result.strict_success = result.success and result.cause == SOLVED
    result.book_rate = book_score / booking_count if booking_count else np.nan
    write_inform_scores(result, request_count, answer_count, unrequested_count)
    return inexact_domains


@jit
def _get_failure_cause(user_state: Record, domain: int, booked_row: int, is_inexact: bool) -> int:
    status, needs_booking = user_state.goal_status, user_state.goal.booking_slots[domain] != 0
    if needs_booking and has_bit(user_state.evaluator.premature_bookings, domain):
        return PREMATURE_BOOKING
    if status.unanswered[domain] or (booked_row == NO_ROW and has_bit(status.unbooked, domain)):
        return OUT_OF_TURNS if user_state.out_of_turns else USER_TERMINATED
    if needs_booking and booked_row == NO_ROW:
        return NOT_BOOKED
    # The user also accepts answers from acts that ConvLab-2's evaluator ignores, such as SELECT.
    uninformed = user_state.goal.requests[domain] & ~user_state.evaluator.informed_slots[domain]
    return WRONG_ANSWER if is_inexact or uninformed else SOLVED


@jit
def _compute_match_fraction(db: Database, goal: Record, domain: int, row: int) -> float:
    """Return the fraction of the goal's constraints, excluding the route, that `row` matches."""
    slots = goal.constraints[domain] & ~db.schema.route
    match_count, slot_count = 0, count_bits(slots)
    while slots:
        slot, slots = pop_lowest_bit(slots)
        constraint, value = to_int64(goal.values[domain, slot]), get_cell(db, domain, row, slot)
        match_count += matches_constraint(db.schema, db.value_tables, slot, constraint, value)
    return match_count / slot_count


@jit
def _has_exact_answers(db: Database, user_state: Record, domain: int, booked_row: int) -> bool:
    """Return whether the booked row, or else any matching row, has all of the user's answers."""
    values, unanswered = user_state.goal.values[domain], user_state.goal_status.unanswered[domain]
    if has_bit(db.schema.is_taxi, domain):
        return not unanswered
    if booked_row != NO_ROW:
        return _matches_answers(db, user_state, domain, booked_row)
    if unanswered and user_state.goal_status.answers[domain, find_lowest_bit(unanswered)] == ABSENT:
        return False  # No row can match, and scanning a large table is slow.
    slots = get_active_constraints(db.schema, domain, values)
    row = find_first_match(db, domain, values, slots)
    while row != NO_ROW and not _matches_answers(db, user_state, domain, row):
        row = find_next_match(db, domain, values, slots, row)
    return bool(row != NO_ROW)


@jit
def _matches_answers(db: Database, user_state: Record, domain: int, row: int) -> bool:
    slots = user_state.goal.requests[domain]
    while slots:
        slot, slots = pop_lowest_bit(slots)
        answer, value = (
            user_state.goal_status.answers[domain, slot],
            get_cell(db, domain, row, slot),
        )
        if answer != value and not (answer == NO_VALUE and value == UNKNOWN):
            return False
    return True
