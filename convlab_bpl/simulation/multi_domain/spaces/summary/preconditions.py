"""Preconditions for booking, refusing, offering and cancelling, which bind every policy."""

from typing import Any

from convlab_bpl.core.jit import jit
from convlab_bpl.simulation.bitsets import has_bit, to_bit
from convlab_bpl.simulation.records import Record


@jit
def can_book(state: Record) -> bool:
    """Return whether the user requested a booking of the current entity that is not yet made."""
    return bool(state.wants_booking and not (state.booked or state.requested_alternative))


@jit
def can_refuse(state: Record, schema: Record) -> bool:
    """Return whether no entity matches the user's constraints."""
    # If the user repeats a name that was corrected to a similar one, that entity does not exist.
    return bool(
        state.matches == 0 or (state.name_corrected and has_bit(state.repeated, schema.name))
    )


@jit
def can_cancel(state: Record, schema: Record, domain: int) -> bool:
    """Return whether the user requested a cancellation and has a booking or a taxi."""
    has_taxi = has_bit(schema.is_taxi, domain) and state.informed_slots != 0
    return bool(state.wants_cancel and (state.has_booking or has_taxi))


@jit
def get_offer_slots(schema: Record, domain: int) -> Any:
    """Return the slots that an offer states: the name, or else the departure and arrival times."""
    requests = schema.requests[domain]
    return requests & to_bit(schema.name) or requests & schema.time_bounds


@jit
def get_unfilled_constraints(state: Record, schema: Record, domain: int) -> Any:
    """Return the slots that could narrow the search, or 0 unless several rows can be offered."""
    unfilled = schema.searched[domain] & ~state.filled_slots & ~to_bit(schema.name)
    return unfilled * (state.matches > 1 and get_offer_slots(schema, domain) != 0)
