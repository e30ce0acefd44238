"""The observation vector, which equals the platform's state representation."""

import numpy as np

from convlab_bpl.core.jit import jit
from convlab_bpl.policies.scales import format_scaled_name
from convlab_bpl.simulation.bitsets import has_bit
from convlab_bpl.simulation.records import Record
from convlab_bpl.simulation.single_domain.database import Database, find_matches
from convlab_bpl.simulation.single_domain.schema import INTENT_COUNT, INTENTS, Schema

# The platform's one-hot turn index has this many entries beyond `max_turns`.
_EXTRA_TURNS = 4


def get_feature_names(schema: Schema, count_shift: int) -> tuple[str, ...]:
    """Return the feature names. The match counts are last, and are divided by 2**count_shift."""

    def format_slot_names(*prefixes: str, extra: tuple[str, ...] = ()) -> list[str]:
        return [f"{prefix}_{slot}" for prefix in prefixes for slot in (*schema.slots, *extra)]

    return (
        *(f"user_{intent}" for intent in INTENTS),
        *format_slot_names("user_told", "user_asked"),
        *(f"system_{intent}" for intent in INTENTS),
        *format_slot_names("system_told", "system_asked", "known"),
        "turn",
        *(f"turn_{turn}" for turn in range(schema.max_turns + _EXTRA_TURNS)),
        *format_slot_names("has_matches", extra=("*",)),
        *(
            format_scaled_name(name, count_shift)
            for name in format_slot_names("matches", extra=("*",))
        ),
    )


@jit
def write_features(tracker: Record, rules: Record, db: Database, observation: np.ndarray) -> None:
    """Fill a zeroed `observation`, in the order of `get_feature_names`."""
    slot_count, belief, system_turn = rules.slot_count, tracker.belief, tracker.turn
    system_offset = INTENT_COUNT + 2 * slot_count
    turn_offset = system_offset + INTENT_COUNT + 3 * slot_count
    match_offset = turn_offset + 1 + rules.max_turns + _EXTRA_TURNS
    observation[tracker.user_intent] = 1
    observation[system_offset + system_turn.intent] = tracker.turns > 1
    for offset, slots in (
        (INTENT_COUNT, tracker.user_informed),
        (INTENT_COUNT + slot_count, tracker.user_requested),
        (system_offset + INTENT_COUNT, system_turn.informed_slots),
        (system_offset + INTENT_COUNT + slot_count, system_turn.requested_slots),
        (system_offset + INTENT_COUNT + 2 * slot_count, belief.slots),
    ):
        for slot in range(slot_count):
            observation[offset + slot] = has_bit(slots, slot)
    observation[turn_offset] = tracker.turns / 10
    observation[turn_offset + 1 + tracker.turns] = 1
    joint_count = find_matches(belief, db, rules.uncounted)
    for slot in range(slot_count + 1):
        match_count = joint_count
        if has_bit(belief.slots, slot):
            is_counted = has_bit(belief.active_constraints & ~rules.uncounted, slot)
            match_count = belief.match_counts[slot] * is_counted
        observation[match_offset + slot] = match_count > 0
        observation[match_offset + slot_count + 1 + slot] = match_count / 100
