"""The state tracker, which updates a TRACKER record from user and system turns."""

from typing import Any

import numpy as np

from convlab_bpl.core.jit import jit, to_int64
from convlab_bpl.goals import ABSENT
from convlab_bpl.goals.pool import NO_DOMAIN
from convlab_bpl.simulation.bitsets import (
    clear_lowest_bit,
    find_lowest_bit,
    has_bit,
    pop_lowest_bit,
    to_bit,
)
from convlab_bpl.simulation.multi_domain.acts import (
    AFFIRM,
    BOOK,
    CANCEL,
    CONFIRM,
    INFORM,
    NEGATE,
    NO_OFFER,
    RECOMMEND,
    REQUEST,
    REQUEST_ALTERNATIVE,
)
from convlab_bpl.simulation.multi_domain.database import Database
from convlab_bpl.simulation.multi_domain.entities import find_alternative, select_entity
from convlab_bpl.simulation.multi_domain.prerequisites import (
    get_missing_booking_slots,
    get_missing_offer_slots,
)
from convlab_bpl.simulation.multi_domain.schema import (
    DONT_CARE,
    FIRST_PHRASE,
    GENERAL,
    MAX_SLOTS,
    NO_SLOT,
    NOT_BOOKING,
    OTHER,
    REFERENCE,
)
from convlab_bpl.simulation.records import Record


@jit
def track_user_turn(tracker: Record, db: Database, turn: Record) -> None:
    """Update the belief state from the user's `turn`, then each affected domain's search result."""
    track_user_acts(tracker, db, turn)
    update_domain_states(tracker, db)


@jit
def track_user_acts(tracker: Record, db: Database, turn: Record) -> None:
    """Update the belief state and `response_domains` from the user's `turn`."""
    previous_domains = domains = tracker.response_domains
    while domains:
        domain, domains = pop_lowest_bit(domains)
        state = tracker.domains[domain]
        state.user_informed = state.repeated = state.turn_requests = state.requested_alternative = 0
        state.wants_cancel = False
    tracker.mentioned = 0
    tracker.affirmed = tracker.negated = tracker.has_domain_only_act = False
    for index in range(turn.length):
        intent, domain = to_int64(turn.intent[index]), to_int64(turn.domain[index])
        tracker.affirmed |= intent == AFFIRM
        tracker.negated |= intent == NEGATE
        if domain != GENERAL:
            tracker.active_domain, tracker.mentioned = domain, tracker.mentioned | to_bit(domain)
            _track_user_act(
                tracker, db, intent, domain, to_int64(turn.slot[index]), to_int64(turn.value[index])
            )
    tracker.has_affirmed_or_negated |= tracker.affirmed or tracker.negated
    tracker.visited |= tracker.mentioned
    answered_domains = _apply_confirmation(tracker, previous_domains)
    tracker.response_domains = (tracker.mentioned or previous_domains) | answered_domains


@jit
def update_domain_states(tracker: Record, db: Database) -> None:
    """Update the search result and the booking state of each of `response_domains`."""
    domains = tracker.response_domains
    while domains:
        domain, domains = pop_lowest_bit(domains)
        update_domain_state(tracker.domains[domain], db, domain, tracker.resolved_belief[domain])


@jit
def track_system_turn(tracker: Record, turn: Record) -> None:
    """Record the informs, confirmations, no-offers, bookings and cancellations of `turn`."""
    for index in range(turn.length):
        intent, domain, slot = turn.intent[index], turn.domain[index], turn.slot[index]
        state, row = tracker.domains[domain], turn.row[index] - 1
        if turn.row[index] and row != state.entity:
            state.entity, state.informed_slots = row, 0
        if intent in (INFORM, RECOMMEND, CONFIRM):
            state.checked |= to_bit(slot) & state.filled_slots
            state.informed_slots |= to_bit(slot) * (intent != CONFIRM)
            state.read_back |= to_bit(slot) * (intent == CONFIRM)
        elif intent == NO_OFFER and slot < OTHER:
            state.confirmed = 0
        elif intent == CANCEL:
            state.booked = state.has_booking = False
            state.requested = 0
        elif intent == BOOK:
            state.booked = state.has_booking = True
            state.booked_row, state.wants_booking = turn.value[index], False
            state.informed_slots |= to_bit(REFERENCE)
            for booked_slot in range(MAX_SLOTS):
                state.booked_values[booked_slot] = tracker.resolved_belief[domain, booked_slot]


