"""Validation, repair and sampling of subgoals, which are slot masks of shape (goal, domain, slot).

Each domain of a valid subgoal meets three conditions:

- It has a request or a booking. Otherwise the user ends the episode immediately.
- A booking has a constraint in `Ontology.booking_constraint_slots`. Otherwise the evaluator never
  counts it as complete.
- It has the goal's prerequisites, without which the system cannot offer, and a booking has all of
  the goal's booking slots, without which the system cannot book.
"""

import numpy as np

from convlab_bpl.goals.pool import GoalPool, count_slots


def lacks_request_or_booking(goals: GoalPool, slots: np.ndarray) -> np.ndarray:
    """Mark the domains with slots but neither a request nor a booking, shape (goal, domain)."""
    return slots.any(axis=2) & ~(slots & _get_request_or_booking_mask(goals)).any(axis=2)


def lacks_booking_constraint(goals: GoalPool, slots: np.ndarray) -> np.ndarray:
    """Mark the domains with a booking but no constraint to check it with, shape (goal, domain)."""
    has_constraint = (slots & _get_booking_constraint_mask(goals)).any(axis=2)
    return (slots & goals.bookings).any(axis=2) & ~has_constraint


def find_missing_dependencies(goals: GoalPool, slots: np.ndarray) -> np.ndarray:
    """Return the mask of the booking slots and prerequisites that `slots` requires but lacks."""
    has_booking = (slots & goals.bookings).any(axis=2, keepdims=True)
    has_slots = slots.any(axis=2, keepdims=True)
    return (goals.bookings & has_booking | _get_prerequisite_mask(goals) & has_slots) & ~slots


def are_valid_subgoals(goals: GoalPool, slots: np.ndarray) -> bool:
    """Return whether every row of `slots` is a valid subgoal of its goal."""
    violations = (
        slots & ~goals.slots,
        goals.ontology.required & ~slots,
        count_slots(slots) == 0,
        lacks_request_or_booking(goals, slots),
        lacks_booking_constraint(goals, slots),
        find_missing_dependencies(goals, slots),
    )
    return not any(violation.any() for violation in violations)


def make_playable(goals: GoalPool, slots: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Repair a slot mask, so that each row is a valid subgoal of its goal.

    Args:
        goals: One goal for each row of `slots`.
        slots: Any mask of shape (goal, domain, slot). Slots that a goal lacks are removed.
        rng: Selects the slot to add where several of the goal's slots would repair a row.

    Returns:
        A new mask of the same shape.
    """
    candidates = _get_request_or_booking_mask(goals)
    slots = slots & goals.slots | goals.ontology.required
    is_empty = count_slots(slots) == 0
    slots[is_empty] = sample_slots(candidates[is_empty], 1, rng)
    slots = slots | _sample_slot_per_domain(candidates, lacks_request_or_booking(goals, slots), rng)
    slots |= find_missing_dependencies(goals, slots)
    return slots | _sample_slot_per_domain(
        _get_booking_constraint_mask(goals), lacks_booking_constraint(goals, slots), rng
    )


def find_removable_slots(goals: GoalPool, slots: np.ndarray) -> np.ndarray:
    """Return the mask of the slots whose removal, one at a time, leaves valid subgoals valid."""
    has_booking = (slots & goals.bookings).any(axis=2, keepdims=True)
    is_required = (
        _keep_singletons(slots & _get_request_or_booking_mask(goals)) & ~_keep_singletons(slots)
        | _keep_singletons(slots & _get_booking_constraint_mask(goals)) & has_booking
        | _get_prerequisite_mask(goals)
        | goals.bookings & ~_keep_singletons(goals.bookings)
        | goals.ontology.required
    )
    return slots & ~is_required & (count_slots(slots) > 1)[:, None, None]


def sample_slots(
    slots: np.ndarray, counts: np.ndarray | int, rng: np.random.Generator
) -> np.ndarray:
    """Return a mask of `counts` random slots from each row, or all of a row that has fewer."""
    rows, *slot_indices = np.nonzero(slots)
    permutation = np.argsort(rows + rng.random(len(rows)))
    ranks = np.arange(len(rows)) - np.searchsorted(rows, rows)
    selected = permutation[ranks < np.broadcast_to(counts, len(slots))[rows]]
    sampled_slots = np.zeros_like(slots)
    sampled_slots[rows[selected], *(indices[selected] for indices in slot_indices)] = True
    return sampled_slots


def sample_domains(
    slots: np.ndarray, counts: np.ndarray | int, rng: np.random.Generator
) -> np.ndarray:
    """Return `slots` restricted to `counts` random non-empty domains of each row."""
    return slots & sample_slots(np.count_nonzero(slots, axis=2, keepdims=True) > 0, counts, rng)


def _sample_slot_per_domain(
    slots: np.ndarray, domain_mask: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    sampled_slots = np.zeros_like(slots)
    sampled_slots[domain_mask] = sample_slots(slots[domain_mask], 1, rng)
    return sampled_slots


def _keep_singletons(slots: np.ndarray) -> np.ndarray:
    """Return `slots` restricted to the domains that have exactly one slot."""
    return slots & (slots.sum(axis=2, keepdims=True) == 1)


def _get_request_or_booking_mask(goals: GoalPool) -> np.ndarray:
    return goals.requests | goals.bookings


def _get_prerequisite_mask(goals: GoalPool) -> np.ndarray:
    return goals.constraints & goals.ontology.prerequisites


def _get_booking_constraint_mask(goals: GoalPool) -> np.ndarray:
    return goals.constraints & goals.ontology.booking_constraint_slots
