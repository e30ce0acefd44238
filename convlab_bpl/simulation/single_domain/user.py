"""The platform's rule-based user. A field of its turn persists until a rule overwrites it."""

import numpy as np

from convlab_bpl.core.jit import jit
from convlab_bpl.goals import ABSENT, REQUESTED
from convlab_bpl.simulation.bitsets import (
    find_lowest_bit,
    has_bit,
    pop_lowest_bit,
    sample_bit,
    to_bit,
)
from convlab_bpl.simulation.records import Record, define_record
from convlab_bpl.simulation.rng import sample_uniform
from convlab_bpl.simulation.single_domain.database import Database
from convlab_bpl.simulation.single_domain.schema import (
    CLOSING,
    CONFIRM_ANSWER,
    DENY,
    DONT_CARE,
    INFORM,
    NO_MATCH,
    REQUEST,
    SLOT_VALUES,
    THANKS,
    TURN,
)

USER = define_record(
    seed=np.int64,
    goal=SLOT_VALUES,
    constraints=np.int64,
    requests=np.int64,  # includes the booking slot
    pending=np.int64,  # the goal's slots that neither speaker has informed
    history=SLOT_VALUES,  # the latest value of each slot, from either speaker
    booked=np.bool_,
    turns=np.int64,
    turn=TURN,
)


@jit
def start_episode(user: Record, rules: Record, goal: np.ndarray) -> None:
    """Load `goal`, shape (slot_count,), and inform a constraint and request a slot."""
    user.requests = to_bit(rules.booking)
    for slot in range(rules.slot_count):
        user.goal[slot] = goal[slot]
        user.constraints |= to_bit(slot) * (goal[slot] > REQUESTED)
        user.requests |= to_bit(slot) * (goal[slot] == REQUESTED)
    user.pending = user.constraints | user.requests
    uniform = sample_uniform(user)
    if user.constraints:
        _inform_constraints(
            user, to_bit(sample_bit(user.constraints, uniform)) | user.constraints & rules.opening
        )
    requests = user.requests & ~to_bit(rules.booking) or user.requests
    _request_slot(user, sample_bit(requests, sample_uniform(user)))


@jit
def step_user(user: Record, rules: Record, db: Database, system_turn: Record) -> bool:
    """Write the reply to `system_turn` to `user.turn`. Return whether the episode is done."""
    turn, uniform = user.turn, sample_uniform(user)
    user.turns += 2
    if user.turns > rules.max_turns:
        turn.intent = CLOSING
        return True
    while turn.informed_slots:
        slot, turn.informed_slots = pop_lowest_bit(turn.informed_slots)
        user.history[slot] = turn.values[slot]
    if system_turn.intent == REQUEST:
        _handle_request(user, find_lowest_bit(system_turn.requested_slots))
    elif has_bit(system_turn.informed_slots, rules.task_complete):
        _handle_booking(user, rules, db, system_turn)
    elif system_turn.informed_slots:
        slot = find_lowest_bit(system_turn.informed_slots)
        _handle_inform(user, rules, slot, system_turn.values[slot], uniform)
    elif system_turn.intent == CONFIRM_ANSWER:
        _select_pending_slot(user, user.pending, uniform)
    return bool(system_turn.intent == THANKS)


@jit
def _handle_request(user: Record, slot: int) -> None:
    turn = user.turn
    if has_bit(user.constraints, slot):
        _inform_constraints(user, to_bit(slot))
        turn.requested_slots = 0
    elif has_bit(user.pending, slot):
        # If the system requests one of the user's requests, the user informs all its constraints.
        _inform_constraints(user, user.pending & user.constraints)
        _request_slot(user, slot)
    elif has_bit(user.requests, slot) and user.history[slot] != ABSENT:
        turn.intent, turn.informed_slots, turn.requested_slots = INFORM, to_bit(slot), 0
        turn.values[slot] = user.history[slot]
    else:
        turn.intent = INFORM if turn.requested_slots or user.pending else THANKS
        turn.informed_slots, turn.values[slot] = to_bit(slot), DONT_CARE


@jit
def _handle_inform(user: Record, rules: Record, slot: int, value: int, uniform: float) -> None:
    turn, is_constraint = user.turn, has_bit(user.constraints, slot)
    user.history[slot] = value
    if is_constraint and value != user.goal[slot]:
        _inform_constraints(user, to_bit(slot))
        return
    user.pending &= ~to_bit(slot)
    turn.requested_slots &= ~to_bit(slot)
    if turn.requested_slots:
        turn.intent = REQUEST
        return
    _select_pending_slot(user, user.pending & ~to_bit(rules.booking) or user.pending, uniform)
    if turn.informed_slots and not is_constraint and has_bit(user.pending, rules.booking):
        _request_slot(user, rules.booking)


@jit
def _handle_booking(user: Record, rules: Record, db: Database, system_turn: Record) -> None:
    turn, is_refused = user.turn, system_turn.values[rules.task_complete] == NO_MATCH
    turn.intent, user.booked = THANKS, True
    if is_refused:
        user.history[rules.booking] = NO_MATCH
        user.pending &= ~to_bit(rules.booking)
        turn.requested_slots &= ~to_bit(rules.booking)
    if rules.drops_questions_if_refused if is_refused else rules.drops_questions_if_booked:
        turn.requested_slots = 0
    slots = user.constraints
    while slots:
        slot, slots = pop_lowest_bit(slots)
        if (
            not has_bit(system_turn.informed_slots, slot)
            or db.lowercase_codes[system_turn.values[slot]] != db.lowercase_codes[user.goal[slot]]
        ):
            turn.intent, turn.requested_slots, user.booked = DENY, 0, False


@jit
def _select_pending_slot(user: Record, slots: int, uniform: float) -> None:
    """Inform or request a random one of `slots`. If there is none, set the intent to THANKS."""
    if not slots:
        user.turn.intent = THANKS
        return
    slot = sample_bit(slots, uniform)
    if has_bit(user.constraints, slot):
        _inform_constraints(user, to_bit(slot))
    else:
        _request_slot(user, slot)


@jit
def _inform_constraints(user: Record, slots: int) -> None:
    user.turn.intent, user.turn.informed_slots, user.turn.values = INFORM, slots, user.goal
    user.pending &= ~slots


@jit
def _request_slot(user: Record, slot: int) -> None:
    user.turn.intent = REQUEST
    user.turn.requested_slots |= to_bit(slot)
