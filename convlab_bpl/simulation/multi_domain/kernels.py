"""The batched kernels that all users and spaces share, one for each phase of a turn.

Row `i` of an input or output array belongs to `env_indices[i]`.
"""

import numpy as np

from convlab_bpl.core.jit import kernel
from convlab_bpl.simulation.bitsets import pop_lowest_bit
from convlab_bpl.simulation.multi_domain import evaluator, noise, tracker
from convlab_bpl.simulation.multi_domain.database import Database
from convlab_bpl.simulation.multi_domain.goal import init_goal_status, load_goal
from convlab_bpl.simulation.records import Record

Array = np.ndarray


@kernel
def load_goals(
    schema: Record,
    user_state: Array,
    env_indices: Array,
    values: Array,
    fail_info: Array,
    orders: Array,
    seeds: Array,
) -> None:
    """Write each goal and channel seed to a zeroed `user_state` record."""
    for row, env_index in enumerate(env_indices):
        state = user_state[env_index]
        state.seed = seeds[row, 1]
        load_goal(schema, state.goal, values[row], fail_info[row], orders[row])
        init_goal_status(state.goal_status, state.goal)


@kernel
def track_system_turns(
    wrapped_schema: Array, system_state: Array, user_state: Array, env_indices: Array
) -> None:
    """Increment `steps`, and update the tracker and the evaluator from `system_turn`."""
    for env_index in env_indices:
        state = system_state[env_index]
        state.steps += 1
        tracker.track_system_turn(state.tracker, state.system_turn)
        evaluator.track_system_turn(wrapped_schema[0], state, user_state[env_index])


@kernel
def apply_noise(
    schema: Record,
    system_state: Array,
    user_state: Array,
    env_indices: Array,
    confusions: noise.ConfusionTable,
    slot_error: float,
    intent_error: float,
) -> None:
    """Corrupt each `user_turn` in place."""
    for env_index in env_indices:
        turn, rng_state = system_state[env_index].user_turn, user_state[env_index]
        noise.corrupt_turn(schema, turn, confusions, slot_error, intent_error, rng_state)


@kernel
def update_belief_state(wrapped_db: Database, system_state: Array, env_indices: Array) -> None:
    """Update each tracker from `user_turn`."""
    db = Database(wrapped_db.schema[0], *wrapped_db[1:])
    for env_index in env_indices:
        tracker.track_user_turn(
            system_state[env_index].tracker, db, system_state[env_index].user_turn
        )


@kernel
def mark_achieved_slots(
    system_state: Array, user_state: Array, env_indices: Array, achieved: Array
) -> None:
    """Fill the zeroed mask `achieved`, shape (len(env_indices), domain_count, slot_count)."""
    for row, env_index in enumerate(env_indices):
        for domain in range(achieved.shape[1]):
            slots = evaluator.get_achieved_slots(
                system_state[env_index].tracker, user_state[env_index], domain
            )
            while slots:
                slot, slots = pop_lowest_bit(slots)
                achieved[row, domain, slot] = True


@kernel
def evaluate_episodes(
    db: Database, user_state: Array, env_indices: Array, results: Array, inexact_domains: Array
) -> None:
    """Fill `results` and `inexact_domains`; see `evaluator.evaluate_episode`."""
    for row, env_index in enumerate(env_indices):
        inexact_domains[row] = evaluator.evaluate_episode(db, user_state[env_index], results[row])
