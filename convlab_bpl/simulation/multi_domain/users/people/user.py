"""The `User` implementation of the stochastic `people` user, and its kernels."""

from typing import Any

import numpy as np

from convlab_bpl.core.jit import kernel
from convlab_bpl.simulation.bitsets import to_bit
from convlab_bpl.simulation.multi_domain.acts import BYE, append_act
from convlab_bpl.simulation.multi_domain.database import Database, wrap_database
from convlab_bpl.simulation.multi_domain.noise import ConfusionTable
from convlab_bpl.simulation.multi_domain.schema import GENERAL, NO_SLOT, NO_VALUE
from convlab_bpl.simulation.multi_domain.users.base import User
from convlab_bpl.simulation.multi_domain.users.people.act_generation import generate_user_turn
from convlab_bpl.simulation.multi_domain.users.people.behaviors import (
    BEHAVIORS,
    IMPATIENT,
    BehaviorRates,
)
from convlab_bpl.simulation.multi_domain.users.people.state import (
    STOCHASTIC_USER_STATE,
    activate_behavior,
    init_domain_goal,
)
from convlab_bpl.simulation.multi_domain.users.people.state_update import (
    process_system_turn,
    record_final_faults,
)
from convlab_bpl.simulation.rng import sample_uniform

MAX_STALLED_TURNS = 3


class StochasticUser(User):
    """Sample a set of behaviors for each episode. The turn limit is `max_turns` per domain."""

    Settings = BehaviorRates
    memory_type = STOCHASTIC_USER_STATE

    def __init__(self, settings: Any, database: Database, confusions: ConfusionTable) -> None:
        super().__init__(settings, database, confusions)
        self._wrapped_db = wrap_database(database)
        self._rates = np.array([getattr(settings, behavior) for behavior in BEHAVIORS], float)

    def begin(self, user_states: np.ndarray, env_indices: np.ndarray, seeds: np.ndarray) -> None:
        _reset_users(
            self.database,
            self.confusions,
            self._rates,
            self.memory.records,
            user_states,
            env_indices,
            seeds,
        )

    def reply(
        self, system_states: np.ndarray, user_states: np.ndarray, env_indices: np.ndarray
    ) -> np.ndarray:
        done = np.empty(len(env_indices), bool)
        _step_users(
            self._wrapped_db, self.memory.records, system_states, user_states, env_indices, done
        )
        return done


@kernel
def _reset_users(
    db: Database,
    confusions: ConfusionTable,
    rates: np.ndarray,
    users: np.ndarray,
    user_states: np.ndarray,
    env_indices: np.ndarray,
    seeds: np.ndarray,
) -> None:
    for index in range(len(env_indices)):
        user, goal = users[env_indices[index]], user_states[env_indices[index]].goal
        user.seed = seeds[index]
        for behavior in range(len(rates)):
            user.behaviors |= to_bit(behavior) * (sample_uniform(user) < rates[behavior])
        for domain in goal.order[: goal.length]:
            init_domain_goal(user, db, confusions, goal, domain)


@kernel
def _step_users(
    wrapped_db: Database,
    users: np.ndarray,
    system_states: np.ndarray,
    user_states: np.ndarray,
    env_indices: np.ndarray,
    done: np.ndarray,
) -> None:
    db = Database(wrapped_db.schema[0], *wrapped_db[1:])
    for index in range(len(env_indices)):
        user, system_state, user_state = (
            users[env_indices[index]],
            system_states[env_indices[index]],
            user_states[env_indices[index]],
        )
        turn = system_state.user_turn
        turn.length, user.has_progress = 0, False
        process_system_turn(user, db, system_state, user_state)
        continues = generate_user_turn(user, db, user_state, turn)
        user.stalled_turn_count = 0 if user.has_progress else user.stalled_turn_count + 1
        user_state.out_of_turns = (
            continues and 2 * system_state.steps >= db.schema.max_turns * user_state.goal.length
        )
        is_abandoned = (
            continues
            and user.stalled_turn_count >= MAX_STALLED_TURNS
            and activate_behavior(user, IMPATIENT)
        )
        done[index] = not continues or is_abandoned or user_state.out_of_turns
        if done[index]:
            turn.length = 0
            append_act(turn, BYE, GENERAL, NO_SLOT, NO_VALUE)
            record_final_faults(user, db.schema, system_state.tracker, user_state)
        user_state.goal_status.behaviors = user.activated_behaviors
