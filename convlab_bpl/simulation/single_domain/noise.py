"""The platform's error model for a user turn."""

import numpy as np

from convlab_bpl.core.jit import jit
from convlab_bpl.simulation.bitsets import pop_lowest_bit, to_bit
from convlab_bpl.simulation.records import Record
from convlab_bpl.simulation.rng import sample_uniform
from convlab_bpl.simulation.single_domain.schema import INTENT_COUNT

# By `slot_error_mode`: the probability that a slot error replaces the value. Otherwise it drops
# the slot.
REPLACE_PROBABILITIES = {"value": 1.0, "mixed": 0.33, "drop": 0.0}


@jit
def corrupt_turn(
    turn: Record,
    rates: tuple[float, float, float],
    values: np.ndarray,
    offsets: np.ndarray,
    rng_state: Record,
) -> None:
    """Corrupt the informed slots and the intent of `turn` in place.

    Args:
        turn: A TURN record.
        rates: The slot error rate, the replace probability and the intent error rate.
        values: The replacement values of all slots, concatenated.
        offsets: The start of each slot's range of `values`, shape (slot_count + 1,).
        rng_state: The record that holds the channel's seed.
    """
    slot_error, replace_probability, intent_error = rates
    slots = turn.informed_slots
    while slots:
        slot, slots = pop_lowest_bit(slots)
        is_error = sample_uniform(rng_state) < slot_error
        mode_sample, value_sample = sample_uniform(rng_state), sample_uniform(rng_state)
        start, end = offsets[slot], offsets[slot + 1]
        if is_error and mode_sample > replace_probability:
            turn.informed_slots &= ~to_bit(slot)
        elif is_error and end > start:
            turn.values[slot] = values[start + int(value_sample * (end - start))]
    error_sample, intent_sample = sample_uniform(rng_state), sample_uniform(rng_state)
    if error_sample < intent_error:
        turn.intent = int(intent_sample * INTENT_COUNT)
