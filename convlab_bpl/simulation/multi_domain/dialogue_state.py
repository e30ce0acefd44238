"""The tracker's records, and the queries on them that need no database search."""

from typing import Any

import numpy as np

from convlab_bpl.core.jit import jit, to_int64
from convlab_bpl.simulation.bitsets import to_bit
from convlab_bpl.simulation.multi_domain.schema import (
    GENERAL,
    MAX_SLOTS,
    REFERENCE,
    SLOT_VALUES,
    VALUE_TYPE,
)
from convlab_bpl.simulation.records import Record, define_record

DOMAIN_STATE = define_record(
    # Bitsets of slots:
    filled_slots=np.int64,  # have a value, which may be DONT_CARE
    uncertain_slots=np.int64,  # have an ambiguous reference ("the same day"), or a negated value
    checked=np.int64,  # stated by the system since the value last changed
    confirmed=np.int64,  # affirmed by the user, or informed twice in a row with one value
    revised=np.int64,  # have had more than one value
    requested=np.int64,  # requested by the user in any turn
    informed_slots=np.int64,  # informed by the system about `entity`
    read_back=np.int64,  # in a CONFIRM act of the last system turn
    missing=np.int64,  # required for an offer, and without a valid value
    missing_booking_slots=np.int64,  # required for a booking, and without a valid value
    # The last user turn:
    user_informed=np.int64,
    repeated=np.int64,  # informed with an unchanged value
    turn_requests=np.int64,
    requested_alternative=np.int64,  # OTHER, LATER, EARLIER or 0
    wants_cancel=np.bool_,
    # The search result:
    searched=np.bool_,  # whether the result is up to date
    matches=np.int64,  # the match count, capped at 2
    entity=np.int64,  # the selected row, if there is a match
    first_entity=np.int64,  # the selected row before any alternative
    alternative=np.int64,  # the row for `requested_alternative`, or NO_ROW
    name_corrected=np.bool_,  # the tracked name differs from the name that the user informed
    refused_row=VALUE_TYPE,  # 1 + the row whose booking failed, which searches skip, or 0
    # Links to other domains (see links.py):
    shared_row=VALUE_TYPE,  # 1 + the row that the linked domains were last notified of, or 0
    shared_name=VALUE_TYPE,  # the name that the children inherit
    implied_name=VALUE_TYPE,  # the name that a child's entity links to, until it is used
    inherited_slots=np.uint32,  # the bitset of the slots whose values come from a link
    changed_parents=np.uint8,  # the bitset of the parents whose `shared_name` is not yet applied
    latest_parent=np.uint8,  # the parent that changed last
    # The booking:
    wants_booking=np.bool_,  # the user has requested one since the last booking
    declined=np.bool_,  # the user has declined a booking
    has_booking=np.bool_,
    booked=np.bool_,  # the booking matches `entity` and the current booking slot values
    booked_row=np.int64,
    booked_values=(VALUE_TYPE, MAX_SLOTS),
)
TRACKER = define_record(
    active_domain=np.int64,  # the domain of the user's latest act; undefined if `visited` is 0
    # Bitsets of domains:
    visited=np.int64,  # mentioned by the user in any turn
    mentioned=np.int64,  # mentioned in the last user turn
    response_domains=np.int64,  # the domains that the next system turn may concern
    # The last user turn:
    affirmed=np.bool_,
    negated=np.bool_,
    has_domain_only_act=np.bool_,  # an inform had no slot, as after an intent error
    # All turns:
    has_affirmed_or_negated=np.bool_,
    varied=np.int64,  # the slots that have had more than one value, over all domains
    latest=(VALUE_TYPE, MAX_SLOTS),  # the latest value of each slot, over all domains
    domains=(DOMAIN_STATE, GENERAL + 1),
    belief=SLOT_VALUES,  # as in ConvLab-2's tracker, with references such as "the same day"
    resolved_belief=SLOT_VALUES,  # with references resolved and superseded constraints removed
)


@jit
def get_active_domain(tracker: Record) -> Any:
    """Return the domain that the user mentioned last, or GENERAL if there is none."""
    return tracker.active_domain if tracker.visited else to_int64(GENERAL)


@jit
def get_pending_requests(state: Record) -> Any:
    """Return the last turn's requests, and earlier ones that are unanswered for `state.entity`.

    REFERENCE is pending only if there is a booking.
    """
    requests = state.turn_requests | state.requested & ~state.informed_slots
    return requests & ~(to_bit(REFERENCE) * (not state.has_booking))


@jit
def can_answer(state: Record) -> bool:
    """Return whether the entity that the user's requests refer to is determined."""
    return bool(state.matches and not (state.missing or state.uncertain_slots))
