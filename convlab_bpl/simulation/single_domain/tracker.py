"""The state tracker, and the conversion of an action to a system turn."""

import numpy as np

from convlab_bpl.core.jit import jit, to_int64
from convlab_bpl.simulation.bitsets import has_bit, pop_lowest_bit, to_bit
from convlab_bpl.simulation.records import Record, define_record
from convlab_bpl.simulation.single_domain.database import (
    QUERY,
    Database,
    find_matches,
    find_most_common_value,
    set_constraint,
)
from convlab_bpl.simulation.single_domain.schema import (
    AVAILABLE,
    INFORM,
    NO_MATCH,
    PLACEHOLDER,
    REQUEST,
    TURN,
)

TRACKER = define_record(
    turns=np.int64,  # the number of turns of both speakers
    belief=QUERY,  # the latest value of each slot, from either speaker
    # The last user turn:
    user_intent=np.int64,
    user_informed=np.int64,
    user_requested=np.int64,
    turn=TURN,  # the last system turn
)


@jit
def track_user_turn(tracker: Record, db: Database, turn: Record) -> None:
    """Store the user's `turn`, and add its informed values to the belief state."""
    tracker.turns += 1
    tracker.user_intent, tracker.user_requested = turn.intent, turn.requested_slots
    tracker.user_informed = slots = turn.informed_slots
    while slots:
        slot, slots = pop_lowest_bit(slots)
        set_constraint(tracker.belief, db, slot, to_int64(turn.values[slot]))


@jit
def apply_system_action(tracker: Record, rules: Record, db: Database, action: int) -> None:
    """Write `tracker.turn` from an action index, and add its value to the belief state."""
    turn, belief, slot = tracker.turn, tracker.belief, to_int64(rules.action_slots[action])
    tracker.turns += 1
    turn.intent, turn.informed_slots = rules.action_intents[action], 0
    turn.requested_slots = to_bit(slot) * (turn.intent == REQUEST)
    if turn.intent != INFORM or has_bit(rules.unspoken, slot):
        return
    value = _select_inform_value(belief, rules, db, slot)
    set_constraint(belief, db, slot, value)
    turn.informed_slots, turn.values = to_bit(slot), belief.values
    if slot == rules.task_complete:
        turn.informed_slots = belief.active_constraints if value == AVAILABLE else belief.slots


@jit
def _select_inform_value(belief: Record, rules: Record, db: Database, slot: int) -> int:
    if has_bit(rules.echoed, slot):
        return to_int64(belief.values[slot]) or PLACEHOLDER
    match_count = find_matches(belief, db, rules.unsearched)
    if slot in (rules.booking, rules.task_complete):
        return AVAILABLE if match_count else NO_MATCH
    return find_most_common_value(db, match_count, slot)
