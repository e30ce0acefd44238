"""Planning of the system's turn in one domain. An action's missing inputs are requested."""

from typing import Any, NamedTuple

from convlab_bpl.core.jit import jit, to_int64
from convlab_bpl.simulation.bitsets import clear_lowest_bit, has_bit, to_bit
from convlab_bpl.simulation.multi_domain.dialogue_state import get_pending_requests
from convlab_bpl.simulation.multi_domain.schema import REFERENCE
from convlab_bpl.simulation.multi_domain.spaces.summary.actions import (
    ANSWER,
    ASK_AGAIN,
    ASK_JOURNEY,
    CANCEL_BOOKING,
    DESCRIBE,
    MAKE_BOOKING,
    NARROW,
    OFFER,
    OFFER_OTHER,
    READ_BACK,
    REFUSE,
    ActionSet,
)
from convlab_bpl.simulation.multi_domain.spaces.summary.preconditions import (
    can_refuse,
    get_offer_slots,
    get_unfilled_constraints,
)
from convlab_bpl.simulation.records import Record


class TurnPlan(NamedTuple):
    """The system's turn in one domain. The slot fields are bitsets."""

    inform_slots: int
    confirm_slots: int
    request_slots: int
    offers_other: bool
    books: bool
    refuses: bool


@jit
def plan_turn(tracker: Record, schema: Record, domain: int, actions: ActionSet) -> TurnPlan:
    """Plan the turn for valid `actions`. If they produce no act, use the default turn."""
    state, summary = tracker.domains[domain], actions.summary_actions
    offers_other, books, refuses = (
        has_bit(summary, OFFER_OTHER),
        has_bit(summary, MAKE_BOOKING),
        has_bit(summary, REFUSE),
    )
    informs = (
        actions.inform_slots
        | get_pending_requests(state) * has_bit(summary, ANSWER)
        | to_bit(schema.name) * has_bit(summary, OFFER)
    )
    informs |= (schema.searched[domain] & ~state.filled_slots) * has_bit(summary, DESCRIBE)
    confirms = state.filled_slots * (has_bit(summary, READ_BACK) or has_bit(summary, DESCRIBE))
    requests = actions.request_slots | _get_unconfirmed_slots(state, schema, domain) * has_bit(
        summary, ASK_AGAIN
    )
    requests |= (state.missing or schema.prerequisites[domain]) * has_bit(summary, ASK_JOURNEY)
    requests |= _take_first_two(get_unfilled_constraints(state, schema, domain)) * has_bit(
        summary, NARROW
    )
    if not (
        informs
        or requests
        or confirms
        or offers_other
        or books
        or refuses
        or has_bit(summary, CANCEL_BOOKING)
    ):
        informs, requests, refuses = _plan_default_turn(tracker, schema, domain)

    if state.missing and (informs or confirms or books or offers_other):
        informs, confirms, requests, offers_other, books = 0, 0, state.missing, False, False
    elif books and (state.missing_booking_slots or state.uncertain_slots):
        books, requests = False, state.missing_booking_slots | state.uncertain_slots
    # Postpone the booking while a booking slot is requested, or confirmed for the first time.
    books &= (
        not (requests | confirms & ~state.checked) & schema.booking_slots[domain] & ~state.confirmed
    )
    if confirms and can_refuse(state, schema):
        # Confirming these would describe an entity that does not exist, so request them again.
        confirms, requests = 0, requests | confirms & schema.searched[domain] & ~state.confirmed
        refuses = not requests
    if informs and has_bit(schema.is_taxi, domain):
        # An inform act orders the taxi, so the turn must state what was ordered.
        confirms = state.filled_slots
    name_bit = schema.requests[domain] & to_bit(schema.name) * (state.matches > 0)
    # ConvLab-2 assigns a booking to the last mentioned domain, so a booking includes the name.
    if books or (
        not state.informed_slots & name_bit
        and (informs or confirms or has_bit(summary, MAKE_BOOKING))
    ):
        informs |= name_bit
    return TurnPlan(
        to_int64(informs), to_int64(confirms), to_int64(requests), offers_other, books, refuses
    )


@jit
def _plan_default_turn(tracker: Record, schema: Record, domain: int) -> tuple[Any, Any, bool]:
    """Return the slots to inform, the slots to request, and whether to refuse."""
    state, offer_slots, empty = (
        tracker.domains[domain],
        get_offer_slots(schema, domain),
        to_int64(0),
    )
    optional = schema.searched[domain] & ~schema.prerequisites[domain]
    unfilled = get_unfilled_constraints(state, schema, domain)
    if state.wants_cancel or (state.declined and has_bit(schema.is_taxi, domain)):
        return empty, empty, False
    if state.missing | state.missing_booking_slots | state.uncertain_slots:
        return empty, state.missing or state.missing_booking_slots | state.uncertain_slots, False
    if can_refuse(state, schema):
        return empty, empty, True
    if has_bit(schema.is_taxi, domain):
        return (
            schema.requests[domain] * (not state.informed_slots or state.user_informed != 0),
            empty,
            False,
        )
    if unfilled and not (state.informed_slots or state.filled_slots & optional):
        return empty, _take_first_two(unfilled), False
    if not state.informed_slots & offer_slots and (
        has_bit(tracker.mentioned, domain) or not state.informed_slots
    ):
        return offer_slots, empty, False
    if domain != tracker.active_domain or not state.user_informed:
        return empty, empty, False
    # The user informed more slots, and the offered or booked entity satisfies them.
    new_constraints = state.user_informed & schema.searched[domain]
    return (
        offer_slots | new_constraints | to_bit(REFERENCE) * (state.booked and not new_constraints),
        empty,
        False,
    )


@jit
def _get_unconfirmed_slots(state: Record, schema: Record, domain: int) -> Any:
    """Return the unconfirmed slots of a requested booking, or else the unconfirmed constraints."""
    slots = state.filled_slots & ~state.confirmed
    return (
        slots & schema.booking_slots[domain] * state.wants_booking
        or slots & ~schema.booking_slots[domain]
    )


@jit
def _take_first_two(slots: int) -> Any:
    return slots & ~clear_lowest_bit(clear_lowest_bit(slots))
