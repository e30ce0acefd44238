"""Converts between a TURN and an act list, in which the domain is always 0."""

from convlab_bpl.core.jit import jit, to_int64
from convlab_bpl.goals import ABSENT, REQUESTED
from convlab_bpl.simulation.bitsets import pop_lowest_bit, to_bit
from convlab_bpl.simulation.multi_domain.acts import append_act
from convlab_bpl.simulation.records import Record
from convlab_bpl.simulation.single_domain.schema import INFORM, MAX_SLOTS, REQUEST


@jit
def read_turn(turn: Record, acts: Record) -> None:
    """Write `turn` to `acts`. Another intent than INFORM or REQUEST gets the slot MAX_SLOTS."""
    acts.length = 0
    if turn.intent != INFORM and turn.intent != REQUEST:
        append_act(acts, turn.intent, 0, MAX_SLOTS, ABSENT)
    slots = turn.informed_slots
    while slots:
        slot, slots = pop_lowest_bit(slots)
        append_act(acts, INFORM, 0, slot, turn.values[slot])
    slots = turn.requested_slots
    while slots:
        slot, slots = pop_lowest_bit(slots)
        append_act(acts, REQUEST, 0, slot, REQUESTED)


@jit
def write_turn(acts: Record, turn: Record) -> None:
    """Invert `read_turn`. Without another intent, a turn that has a request is a REQUEST."""
    turn.intent, turn.informed_slots, turn.requested_slots = INFORM, 0, 0
    for index in range(acts.length):
        slot = to_int64(acts.slot[index])
        if slot == MAX_SLOTS:
            turn.intent = acts.intent[index]
        elif acts.intent[index] == REQUEST:
            turn.requested_slots |= to_bit(slot)
        else:
            turn.informed_slots |= to_bit(slot)
            turn.values[slot] = acts.value[index]
    if turn.requested_slots and turn.intent == INFORM:
        turn.intent = REQUEST
