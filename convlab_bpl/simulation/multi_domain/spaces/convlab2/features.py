"""The observation of ConvLab-2's `MultiWozVector.state_vectorize`."""

import numpy as np

from convlab_bpl.core.jit import jit, to_int64
from convlab_bpl.simulation.bitsets import clear_lowest_bit, find_lowest_bit
from convlab_bpl.simulation.multi_domain.acts import BOOK, BOOKED, BYE, get_convlab_domain
from convlab_bpl.simulation.multi_domain.database import NO_ROW
from convlab_bpl.simulation.multi_domain.spaces.convlab2.belief import MAX_MATCHES, get_nth_match
from convlab_bpl.simulation.multi_domain.spaces.convlab2.tables import NO_FEATURE
from convlab_bpl.simulation.records import Record


@jit
def write_features(
    system_state: Record, belief: Record, schema: Record, tables: Record, features: np.ndarray
) -> None:
    """Write one observation to the zeroed `features`. RuleDST never sets the `booked_*` ones."""
    user_turn, system_turn = system_state.user_turn, system_state.system_turn
    for index in range(user_turn.length):
        _set_act_feature(
            tables,
            (
                0,
                to_int64(user_turn.intent[index]),
                to_int64(user_turn.domain[index]),
                user_turn.slot[index],
            ),
            features,
        )
    for index in range(system_turn.length):
        intent = to_int64(
            BOOKED if system_turn.intent[index] == BOOK else system_turn.intent[index]
        )
        _set_act_feature(
            tables,
            (1, intent, get_convlab_domain(schema, system_turn, index), system_turn.slot[index]),
            features,
        )
    for domain in range(schema.domain_count):
        slots = belief.filled_slots[domain] & schema.constraints[domain]
        while slots:
            features[tables.slot_feature[domain, find_lowest_bit(slots)]] = 1
            slots = clear_lowest_bit(slots)
    for position in range(len(tables.counted_domains)):
        domain, count = tables.counted_domains[position], to_int64(0)
        while count < MAX_MATCHES and get_nth_match(belief, schema, domain, count) != NO_ROW:
            count += 1
        features[tables.first_match_feature + position * (MAX_MATCHES + 1) + count] = 1
    features[-1] = user_turn.length > 0 and user_turn.intent[user_turn.length - 1] == BYE


@jit
def _set_act_feature(
    tables: Record, act_key: tuple[int, int, int, int], features: np.ndarray
) -> None:
    """Set the next unset feature of `act_key`, which is `(speaker, intent, domain, slot)`."""
    feature = tables.first_feature[act_key]
    if feature != NO_FEATURE:
        while features[feature] and feature < tables.last_feature[act_key]:
            feature += 1
        features[feature] = 1
