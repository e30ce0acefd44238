"""Lets any simulated user omit a linked name that the system has just stated.

The user says "an appointment with her" or "where is that site?", which are acts without the name.
It omits a name only the first time, so it corrects a misunderstanding explicitly.
"""

from typing import Any

import numpy as np

from convlab_bpl.core.jit import jit, kernel, to_int64
from convlab_bpl.goals import ABSENT
from convlab_bpl.simulation.bitsets import pop_lowest_bit, to_bit
from convlab_bpl.simulation.multi_domain.acts import INFORM, copy_act
from convlab_bpl.simulation.multi_domain.database import Database, get_cell, get_first_item
from convlab_bpl.simulation.multi_domain.schema import (
    GENERAL,
    MAX_DOMAINS,
    NO_SLOT,
    NO_VALUE,
    SLOT_SETS,
    VALUE_TYPE,
)
from convlab_bpl.simulation.records import Record, define_record
from convlab_bpl.simulation.rng import sample_uniform

IMPLICIT_REFERENCE_PROBABILITY = 0.7

REFERENCE_STATE = define_record(
    is_implicit=np.bool_,  # whether the user omits names in this episode
    offered_row=(VALUE_TYPE, MAX_DOMAINS),  # 1 + the row that the system described last, or 0
    mentioned_slots=SLOT_SETS,  # by the user, or by the system without describing an entity
)


@kernel
def sample_references(user_state: np.ndarray, env_indices: np.ndarray) -> None:
    """Sample whether each user omits names."""
    for env_index in env_indices:
        state = user_state[env_index]
        state.references.is_implicit = sample_uniform(state) < IMPLICIT_REFERENCE_PROBABILITY


@kernel
def omit_implied_names(
    db: Database, system_state: np.ndarray, user_state: np.ndarray, env_indices: np.ndarray
) -> None:
    """Remove the informs of implied names from each `user_turn`. Their domains stay mentioned."""
    for env_index in env_indices:
        state, turn = user_state[env_index].references, system_state[env_index].user_turn
        if not state.is_implicit:
            continue
        _track_system_turn(state, system_state[env_index].system_turn)
        length = 0
        for index in range(turn.length):
            domain, slot = to_int64(turn.domain[index]), to_int64(turn.slot[index])
            if turn.intent[index] == INFORM and domain != GENERAL:
                is_implied = _is_implied(state, db, domain, slot, to_int64(turn.value[index]))
                state.mentioned_slots[domain] |= to_bit(slot) & db.schema.searched[domain]
                if is_implied and _count_acts(turn, domain) > 1:
                    turn.domain[index] = GENERAL
                    continue
                if is_implied and not state.offered_row[domain]:
                    turn.slot[index], turn.value[index] = NO_SLOT, NO_VALUE
            copy_act(turn, index, length)
            length += 1
        turn.length = length


@jit
def _track_system_turn(state: Record, turn: Record) -> None:
    for index in range(turn.length):
        domain = turn.domain[index]
        if domain < GENERAL and turn.row[index]:
            state.offered_row[domain] = turn.row[index]
        elif domain < GENERAL and turn.slot[index] < NO_SLOT:
            state.mentioned_slots[domain] |= to_bit(turn.slot[index])


@jit
def _is_implied(state: Record, db: Database, domain: int, slot: int, value: int) -> bool:
    """Return whether an offered parent or child has `value` as the name that links it."""
    schema, implied_name = db.schema, to_int64(ABSENT)
    is_name = slot == schema.name
    # A name is implied only before any other constraint, which would start a search.
    if state.mentioned_slots[domain] & (schema.searched[domain] if is_name else to_bit(slot)):
        return False
    domains = schema.children[domain] if is_name else schema.parents[domain]
    while domains:
        other, domains = pop_lowest_bit(domains)
        row = to_int64(state.offered_row[other]) - 1
        if row >= 0 and is_name:
            implied_name = get_first_item(db, other, row, to_int64(schema.link_slot[other, domain]))
        elif row >= 0 and slot == schema.link_slot[domain, other]:
            implied_name = get_cell(db, other, row, schema.name)
    return bool(implied_name != ABSENT and implied_name == value)


@jit
def _count_acts(turn: Record, domain: int) -> Any:
    count = 0
    for index in range(turn.length):
        count += turn.domain[index] == domain
    return count
