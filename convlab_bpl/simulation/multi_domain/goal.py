"""The goal of one episode, and the status of its requests and bookings.

`values` and `fail_info`, shape (domain_count, slot_count), and `order`, shape (domain_count,), are
one goal's rows of a `GoalPool`.
"""

from typing import Any

import numpy as np

from convlab_bpl.core.jit import jit, kernel, to_int64
from convlab_bpl.goals import ABSENT, REQUESTED
from convlab_bpl.goals.pool import NO_DOMAIN
from convlab_bpl.simulation.bitsets import has_bit, to_bit
from convlab_bpl.simulation.multi_domain.schema import MAX_DOMAINS, NO_SLOT, SLOT_SETS, SLOT_VALUES
from convlab_bpl.simulation.records import Record, define_record

GOAL = define_record(
    length=np.int64,  # the number of domains
    order=(np.int64, MAX_DOMAINS),
    values=SLOT_VALUES,
    fail_info_values=SLOT_VALUES,  # constraints that match no row, which the user informs first
    constraints=SLOT_SETS,
    fail_info=SLOT_SETS,
    booking_slots=SLOT_SETS,
    requests=SLOT_SETS,
)
# Every `User` updates this record, and the evaluator reads it.
GOAL_STATUS = define_record(
    unbooked=np.int64,  # the bitset of the domains that still need a booking
    unanswered=SLOT_SETS,
    answers=SLOT_VALUES,
    faults=(np.int8, MAX_DOMAINS),  # failure causes that the user detects, as indices into CAUSES
    behaviors=np.int64,  # the bitset of the behaviors that the user has exhibited
)


@jit
def load_goal(
    schema: Record, goal: Record, values: np.ndarray, fail_info: np.ndarray, order: np.ndarray
) -> None:
    """Fill `goal`, a zeroed GOAL record."""
    for domain in order:
        if domain == NO_DOMAIN:
            break
        filled_slots, requests, fail_info_slots = 0, 0, 0
        for slot in range(values.shape[1]):
            value = goal.values[domain, slot] = values[domain, slot]
            goal.fail_info_values[domain, slot] = fail_info[domain, slot]
            filled_slots |= to_bit(slot) * (value > REQUESTED)
            requests |= to_bit(slot) * (value == REQUESTED)
            fail_info_slots |= to_bit(slot) * (fail_info[domain, slot] != ABSENT)
        goal.constraints[domain] = filled_slots & ~schema.booking_slots[domain]
        goal.booking_slots[domain] = filled_slots & schema.booking_slots[domain]
        goal.requests[domain], goal.fail_info[domain] = requests, fail_info_slots
        if filled_slots | requests:
            goal.order[goal.length] = domain
            goal.length += 1


@jit
def init_goal_status(status: Record, goal: Record) -> None:
    """Mark all of the goal's requests as unanswered, and all of its bookings as unbooked."""
    for domain in goal.order[: goal.length]:
        status.unanswered[domain] = goal.requests[domain]
        status.unbooked |= to_bit(domain) * (goal.booking_slots[domain] != 0)


@jit
def is_complete(status: Record, goal: Record) -> bool:
    """Return whether the user has no unanswered request and no pending booking."""
    pending = status.unbooked
    for position in range(goal.length):
        pending |= status.unanswered[goal.order[position]]
    return bool(pending == 0)


@jit
def infer_taxi_endpoint(
    schema: Record, values: np.ndarray, order: np.ndarray, taxi_domain: int, slot: int
) -> Any:
    """Return the implicit value of `slot`, a taxi's origin or destination, or ABSENT.

    A taxi without a route goes between the last two venues that precede it in `order`.
    """
    distance, is_before_taxi = 1 if slot == schema.destination else 2, False
    for domain in order[::-1]:
        if domain == taxi_domain:
            is_before_taxi = True
        elif is_before_taxi and has_bit(schema.is_venue, domain) and values[domain].any():
            distance -= 1
            if distance == 0:
                is_named = schema.name != NO_SLOT and values[domain, schema.name] > REQUESTED
                return to_int64(
                    values[domain, schema.name] if is_named else schema.first_venue + domain
                )
    return ABSENT


@kernel
def preserve_taxi_routes(
    schema: Record, full_goals: np.ndarray, orders: np.ndarray, subgoals: np.ndarray
) -> None:
    """Make a taxi's endpoints explicit in the `subgoals` that omit the venues that imply them."""
    for index, subgoal in enumerate(subgoals):
        for domain in range(schema.domain_count):
            if not (has_bit(schema.is_taxi, domain) and subgoal[domain].any()):
                continue
            for slot in (schema.origin, schema.destination):
                if not (
                    subgoal[domain, slot]
                    or infer_taxi_endpoint(schema, subgoal, orders[index], domain, slot)
                ):
                    subgoal[domain, slot] = infer_taxi_endpoint(
                        schema, full_goals[index], orders[index], domain, slot
                    )
