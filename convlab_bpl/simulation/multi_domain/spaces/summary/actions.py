"""The summary space's actions and action mask.

A summary action applies to each domain of the user's last turn, and a slot action to the last of
those domains. A policy therefore transfers between domains. The mask excludes actions that would
produce no act or a false one.
"""

from typing import NamedTuple

import numpy as np

from convlab_bpl.core.jit import jit, to_int64
from convlab_bpl.simulation.bitsets import (
    clear_lowest_bit,
    count_bits,
    find_lowest_bit,
    has_bit,
    list_bits,
    read_multi_hot,
    to_bit,
    write_multi_hot,
)
from convlab_bpl.simulation.multi_domain.dialogue_state import get_pending_requests
from convlab_bpl.simulation.multi_domain.schema import Schema
from convlab_bpl.simulation.multi_domain.spaces.summary.preconditions import (
    can_book,
    can_cancel,
    can_refuse,
    get_offer_slots,
    get_unfilled_constraints,
)
from convlab_bpl.simulation.records import Record

SUMMARY_ACTIONS = (
    *("go_on", "offer", "answer", "confirm", "book", "no_offer", "ask_journey"),
    *("offer_other", "cancel", "narrow", "describe", "ask_again"),
)
SUMMARY_COUNT = len(SUMMARY_ACTIONS)
GO_ON, OFFER, ANSWER, READ_BACK, MAKE_BOOKING, REFUSE, ASK_JOURNEY = range(7)
OFFER_OTHER, CANCEL_BOOKING, NARROW, DESCRIBE, ASK_AGAIN = range(7, SUMMARY_COUNT)


class ActionSet(NamedTuple):
    """A set of actions, as three bitsets."""

    summary_actions: int
    request_slots: int
    """The slots of the `request_*` actions."""
    inform_slots: int
    """The slots of the `inform_*` actions."""


def get_action_names(schema: Schema, coded_schema: Record) -> tuple[str, ...]:
    """Return the action names: summary actions, then requests, then informs."""
    return (
        *SUMMARY_ACTIONS,
        *(f"request_{schema.slots[slot]}" for slot in list_bits(coded_schema.system_requestable)),
        *(f"inform_{schema.slots[slot]}" for slot in list_bits(coded_schema.system_informable)),
    )


@jit
def to_action_set(schema: Record, mask: np.ndarray) -> ActionSet:
    """Convert a boolean `mask` of shape `(action_count,)` to bitsets."""
    inform_offset = SUMMARY_COUNT + count_bits(schema.system_requestable)
    return ActionSet(
        read_multi_hot(mask, 0, to_bit(SUMMARY_COUNT) - 1),
        read_multi_hot(mask, SUMMARY_COUNT, schema.system_requestable),
        read_multi_hot(mask, inform_offset, schema.system_informable),
    )


@jit
def write_action_mask(schema: Record, actions: ActionSet, mask: np.ndarray) -> None:
    """Set the entries of `actions` in `mask`, which must be all false."""
    offset = write_multi_hot(mask, to_int64(0), actions.summary_actions, to_bit(SUMMARY_COUNT) - 1)
    offset = write_multi_hot(mask, offset, actions.request_slots, schema.system_requestable)
    write_multi_hot(mask, offset, actions.inform_slots, schema.system_informable)


@jit
def get_valid_actions(tracker: Record, schema: Record) -> ActionSet:
    """Return the actions that are valid in at least one of `tracker.response_domains`."""
    union, domains = ActionSet(to_bit(GO_ON), to_int64(0), to_int64(0)), tracker.response_domains
    while domains:
        valid = get_valid_domain_actions(tracker, schema, find_lowest_bit(domains))
        union = ActionSet(
            union.summary_actions | valid.summary_actions,
            union.request_slots | valid.request_slots,
            union.inform_slots | valid.inform_slots,
        )
        domains = clear_lowest_bit(domains)
    return union


@jit
def get_valid_domain_actions(tracker: Record, schema: Record, domain: int) -> ActionSet:
    """Return the actions that are valid in `domain`."""
    state, requestable = tracker.domains[domain], schema.requests[domain]
    searched, is_active = schema.searched[domain], domain == tracker.active_domain
    summary = to_bit(GO_ON) | to_bit(READ_BACK) * (state.filled_slots != 0)
    summary |= to_bit(ASK_AGAIN) * (state.filled_slots & ~state.confirmed != 0)
    summary |= to_bit(REFUSE) * (searched != 0 and can_refuse(state, schema))
    summary |= to_bit(ASK_JOURNEY) * (schema.prerequisites[domain] & searched != 0)
    summary |= to_bit(CANCEL_BOOKING) * can_cancel(state, schema, domain)
    if state.matches:
        can_offer = get_offer_slots(schema, domain) != 0
        summary |= to_bit(OFFER) * has_bit(requestable, schema.name)
        summary |= to_bit(ANSWER) * (get_pending_requests(state) != 0)
        summary |= to_bit(MAKE_BOOKING) * can_book(state) | to_bit(DESCRIBE) * can_offer
        summary |= to_bit(OFFER_OTHER) * (can_offer and state.requested_alternative != 0)
        summary |= to_bit(NARROW) * (get_unfilled_constraints(state, schema, domain) != 0)
    informable = requestable & schema.system_informable * (state.matches > 0)
    return ActionSet(summary, schema.user_informable[domain] * is_active, informable * is_active)


@jit
def intersect_actions(actions: ActionSet, other: ActionSet) -> ActionSet:
    """Return the actions that are in both sets."""
    return ActionSet(
        actions.summary_actions & other.summary_actions,
        actions.request_slots & other.request_slots,
        actions.inform_slots & other.inform_slots,
    )
