"""The error model for a user turn in a multi-domain task."""

from typing import Any, NamedTuple

import numpy as np

from convlab_bpl.core.jit import jit, to_int64
from convlab_bpl.goals import REQUESTED
from convlab_bpl.simulation.bitsets import has_bit, sample_bit
from convlab_bpl.simulation.multi_domain.acts import (
    AFFIRM,
    CANCEL,
    INFORM,
    NEGATE,
    REQUEST,
    REQUEST_ALTERNATIVE,
    THANK,
)
from convlab_bpl.simulation.multi_domain.schema import (
    GENERAL,
    MAX_SLOTS,
    NO_SLOT,
    NO_VALUE,
    REFERENCE,
)
from convlab_bpl.simulation.records import Record
from convlab_bpl.simulation.rng import sample_uniform

# The intents that have no task slot and are subject to intent errors.
_CORRUPTIBLE_INTENTS = (AFFIRM, NEGATE, REQUEST_ALTERNATIVE, CANCEL)


class ConfusionTable(NamedTuple):
    """The distribution of the replacement values of each slot."""

    row_indices: np.ndarray
    """Each slot's row of `values`, shape (domain_count, slot_count)."""
    values: np.ndarray
    """Value codes, shape (row_count, column_count). All columns are equally probable."""


@jit
def sample_value(confusions: ConfusionTable, domain: int, slot: int, uniform: float) -> Any:
    """Return the value of `slot` that `uniform`, a sample from [0, 1), selects."""
    values = confusions.values[confusions.row_indices[domain, slot]]
    return to_int64(values[int(uniform * len(values))])


@jit
def corrupt_turn(
    schema: Record,
    turn: Record,
    confusions: ConfusionTable,
    slot_error: float,
    intent_error: float,
    rng_state: Record,
) -> None:
    """Corrupt each act of `turn` independently, in place. The domain never changes.

    A slot error resamples an inform's value or a request's slot. An intent error converts an
    inform to a request for the same slot if that is requestable, and AFFIRM or NEGATE to THANK.
    It reduces any other act to an inform without a slot.
    """
    for index in range(turn.length):
        intent, domain, slot = turn.intent[index], turn.domain[index], turn.slot[index]
        if slot >= MAX_SLOTS:
            is_corruptible = slot == REFERENCE or intent in _CORRUPTIBLE_INTENTS
            if is_corruptible and sample_uniform(rng_state) < intent_error:
                turn.intent[index], turn.slot[index] = (
                    THANK if domain == GENERAL else INFORM,
                    NO_SLOT,
                )
        elif sample_uniform(rng_state) < intent_error:
            if intent == INFORM and has_bit(schema.requests[domain], slot):
                turn.intent[index], turn.value[index] = REQUEST, REQUESTED
            else:
                turn.intent[index], turn.slot[index], turn.value[index] = INFORM, NO_SLOT, NO_VALUE
        elif sample_uniform(rng_state) < slot_error:
            if intent == INFORM and has_bit(schema.user_informable[domain], slot):
                turn.value[index] = sample_value(
                    confusions, domain, slot, sample_uniform(rng_state)
                )
            else:
                turn.slot[index] = sample_bit(schema.requests[domain], sample_uniform(rng_state))
