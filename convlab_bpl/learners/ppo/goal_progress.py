"""The privileged inputs of PPO's critic: how much of the goal remains."""

import numpy as np

from convlab_bpl.dialogues import Outcomes, Setup

# The number of inputs for each domain, and for the whole goal.
DOMAIN_COLUMN_COUNT, GOAL_COLUMN_COUNT = 4, 5


def compute_goal_progress(outcomes: Outcomes, setup: Setup) -> np.ndarray:
    """Compute the progress of the goal and the turn count before each action.

    The features omit the size of the goal and its success reward, which determine most of the
    return. They also omit whether a domain was answered or booked before its constraints were
    known, which often fails the episode. Only the critic gets these inputs: the policy never
    observes the goal.

    Returns:
        An array of shape (transition, get_progress_size(setup)).
    """
    episodes, steps = outcomes.transitions.dialogue, outcomes.transitions.step
    slots = outcomes.assignments.slots
    requests_or_bookings = outcomes.requests | slots & setup.booking_details
    masks = requests_or_bookings, slots & ~requests_or_bookings
    # Shape (timestep, episode, domain, mask).
    counts = np.stack([_count_unachieved_slots(outcomes, mask) for mask in masks], axis=3)
    is_premature = np.zeros(counts.shape[:3], bool)
    is_premature[1:] = (counts[1:, :, :, 0] < counts[:-1, :, :, 0]) & (counts[:-1, :, :, 1] > 0)
    was_premature = np.logical_or.accumulate(is_premature)[steps, episodes]
    remaining = counts[steps, episodes]
    is_unfinished = remaining.any(axis=2)
    return np.column_stack(
        [
            remaining.reshape(len(steps), -1) / 4,
            is_unfinished,
            was_premature,
            was_premature.any(axis=1),
            is_unfinished.sum(axis=1) / 2,
            remaining.sum(axis=(1, 2)) / 10,
            4 * steps / setup.max_turns,
            outcomes.prizes[episodes] / setup.reward_bounds.scale,
        ]
    ).astype(np.float32)


def _count_unachieved_slots(outcomes: Outcomes, slots: np.ndarray) -> np.ndarray:
    """Count the `slots` not achieved before each action. Shape (timestep, episode, domain)."""
    episodes, steps = outcomes.transitions.dialogue, outcomes.transitions.step
    counts = np.zeros((steps.max() + 2, *slots.shape[:2]), np.float32)
    counts[0] = slots.sum(axis=2)
    # A matrix product is several times faster than a sum along so short an axis.
    unachieved = (slots[episodes] & ~outcomes.met).reshape(-1, slots.shape[2]).astype(np.float32)
    counts[steps + 1, episodes] = (unachieved @ np.ones(slots.shape[2], np.float32)).reshape(
        len(steps), -1
    )
    return counts


def select_domain_progress(progress: np.ndarray, domains: np.ndarray) -> np.ndarray:
    """Keep each row's columns of one domain, `domains[row]`, and the columns of the whole goal."""
    count = (progress.shape[1] - GOAL_COLUMN_COUNT) // DOMAIN_COLUMN_COUNT
    columns = np.column_stack(
        [2 * domains, 2 * domains + 1, 2 * count + domains, 3 * count + domains]
    )
    return np.hstack([np.take_along_axis(progress, columns, 1), progress[:, -GOAL_COLUMN_COUNT:]])


def get_progress_size(setup: Setup) -> int:
    """Return the number of columns of `compute_goal_progress`."""
    return DOMAIN_COLUMN_COUNT * len(setup.subtasks[0].requests) + GOAL_COLUMN_COUNT
