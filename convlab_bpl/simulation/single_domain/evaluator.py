"""The evaluation of an episode, as the platform's user does it on the system's `thanks`."""

from convlab_bpl.core.jit import jit
from convlab_bpl.goals import ABSENT
from convlab_bpl.simulation.bitsets import count_bits, has_bit, to_bit
from convlab_bpl.simulation.episode_result import write_inform_scores
from convlab_bpl.simulation.records import Record
from convlab_bpl.simulation.single_domain.schema import DONT_CARE, NO_MATCH

CAUSES = (
    "none",
    "out of turns",
    "told that nothing matches",
    "constraint not heard",
    "question not answered",
    "wrong value",
    "not booked",
)
SOLVED, OUT_OF_TURNS, NOTHING_MATCHED, UNINFORMED, UNANSWERED, WRONG_VALUE, NOT_BOOKED = range(7)


@jit
def get_achieved_slots(user: Record, belief: Record, rules: Record) -> int:
    """Return the bitset of correctly tracked constraints, answered requests and the booking."""
    achieved = to_bit(rules.booking) * (user.booked and user.history[rules.booking] != NO_MATCH)
    for slot in range(rules.slot_count):
        if has_bit(user.constraints, slot):
            achieved |= to_bit(slot) * (belief.values[slot] == user.goal[slot])
        elif has_bit(user.requests, slot) and slot != rules.booking:
            achieved |= to_bit(slot) * (user.history[slot] > NO_MATCH)
    return achieved


@jit
def evaluate_episode(user: Record, belief: Record, rules: Record, result: Record) -> None:
    """Fill `result`, a zeroed EPISODE_RESULT record."""
    achieved = get_achieved_slots(user, belief, rules)
    requests, unrequested = user.requests & ~to_bit(rules.booking), 0
    for slot in range(rules.slot_count):
        in_goal = has_bit(user.constraints | user.requests, slot)
        unrequested += not in_goal and user.history[slot] > DONT_CARE
    result.cause = _get_failure_cause(user, rules)
    result.success = result.strict_success = result.complete = result.cause == SOLVED
    result.acts = user.turns // 2
    result.domains, result.solved_domains = 1, result.success
    result.book_rate = has_bit(achieved, rules.booking)
    write_inform_scores(result, count_bits(requests), count_bits(requests & achieved), unrequested)


@jit
def _get_failure_cause(user: Record, rules: Record) -> int:
    if user.turns > rules.max_turns:
        return OUT_OF_TURNS
    has_wrong_value = False
    for slot in range(rules.slot_count):
        if user.history[slot] == NO_MATCH:
            return NOTHING_MATCHED
        has_wrong_value |= (
            has_bit(user.constraints, slot) and ABSENT != user.history[slot] != user.goal[slot]
        )
    if user.pending & user.constraints:
        return UNINFORMED
    if (user.pending | user.turn.requested_slots) & ~to_bit(rules.booking):
        return UNANSWERED
    return WRONG_VALUE if has_wrong_value else SOLVED if user.booked else NOT_BOOKED
