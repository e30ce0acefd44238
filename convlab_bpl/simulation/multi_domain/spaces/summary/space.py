"""The `Space` implementation of the summary space, and its kernels."""

from collections.abc import Sequence

import numpy as np

from convlab_bpl.core.jit import kernel
from convlab_bpl.simulation.multi_domain.acts import BOOK, NO_OFFER, REQUEST, CodedAct
from convlab_bpl.simulation.multi_domain.database import Database, wrap_database
from convlab_bpl.simulation.multi_domain.schema import MAX_SLOTS, Schema
from convlab_bpl.simulation.multi_domain.spaces.base import Space
from convlab_bpl.simulation.multi_domain.spaces.summary import actions, expert, features, rendering
from convlab_bpl.simulation.multi_domain.spaces.summary.actions import ActionSet
from convlab_bpl.simulation.records import Record, define_record


class SummarySpace(Space):
    """Describe the active domain, and offer abstract actions such as `answer` and `book`."""

    feature_bounds = (0, 1)
    # The actions of the last turn.
    memory_type = define_record(**dict.fromkeys(ActionSet._fields, np.int64))

    def __init__(self, schema: Schema, database: Database) -> None:
        super().__init__(schema, database)
        self._wrapped_db = wrap_database(database)
        self.features = features.get_feature_names(schema, database.schema)
        self.actions = actions.get_action_names(schema, database.schema)

    def observe(
        self, system_states: np.ndarray, env_indices: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        observations = np.zeros((len(env_indices), len(self.features)), np.float32)
        action_mask = np.zeros((len(env_indices), len(self.actions)), bool)
        _write_observations(
            self.database.schema,
            system_states,
            self.memory.records,
            env_indices,
            observations,
            action_mask,
        )
        return observations, action_mask

    def render(
        self, system_states: np.ndarray, env_indices: np.ndarray, actions: np.ndarray
    ) -> None:
        _render_actions(self._wrapped_db, system_states, self.memory.records, env_indices, actions)

    def get_expert_actions(
        self, system_states: np.ndarray, env_indices: np.ndarray, is_noisy: bool
    ) -> np.ndarray:
        selected = np.zeros((len(env_indices), len(self.actions)), bool)
        _write_expert_actions(self.database.schema, system_states, env_indices, is_noisy, selected)
        return selected

    def find_nearest_actions(self, turn: Sequence[CodedAct]) -> np.ndarray:
        names = set()
        for intent, _, slot, _ in turn:
            if intent in (BOOK, NO_OFFER):
                names.add("book" if intent == BOOK else "no_offer")
            elif slot < MAX_SLOTS:
                name = f"{'request' if intent == REQUEST else 'inform'}_{self.schema.slots[slot]}"
                names.add("offer" if name == f"inform_{self.schema.name}" else name)
        return np.array([action in (names or {"go_on"}) for action in self.actions])

    def get_domain_features(self, domain: str) -> tuple[str, ...]:
        return (f"focus_{domain}",)


@kernel
def _write_observations(
    schema: Record,
    system_states: np.ndarray,
    memory: np.ndarray,
    env_indices: np.ndarray,
    observations: np.ndarray,
    action_mask: np.ndarray,
) -> None:
    for index in range(len(env_indices)):
        system_state = system_states[env_indices[index]]
        features.write_features(
            system_state, schema, memory[env_indices[index]], observations[index]
        )
        actions.write_action_mask(
            schema, actions.get_valid_actions(system_state.tracker, schema), action_mask[index]
        )


@kernel
def _render_actions(
    wrapped_db: Database,
    system_states: np.ndarray,
    memory: np.ndarray,
    env_indices: np.ndarray,
    selected: np.ndarray,
) -> None:
    db = Database(wrapped_db.schema[0], *wrapped_db[1:])
    for index in range(len(env_indices)):
        system_state, last = system_states[env_indices[index]], memory[env_indices[index]]
        action_set = actions.to_action_set(db.schema, selected[index])
        action_set = actions.intersect_actions(
            action_set, actions.get_valid_actions(system_state.tracker, db.schema)
        )
        last.summary_actions, last.request_slots, last.inform_slots = action_set
        rendering.render_turn(system_state.tracker, db, action_set, system_state.system_turn)


@kernel
def _write_expert_actions(
    schema: Record,
    system_states: np.ndarray,
    env_indices: np.ndarray,
    is_noisy: bool,
    selected: np.ndarray,
) -> None:
    for index in range(len(env_indices)):
        action_set = expert.select_expert_action(
            system_states[env_indices[index]].tracker, schema, is_noisy
        )
        actions.write_action_mask(schema, action_set, selected[index])
