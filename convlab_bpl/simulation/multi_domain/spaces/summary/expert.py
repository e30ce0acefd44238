"""The summary space's rule policy. It has a learner's inputs, and takes one action per turn."""

from typing import Any

from convlab_bpl.core.jit import jit, to_int64
from convlab_bpl.simulation.bitsets import clear_lowest_bit, find_lowest_bit, has_bit, to_bit
from convlab_bpl.simulation.multi_domain.dialogue_state import can_answer, get_pending_requests
from convlab_bpl.simulation.multi_domain.spaces.summary.actions import (
    ANSWER,
    ASK_AGAIN,
    ASK_JOURNEY,
    CANCEL_BOOKING,
    DESCRIBE,
    GO_ON,
    MAKE_BOOKING,
    OFFER_OTHER,
    READ_BACK,
    REFUSE,
    ActionSet,
)
from convlab_bpl.simulation.multi_domain.spaces.summary.features import is_journey_unclear
from convlab_bpl.simulation.multi_domain.spaces.summary.preconditions import (
    can_book,
    can_cancel,
    can_refuse,
    get_offer_slots,
)
from convlab_bpl.simulation.records import Record

# If domains need different actions, the first in this order is selected.
_ACTIONS_BY_PRIORITY = (
    *(ANSWER, CANCEL_BOOKING, OFFER_OTHER, READ_BACK, ASK_AGAIN),
    *(MAKE_BOOKING, REFUSE, ASK_JOURNEY, DESCRIBE),
)


@jit
def select_expert_action(tracker: Record, schema: Record, is_noisy: bool) -> ActionSet:
    """Return the expert's action. If `is_noisy`, it confirms slots before it refuses or books."""
    candidates, domains = to_int64(0), tracker.response_domains
    while domains:
        candidates |= to_bit(
            _select_domain_action(tracker, schema, find_lowest_bit(domains), is_noisy)
        )
        domains = clear_lowest_bit(domains)
    for action in _ACTIONS_BY_PRIORITY:
        if has_bit(candidates, action):
            return ActionSet(to_bit(action), to_int64(0), to_int64(0))
    return ActionSet(to_bit(GO_ON), to_int64(0), to_int64(0))


@jit
def _select_domain_action(tracker: Record, schema: Record, domain: int, is_noisy: bool) -> Any:
    state, can_offer = tracker.domains[domain], get_offer_slots(schema, domain) != 0
    unconfirmed = (state.filled_slots & ~state.confirmed) * is_noisy
    if get_pending_requests(state) and can_answer(state):
        return ANSWER
    if can_cancel(state, schema, domain):
        return CANCEL_BOOKING
    if is_journey_unclear(state, schema, domain):
        return ASK_JOURNEY
    if state.uncertain_slots:
        return GO_ON
    if can_refuse(state, schema):
        # ConvLab-2's user terminates if the system refuses a constraint that it never informed.
        is_certain = tracker.has_affirmed_or_negated or not unconfirmed & schema.searched[domain]
        return REFUSE if is_certain else READ_BACK
    if state.requested_alternative and can_offer:
        return OFFER_OTHER
    if can_book(state):
        if state.missing_booking_slots or not unconfirmed & schema.booking_slots[domain]:
            return MAKE_BOOKING
        return READ_BACK if tracker.has_affirmed_or_negated else ASK_AGAIN
    if (
        is_noisy
        and (state.user_informed or tracker.has_domain_only_act)
        and state.filled_slots
        and not state.missing
    ):
        return DESCRIBE if can_offer and not tracker.has_affirmed_or_negated else READ_BACK
    return GO_ON
