"""The summary space's features, which contain no slot values and nothing from the goal.

Slot features describe the active domain. A domain flag is set if it holds in any of
`tracker.response_domains`.
"""

import numpy as np

from convlab_bpl.core.jit import jit, to_int64
from convlab_bpl.simulation.bitsets import (
    clear_lowest_bit,
    find_lowest_bit,
    has_bit,
    list_bits,
    to_bit,
    write_multi_hot,
)
from convlab_bpl.simulation.multi_domain.dialogue_state import (
    get_active_domain,
    get_pending_requests,
)
from convlab_bpl.simulation.multi_domain.schema import GENERAL, Schema
from convlab_bpl.simulation.multi_domain.spaces.summary.actions import (
    SUMMARY_ACTIONS,
    SUMMARY_COUNT,
)
from convlab_bpl.simulation.multi_domain.spaces.summary.preconditions import can_book
from convlab_bpl.simulation.records import Record

_TURN_FLAGS = (
    "last_requested",
    "last_informed",
    "user_named_no_domain",
    "user_was_vague",
    "user_affirmed",
    "user_negated",
    "user_says_yes_or_no",
    "several_domains",
)
_DOMAIN_FLAGS = (
    "no_match",
    "one_match",
    "many_matches",
    "user_gave_constraints",
    "user_gave_details",
    "user_repeated",
    "user_asked",
    "answers_owed",
    "in_doubt",
    "journey_unclear",
    "named",
    "answered",
    "some_details",
    "all_details",
    "booked",
    "booking_declined",
    "booking_wanted",
    "other_wanted",
    "cancelling_wanted",
    "constraints_unchecked",
    "constraints_unconfirmed",
    "details_unchecked",
    "details_unconfirmed",
)


def get_feature_names(schema: Schema, coded_schema: Record) -> tuple[str, ...]:
    """Return the feature names in observation order."""
    slot_sets = {
        "known": coded_schema.system_requestable,
        "doubtful": coded_schema.referring,
        "owed": coded_schema.system_informable,
    }
    return (
        *(f"{prefix}_{name}" for prefix in ("focus", "visited") for name in schema.domain_names),
        *(
            f"{prefix}_{schema.slots[slot]}"
            for prefix, slots in slot_sets.items()
            for slot in list_bits(slots)
        ),
        *(f"last_{action}" for action in SUMMARY_ACTIONS),
        *_TURN_FLAGS,
        *_DOMAIN_FLAGS,
        "share_of_turns_used",
    )


@jit
def write_features(
    system_state: Record, schema: Record, last_actions: Record, features: np.ndarray
) -> None:
    """Write one observation to the zeroed `features`, in the order of `get_feature_names`."""
    tracker, domain = system_state.tracker, get_active_domain(system_state.tracker)
    state, domains, offset = tracker.domains[domain], to_bit(schema.domain_count) - 1, to_int64(0)
    for bitset, universe in (
        (to_bit(domain), domains),
        (tracker.visited, domains),
        (state.filled_slots, schema.system_requestable),
        (state.uncertain_slots, schema.referring),
        (get_pending_requests(state), schema.system_informable),
        (last_actions.summary_actions, to_bit(SUMMARY_COUNT) - 1),
    ):
        offset = write_multi_hot(features, offset, bitset, universe)
    for flag in (
        last_actions.request_slots != 0,
        last_actions.inform_slots != 0,
        tracker.mentioned == 0,
        tracker.has_domain_only_act,
        tracker.affirmed,
        tracker.negated,
        tracker.has_affirmed_or_negated,
        clear_lowest_bit(tracker.response_domains) != 0,
    ):
        features[offset] = flag
        offset += 1
    remaining = tracker.response_domains or to_bit(GENERAL)
    while remaining:
        domain, remaining = find_lowest_bit(remaining), clear_lowest_bit(remaining)
        _set_domain_flags(tracker.domains[domain], schema, domain, features[offset:])
    features[-1] = min(1, 2 * system_state.steps / schema.max_turns)


@jit
def _set_domain_flags(state: Record, schema: Record, domain: int, flags: np.ndarray) -> None:
    booking_slots = state.filled_slots & schema.booking_slots[domain]
    constraints, offset = state.filled_slots & ~booking_slots, 0
    for flag in (
        state.matches == 0,
        state.matches == 1,
        state.matches > 1,
        state.user_informed & schema.searched[domain] != 0,
        state.user_informed & schema.booking_slots[domain] != 0,
        state.repeated != 0,
        state.turn_requests != 0,
        get_pending_requests(state) != 0,
        state.uncertain_slots != 0,
        is_journey_unclear(state, schema, domain),
        has_bit(state.informed_slots, schema.name),
        state.informed_slots & state.requested != 0,
        booking_slots != 0,
        booking_slots != 0 and booking_slots == schema.booking_slots[domain],
        state.booked,
        state.declined,
        can_book(state),
        state.requested_alternative != 0,
        state.wants_cancel,
        constraints & ~state.checked != 0,
        constraints & ~state.confirmed != 0,
        booking_slots & ~state.checked != 0,
        booking_slots & ~state.confirmed != 0,
    ):
        flags[offset] = max(flags[offset], flag)
        offset += 1  # noqa: SIM113 (Numba unrolls a plain loop over a tuple)


@jit
def is_journey_unclear(state: Record, schema: Record, domain: int) -> bool:
    """Return whether a search prerequisite, such as a train's day, is missing or uncertain."""
    required = schema.prerequisites[domain] & schema.searched[domain]
    return bool(required & (state.uncertain_slots | ~state.filled_slots))
