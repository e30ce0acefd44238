"""ConvLab-2's fuzzy matching of answers against the rows that match the goal."""

from functools import lru_cache

import numpy as np

from convlab_bpl.core.jit import kernel
from convlab_bpl.goals import REQUESTED
from convlab_bpl.simulation.bitsets import has_bit, list_bits
from convlab_bpl.simulation.multi_domain.database import (
    NO_ROW,
    Database,
    find_first_match,
    find_next_match,
    get_active_constraints,
    matches_constraint,
)
from convlab_bpl.simulation.multi_domain.schema import UNKNOWN
from convlab_bpl.simulation.records import Record

MIN_PARTIAL_RATIO = 60
# ConvLab-2's user stores these answers in quotes, to distinguish them from an unanswered request.
QUOTED_ANSWERS = ("?", "dontcare", "none", "no")


def accepts_answers(db: Database, user_state: Record, domain: int, id_to_value: list[str]) -> bool:
    """Return whether ConvLab-2's evaluator accepts the answers that the user has in `domain`."""
    schema, goal, status = db.schema, user_state.goal, user_state.goal_status
    if not has_bit(schema.has_checked_answers, domain):
        return True
    rows = user_state.evaluator.booked_row[domain : domain + 1]
    if not goal.booking_slots[domain]:
        rows = np.empty(len(db.cells), np.int64)
        rows = rows[: _list_rows(db, domain, goal.values[domain], rows)]
    slots = list_bits(goal.requests[domain])
    answers = [answer or REQUESTED for answer in status.answers[domain, slots].tolist()]

    def is_similar(slot: int, answer: int, value: int) -> bool:
        if has_bit(schema.time_bounds, slot):
            return matches_constraint(schema, db.value_tables, slot, answer, value)
        text = id_to_value[answer]
        if text in QUOTED_ANSWERS and not has_bit(status.unanswered[domain], slot):
            text = f'"{text}"'
        return (
            value == UNKNOWN or compute_partial_ratio(text, id_to_value[value]) >= MIN_PARTIAL_RATIO
        )

    entities = db.cells[schema.first_row[domain] + rows][:, slots].tolist()
    return any(all(map(is_similar, slots, answers, entity)) for entity in entities)


@kernel
def _list_rows(db: Database, domain: int, values: np.ndarray, rows: np.ndarray) -> int:
    """Write the rows that match `values` to `rows`, and return their count."""
    slots = get_active_constraints(db.schema, domain, values)
    count, row = 0, find_first_match(db, domain, values, slots)
    while row != NO_ROW:
        rows[count] = row
        count, row = count + 1, find_next_match(db, domain, values, slots, row)
    return count


@lru_cache(maxsize=2**16)
def compute_partial_ratio(answer: str, value: str) -> int:
    """Compute FuzzyWuzzy's `partial_ratio`, 0 to 100, as with python-Levenshtein installed."""
    from rapidfuzz.distance import Indel, Levenshtein

    shorter, longer = sorted((answer.lower(), value.lower()), key=len)
    blocks = Levenshtein.opcodes(shorter, longer).as_matching_blocks()
    windows = (longer[max(block.b - block.a, 0) :][: len(shorter)] for block in blocks)
    return round(100 * max(Indel.normalized_similarity(shorter, window) for window in windows))
