"""Conversion of summary actions to coded acts."""

from convlab_bpl.core.jit import jit, to_int64
from convlab_bpl.goals import REQUESTED
from convlab_bpl.simulation.bitsets import clear_lowest_bit, find_lowest_bit, has_bit, to_bit
from convlab_bpl.simulation.multi_domain.acts import (
    BOOK,
    CANCEL,
    CONFIRM,
    INFORM,
    NO_OFFER,
    RECOMMEND,
    REQUEST,
    REQUEST_MORE,
    append_act,
    append_entity_act,
)
from convlab_bpl.simulation.multi_domain.database import (
    NO_ROW,
    Database,
    count_matches,
    get_cell,
    get_offer_constraints,
    get_valid_slots,
)
from convlab_bpl.simulation.multi_domain.entities import find_conflicting_slots, get_offer_columns
from convlab_bpl.simulation.multi_domain.schema import (
    CHOICE,
    GENERAL,
    NO_SLOT,
    NO_VALUE,
    REFERENCE,
)
from convlab_bpl.simulation.multi_domain.spaces.summary.actions import (
    CANCEL_BOOKING,
    OFFER,
    ActionSet,
    get_valid_domain_actions,
    intersect_actions,
)
from convlab_bpl.simulation.multi_domain.spaces.summary.planning import plan_turn
from convlab_bpl.simulation.multi_domain.spaces.summary.preconditions import get_offer_slots
from convlab_bpl.simulation.records import Record


@jit
def render_turn(tracker: Record, db: Database, actions: ActionSet, turn: Record) -> None:
    """Write the system's `turn`. The active domain comes last, as in the user's turn."""
    turn.length, domains = 0, tracker.response_domains
    while domains:
        domain = find_lowest_bit(domains & ~to_bit(tracker.active_domain) or domains)
        domains &= ~to_bit(domain)
        valid_actions = intersect_actions(
            actions, get_valid_domain_actions(tracker, db.schema, domain)
        )
        _render_domain(tracker, db, domain, valid_actions, turn)
    if turn.length == 0:
        append_act(turn, REQUEST_MORE, GENERAL, NO_SLOT, NO_VALUE)


@jit
def _render_domain(
    tracker: Record, db: Database, domain: int, actions: ActionSet, turn: Record
) -> None:
    schema, state = db.schema, tracker.domains[domain]
    informs, confirms, requests, offers_other, books, refuses = plan_turn(
        tracker, schema, domain, actions
    )
    row = state.entity
    if has_bit(actions.summary_actions, CANCEL_BOOKING):
        append_act(turn, CANCEL, domain, NO_SLOT, NO_VALUE)
        informs &= ~to_bit(REFERENCE)
    if refuses:
        append_no_offer(tracker, db, domain, turn)
    if offers_other and state.alternative == NO_ROW:
        append_act(turn, NO_OFFER, domain, state.requested_alternative, NO_VALUE)
    elif offers_other:
        row, informs = (
            state.alternative,
            informs & ~to_bit(REFERENCE) | get_offer_slots(schema, domain),
        )
    is_name_only = informs == to_bit(schema.name) and not (confirms or requests or books)
    intent = RECOMMEND if is_name_only and not has_bit(actions.summary_actions, OFFER) else INFORM
    if has_bit(informs, schema.name):
        informs |= get_offer_columns(db, domain, row)
    append_informs(
        tracker, db, domain, row, to_int64(intent), informs & ~to_bit(REFERENCE), confirms, turn
    )
    _append_requests(tracker, db, domain, requests, turn)
    if books:
        append_entity_act(turn, BOOK, domain, REFERENCE, row, row)
    elif has_bit(informs, REFERENCE):
        append_act(turn, INFORM, domain, REFERENCE, state.booked_row)


@jit
def append_no_offer(tracker: Record, db: Database, domain: int, turn: Record) -> None:
    """Append a `NO_OFFER` act for each constraint in the conflict."""
    belief = tracker.resolved_belief[domain]
    slots = 0 if tracker.domains[domain].matches else find_conflicting_slots(db, domain, belief)
    if not slots:
        append_act(turn, NO_OFFER, domain, NO_SLOT, NO_VALUE)
    while slots:
        slot, slots = find_lowest_bit(slots), clear_lowest_bit(slots)
        append_act(turn, NO_OFFER, domain, slot, to_int64(belief[slot]))


@jit
def append_informs(
    tracker: Record,
    db: Database,
    domain: int,
    row: int,
    intent: int,
    informs: int,
    confirms: int,
    turn: Record,
) -> None:
    """Append the values of `row` for `informs`, and a `CONFIRM` act for each of `confirms`."""
    schema, belief = db.schema, tracker.resolved_belief[domain]
    slots, booking_slots = (
        informs | get_valid_slots(db, belief, confirms),
        schema.booking_slots[domain],
    )
    # ConvLab-2's user accepts no answer after a violated constraint, and reads booking slots last.
    leading = (tracker.domains[domain].filled_slots | to_bit(schema.name)) & ~booking_slots
    for group in (slots & leading, slots & ~leading & ~booking_slots, slots & booking_slots):
        while group:
            slot, group = find_lowest_bit(group), clear_lowest_bit(group)
            # Confirm a train's actual time, because the user's value is only a bound.
            uses_entity_value = has_bit(informs | schema.searched[domain], slot)
            value = get_cell(db, domain, row, slot) if uses_entity_value else to_int64(belief[slot])
            append_entity_act(
                turn, intent if has_bit(informs, slot) else CONFIRM, domain, slot, value, row
            )


@jit
def _append_requests(
    tracker: Record, db: Database, domain: int, requests: int, turn: Record
) -> None:
    schema, belief = db.schema, tracker.resolved_belief[domain]
    # If only the day is requested, ConvLab-2's user repeats its requests and never informs the day.
    # It does answer if the turn also has the number of matching trains.
    match_count = 0
    if tracker.domains[domain].missing and requests == to_bit(schema.day):
        match_count = count_matches(
            db, domain, belief, get_offer_constraints(schema, domain, belief) & ~requests
        )
        requests |= schema.route * (match_count == 0)
    # That user answers the last request first and ends its turn after a day, so the day goes first.
    for slot in range(schema.slot_count - 1 if requests else -1, -1, -1):
        if has_bit(requests, slot):
            append_act(turn, REQUEST, domain, slot, REQUESTED)
    if match_count > 1:
        append_act(turn, INFORM, domain, CHOICE, match_count)
