"""The belief state of ConvLab-2's RuleDST, with its database matches."""

from typing import Any

import numpy as np

from convlab_bpl.core.jit import jit, to_int64
from convlab_bpl.goals import ABSENT
from convlab_bpl.simulation.bitsets import clear_lowest_bit, find_lowest_bit, has_bit, to_bit
from convlab_bpl.simulation.multi_domain.acts import INFORM
from convlab_bpl.simulation.multi_domain.database import (
    NO_ROW,
    Database,
    find_next_match,
    get_active_constraints,
)
from convlab_bpl.simulation.multi_domain.schema import (
    DONT_CARE,
    GENERAL,
    MAX_DOMAINS,
    SLOT_SETS,
    SLOT_VALUES,
    VALUE_TYPE,
)
from convlab_bpl.simulation.records import Record, define_record

# No act refers to a later match, and no feature counts more matches.
MAX_MATCHES = 5
BELIEF_STATE = define_record(
    # Both codes are 1 + domain, or 0 until the user mentions a domain.
    domain_code=np.int64,  # the last mentioned domain
    booking_domain_code=np.int64,  # the last mentioned domain in COUNTED_DOMAINS
    searched=np.int64,  # bitset of the domains for which `rows` is filled
    filled_slots=SLOT_SETS,
    rows=(VALUE_TYPE, (MAX_DOMAINS, MAX_MATCHES)),  # the first matches, then NO_ROW
    values=SLOT_VALUES,
)


@jit
def update_belief_state(belief: Record, db: Database, tables: Record, turn: Record) -> None:
    """Apply the user's `turn`. References such as "the same day" stay literal and match nothing."""
    schema, changed_domains = db.schema, 0
    for index in range(turn.length):
        domain, slot, value = (
            to_int64(turn.domain[index]),
            to_int64(turn.slot[index]),
            to_int64(turn.value[index]),
        )
        if domain == GENERAL:
            continue
        belief.domain_code = 1 + domain
        if has_bit(tables.counted_domain_set, domain):
            belief.booking_domain_code = 1 + domain
        if turn.intent[index] != INFORM or not has_bit(schema.user_informable[domain], slot):
            continue
        if (
            slot == schema.name
            and has_bit(schema.corrects_names, domain)
            and value < len(db.canonical_names)
        ):
            value = to_int64(db.canonical_names[value])
        elif value == tables.misspelling[0]:
            value = tables.misspelling[1]
        belief.values[domain, slot] = value
        belief.filled_slots[domain] &= ~to_bit(slot)
        belief.filled_slots[domain] |= to_bit(slot) * (value != ABSENT)
        changed_domains |= to_bit(domain) * has_bit(schema.searched[domain], slot)
    belief.searched |= changed_domains
    while changed_domains:
        domain, changed_domains = (
            find_lowest_bit(changed_domains),
            clear_lowest_bit(changed_domains),
        )
        values, row = belief.values[domain], to_int64(NO_ROW)
        slots = get_active_constraints(schema, domain, values)
        # ConvLab-2 searches for "don't care" as a literal department name, which matches nothing.
        has_more = (
            domain != tables.hospital
            or values[find_lowest_bit(schema.searched[domain])] != DONT_CARE
        )
        for rank in range(MAX_MATCHES):
            if has_more:
                row = find_next_match(db, domain, values, slots, row)
            belief.rows[domain, rank], has_more = row, row != NO_ROW


@jit
def get_nth_match(belief: Record, schema: Record, domain: int, rank: int) -> Any:
    """Return the matching row with the zero-based `rank`, or `NO_ROW`."""
    if has_bit(belief.searched, domain):
        return to_int64(belief.rows[domain, rank])
    return to_int64(rank if rank < schema.row_count[domain] else NO_ROW)
