"""The batched kernels of the single-domain simulator, one for each phase of a turn.

`rules` is an array of one RULES record. Row `i` of an input or output belongs to `env_indices[i]`.
"""

import numpy as np

from convlab_bpl.core.jit import kernel, to_int64
from convlab_bpl.goals import REQUESTED
from convlab_bpl.simulation.bitsets import has_bit, to_bit
from convlab_bpl.simulation.records import define_record
from convlab_bpl.simulation.single_domain import database, evaluator, features, noise, tracker, user
from convlab_bpl.simulation.single_domain.database import Database
from convlab_bpl.simulation.single_domain.schema import TURN

SYSTEM_STATE = define_record(steps=np.int64, tracker=tracker.TRACKER, user_turn=TURN)
USER_STATE = define_record(seed=np.int64, out_of_turns=np.bool_, user=user.USER)
Array = np.ndarray


@kernel
def load_goals(
    user_state: Array, env_indices: Array, rules: Array, goals: Array, seeds: Array
) -> None:
    """Store each goal and its two seeds, and generate the user's first turn."""
    for row, env_index in enumerate(env_indices):
        state = user_state[env_index]
        state.user.seed, state.seed = seeds[row, 0], seeds[row, 1]
        user.start_episode(state.user, rules[0], goals[row, 0])


@kernel
def apply_system_actions(
    system_state: Array, env_indices: Array, rules: Array, db: Database, actions: Array
) -> None:
    """Convert action indices to system turns."""
    for row, env_index in enumerate(env_indices):
        system_state[env_index].steps += 1
        tracker.apply_system_action(system_state[env_index].tracker, rules[0], db, actions[row])


@kernel
def step_user(
    system_state: Array,
    user_state: Array,
    env_indices: Array,
    rules: Array,
    db: Database,
    done: Array,
) -> None:
    """Write `user_turn` and `done`. At step 0 the turn is the one that `load_goals` generated."""
    for row, env_index in enumerate(env_indices):
        system, state = system_state[env_index], user_state[env_index]
        done[row] = system.steps > 0 and user.step_user(
            state.user, rules[0], db, system.tracker.turn
        )
        state.out_of_turns = state.user.turns > rules[0].max_turns
        system.user_turn = state.user.turn


@kernel
def apply_noise(
    system_state: Array,
    user_state: Array,
    env_indices: Array,
    rates: tuple[float, float, float],
    values: Array,
    offsets: Array,
) -> None:
    """Corrupt `user_turn`. See `noise.corrupt_turn` for the error model's parameters.

    As on the platform, the first turn is never corrupted, and an error also changes the user's
    copy of the turn, so it enters the user's history.
    """
    for env_index in env_indices:
        system, state = system_state[env_index], user_state[env_index]
        if system.steps:
            noise.corrupt_turn(state.user.turn, rates, values, offsets, state)
            system.user_turn = state.user.turn


@kernel
def update_belief_state(system_state: Array, env_indices: Array, db: Database) -> None:
    """Update each tracker from `user_turn`."""
    for env_index in env_indices:
        tracker.track_user_turn(
            system_state[env_index].tracker, db, system_state[env_index].user_turn
        )


@kernel
def write_observations(
    system_state: Array, env_indices: Array, rules: Array, db: Database, observations: Array
) -> None:
    """Fill zeroed `observations`, shape (len(env_indices), feature_count)."""
    for row, env_index in enumerate(env_indices):
        features.write_features(system_state[env_index].tracker, rules[0], db, observations[row])


@kernel
def mark_achieved_slots(
    system_state: Array, user_state: Array, env_indices: Array, rules: Array, achieved: Array
) -> None:
    """Fill the mask `achieved`, shape (len(env_indices), 1, slot_count)."""
    for row, env_index in enumerate(env_indices):
        belief = system_state[env_index].tracker.belief
        slots = evaluator.get_achieved_slots(user_state[env_index].user, belief, rules[0])
        for slot in range(achieved.shape[2]):
            achieved[row, 0, slot] = has_bit(slots, slot)


@kernel
def evaluate_episodes(
    system_state: Array, user_state: Array, env_indices: Array, rules: Array, results: Array
) -> None:
    """Fill zeroed EPISODE_RESULT records."""
    for row, env_index in enumerate(env_indices):
        belief = system_state[env_index].tracker.belief
        evaluator.evaluate_episode(user_state[env_index].user, belief, rules[0], results[row])


@kernel
def mark_solvable(query: Array, rules: Array, db: Database, goals: Array, solvable: Array) -> None:
    """Set `solvable[i]` if a row matches goal `i`'s constraints and has all its requested slots.

    `query` is scratch space: an array of one QUERY record.
    """
    for index in range(len(goals)):
        query[0].active_constraints = requests = 0
        for slot in range(goals.shape[2]):
            value = to_int64(goals[index, 0, slot])
            requests |= to_bit(slot) * (value == REQUESTED)
            if value > REQUESTED:
                database.set_constraint(query[0], db, slot, value)
        match_count = database.find_matches(query[0], db, rules[0].unsearched)
        requests &= ~(to_bit(rules[0].booking) | rules[0].echoed)
        solvable[index] = database.has_complete_row(db, match_count, requests)
