"""The slots that an offer or a booking requires. `values` are one domain's, indexed by slot."""

from typing import Any

import numpy as np

from convlab_bpl.core.jit import jit, kernel, to_int64
from convlab_bpl.goals import ABSENT
from convlab_bpl.goals.pool import NO_DOMAIN
from convlab_bpl.simulation.bitsets import (
    clear_lowest_bit,
    find_lowest_bit,
    has_bit,
    pop_lowest_bit,
    to_bit,
)
from convlab_bpl.simulation.multi_domain.database import (
    NO_ROW,
    Database,
    find_first_match,
    get_offer_constraints,
    get_valid_slots,
)
from convlab_bpl.simulation.multi_domain.goal import infer_taxi_endpoint
from convlab_bpl.simulation.multi_domain.schema import DONT_CARE


@jit
def get_missing_offer_slots(
    db: Database, domain: int, values: np.ndarray, uncertain_slots: int
) -> Any:
    """Return the slots that need a valid value before an offer.

    A train requires its route and day, and a taxi its route and one time. A time constraint that
    has a value must be valid.
    """
    schema = db.schema
    required, time_slots = (
        schema.prerequisites[domain],
        schema.time_bounds & schema.constraints[domain],
    )
    if not required | time_slots:
        return to_int64(0)
    valid = get_valid_slots(db, values, required | time_slots) & ~uncertain_slots
    missing, invalid_times = required & ~valid, time_slots & ~valid
    while invalid_times:
        slot, invalid_times = pop_lowest_bit(invalid_times)
        missing |= to_bit(slot) * (values[slot] > DONT_CARE)
    if has_bit(schema.is_taxi, domain) and not (valid | missing) & time_slots:
        needs_end_time = values[schema.start] == DONT_CARE != values[schema.end]
        missing |= to_bit(schema.end if needs_end_time else schema.start)
    return missing


@jit
def get_missing_booking_slots(
    db: Database, domain: int, values: np.ndarray, uncertain_slots: int
) -> Any:
    """Return the booking slots that are uncertain or have no valid value."""
    slots = db.schema.booking_slots[domain]
    return slots & (uncertain_slots | ~get_valid_slots(db, values, slots))


@kernel
def mark_blocking_slots(
    db: Database, goals: np.ndarray, orders: np.ndarray, blocking_slots: np.ndarray
) -> None:
    """Write to `blocking_slots[goal, domain]` the slots whose values make the goal unsolvable."""
    for index, goal in enumerate(goals):
        for domain in orders[index]:
            if domain == NO_DOMAIN:
                break
            required = db.schema.prerequisites[domain] | db.schema.booking_slots[domain]
            if required and goal[domain].any():
                blocking_slots[index, domain] = _find_blocking_slots(
                    db, to_int64(domain), goal, orders[index]
                )


@jit
def _find_blocking_slots(db: Database, domain: int, goal: np.ndarray, order: np.ndarray) -> Any:
    schema, values = db.schema, goal[domain]
    slots = get_missing_offer_slots(db, domain, values, to_int64(0))
    for slot in (schema.origin, schema.destination):
        if has_bit(slots, slot) and has_bit(schema.is_taxi, domain):
            slots &= ~(
                to_bit(slot) * (infer_taxi_endpoint(schema, goal, order, domain, slot) != ABSENT)
            )
    # ConvLab-2 generates goals that only a train that arrives after midnight matches.
    constraints = get_offer_constraints(schema, domain, values)
    if (
        has_bit(constraints, schema.end)
        and find_first_match(db, domain, values, constraints) == NO_ROW
    ):
        slots |= to_bit(schema.end)
    # The goal has a booking if any booking slot has a value.
    booking_slots = schema.booking_slots[domain]
    while booking_slots and values[find_lowest_bit(booking_slots)] == ABSENT:
        booking_slots = clear_lowest_bit(booking_slots)
    return slots | get_missing_booking_slots(db, domain, values, to_int64(0)) * (booking_slots != 0)