@jit
def _track_user_act(
    tracker: Record, db: Database, intent: int, domain: int, slot: int, value: int
) -> None:
    schema, state = db.schema, tracker.domains[domain]
    if intent == INFORM and has_bit(schema.user_informable[domain], slot):
        if slot == schema.name and has_bit(schema.corrects_names, domain):
            name = to_int64(db.canonical_names[value]) if value < len(db.canonical_names) else value
            state.name_corrected, value = name != value, name
        _store_value(tracker, schema, domain, slot, value)
    elif intent == REQUEST and has_bit(schema.requests[domain], slot):
        state.requested |= to_bit(slot)
        state.turn_requests |= to_bit(slot)
    elif intent == REQUEST and slot == REFERENCE and state.has_booking:
        state.turn_requests |= to_bit(slot)
    elif intent == BOOK or (intent == REQUEST and slot == REFERENCE and not state.declined):
        # MultiWOZ's users often request a booking by requesting its reference.
        state.declined, state.wants_booking = False, schema.booking_slots[domain] != 0
    elif intent == CANCEL or (intent == INFORM and slot == NOT_BOOKING):
        state.declined, state.wants_booking, state.wants_cancel = True, False, intent == CANCEL
    elif intent == REQUEST_ALTERNATIVE:
        state.requested_alternative = slot
        # The request supersedes a name constraint, which the next search removes.
        state.searched &= not has_bit(state.filled_slots, schema.name)
    tracker.has_domain_only_act |= intent == INFORM and slot == NO_SLOT


@jit
def _apply_confirmation(tracker: Record, domains: int) -> int:
    """Apply AFFIRM or NEGATE to the `read_back` slots of `domains`. Return the affected domains."""
    answered_domains = 0
    while domains:
        domain, domains = pop_lowest_bit(domains)
        state = tracker.domains[domain]
        if state.read_back and (tracker.affirmed or tracker.negated):
            answered_domains |= to_bit(domain)
            unchanged_slots = state.read_back & ~(state.user_informed & ~state.repeated)
            if not tracker.negated:
                state.confirmed |= unchanged_slots
                state.uncertain_slots &= ~unchanged_slots
            elif not state.user_informed:
                # NEGATE without an inform does not identify the wrong value.
                state.uncertain_slots |= unchanged_slots & ~state.confirmed or unchanged_slots
        state.read_back = 0
    return answered_domains


@jit
def update_domain_state(state: Record, db: Database, domain: int, belief: np.ndarray) -> None:
    """Recompute the fields of `state` that derive from `belief`, the domain's resolved values."""
    if not state.searched:
        select_entity(state, db, domain, belief)
    if state.requested_alternative and state.matches:
        state.alternative = find_alternative(state, db, domain, belief)
    state.missing = get_missing_offer_slots(db, domain, belief, state.uncertain_slots)
    # The loop ends with `slots` non-zero if a booking slot differs from its booked value.
    slots = db.schema.booking_slots[domain]
    while slots and belief[find_lowest_bit(slots)] == state.booked_values[find_lowest_bit(slots)]:
        slots = clear_lowest_bit(slots)
    state.booked = state.has_booking and state.booked_row == state.entity and not slots
    state.wants_booking &= not state.booked
    state.missing_booking_slots = (
        get_missing_booking_slots(db, domain, belief, state.uncertain_slots)
        if state.wants_booking
        else 0
    )


@jit
def _store_value(tracker: Record, schema: Record, domain: int, slot: int, raw_value: int) -> None:
    state, slot_bit = tracker.domains[domain], to_bit(slot)
    value, is_uncertain = _resolve_reference(tracker, schema, slot, raw_value)
    previous_value = tracker.resolved_belief[domain, slot]
    tracker.belief[domain, slot], tracker.resolved_belief[domain, slot] = raw_value, value
    state.user_informed |= slot_bit
    state.filled_slots = state.filled_slots & ~slot_bit | slot_bit * (value != ABSENT)
    state.uncertain_slots = state.uncertain_slots & ~slot_bit | slot_bit * is_uncertain
    state.confirmed = state.confirmed & ~slot_bit | slot_bit * (value == previous_value)
    if has_bit(schema.booking_slots[domain], slot) and raw_value != ABSENT:
        # MultiWOZ's users request a booking by informing a booking slot.
        state.declined &= raw_value == DONT_CARE
        state.wants_booking = not state.declined
    if value == previous_value:
        state.repeated |= slot_bit
        return
    state.checked &= ~slot_bit
    state.revised |= slot_bit * (previous_value != ABSENT)
    state.searched &= not has_bit(schema.searched[domain], slot)
    if has_bit(schema.is_taxi, domain):
        state.informed_slots, state.declined = 0, False
    if value != ABSENT and value != DONT_CARE:
        tracker.varied |= slot_bit * (ABSENT != tracker.latest[slot] != value)
        tracker.latest[slot] = value


@jit
def _resolve_reference(
    tracker: Record, schema: Record, slot: int, raw_value: int
) -> tuple[Any, bool]:
    """Resolve a phrase such as "the same day". Return the value, and whether it is uncertain."""
    if not FIRST_PHRASE <= raw_value < schema.first_venue:
        return raw_value, False
    domain = schema.referent[raw_value - FIRST_PHRASE]
    if domain == NO_DOMAIN:
        value, is_ambiguous = tracker.latest[slot], has_bit(tracker.varied, slot)
    else:
        value = tracker.resolved_belief[domain, slot]
        is_ambiguous = has_bit(tracker.domains[domain].revised, slot)
    return to_int64(value), is_ambiguous or value == ABSENT
