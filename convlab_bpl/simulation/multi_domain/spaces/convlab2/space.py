"""The `Space` implementations of ConvLab-2's two action sets, and their kernels."""

from collections import Counter
from collections.abc import Sequence
from copy import copy
from functools import lru_cache
from typing import Any, Self

import numpy as np

from convlab_bpl.core.jit import kernel
from convlab_bpl.simulation.multi_domain.acts import (
    BOOK,
    BOOKED,
    BOOKING,
    CONFIRM,
    INFORM,
    CodedAct,
    is_booking_act,
)
from convlab_bpl.simulation.multi_domain.database import Database
from convlab_bpl.simulation.multi_domain.schema import GENERAL
from convlab_bpl.simulation.multi_domain.spaces.base import Space
from convlab_bpl.simulation.multi_domain.spaces.convlab2 import belief, features, names, rendering
from convlab_bpl.simulation.multi_domain.spaces.convlab2.expert import ExpertPolicy
from convlab_bpl.simulation.multi_domain.spaces.convlab2.tables import (
    ActNameParser,
    ActTemplate,
    build_action_masks,
    build_tables,
    parse_action,
)
from convlab_bpl.simulation.multi_domain.task_data import TaskData
from convlab_bpl.simulation.records import BatchBuffer, Record


class ConvLab2Space(Space):
    """Expose 340 features and any subset of 209 acts per turn. Masked acts are rendered too."""

    memory_type = belief.BELIEF_STATE
    none_is_value = True
    feature_bounds = (0, 1)

    def __init__(self, task_data: TaskData, mask: bool) -> None:
        super().__init__(task_data.schema, task_data.database)
        combinations = () if self.is_multi_binary else task_data.load_act_combinations()
        self.actions = (*names.SYSTEM_ACTS, *combinations)
        self.features = names.get_feature_names(self.actions)
        parser = ActNameParser(task_data.schema, task_data.decode_act)
        self._action_acts = [parse_action(action, parser) for action in self.actions]
        self._tables = build_tables(
            task_data.schema, task_data.ontology.vocabulary, self._action_acts, parser
        )
        self._action_masks = build_action_masks(task_data.schema, self._action_acts) | (not mask)
        self._expert_policy = ExpertPolicy(self.features, task_data.schema.domain_names)
        self._act_indices = {
            self._action_acts[index][0]: index for index in range(len(names.SYSTEM_ACTS))
        }

    @classmethod
    def build(cls, task_data: TaskData, mask: bool) -> Self:
        # A server creates a simulator for each request, so the tables are built once and shared.
        space: Self = copy(_get_prototype(cls, task_data, mask))
        space.memory = BatchBuffer(cls.memory_type)
        return space

    def listen(self, system_states: np.ndarray, env_indices: np.ndarray) -> None:
        _update_belief_states(
            self.database, self._tables, system_states, self.memory.records, env_indices
        )

    def observe(
        self, system_states: np.ndarray, env_indices: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        observations = np.zeros((len(env_indices), len(self.features)), np.float32)
        _write_observations(
            self.database.schema,
            self._tables,
            system_states,
            self.memory.records,
            env_indices,
            observations,
        )
        return observations, self._action_masks[self._get_active_domains(env_indices)]

    def _get_active_domains(self, env_indices: np.ndarray) -> np.ndarray:
        """Return each user's last mentioned domain, or `GENERAL` if there is none."""
        return np.asarray((self.memory.records["domain_code"][env_indices] - 1) % (GENERAL + 1))

    def render(
        self, system_states: np.ndarray, env_indices: np.ndarray, actions: np.ndarray
    ) -> None:
        _render_actions(
            self.database, self._tables, system_states, self.memory.records, env_indices, actions
        )

    def get_expert_actions(
        self, system_states: np.ndarray, env_indices: np.ndarray, is_noisy: bool
    ) -> np.ndarray:
        return self._expert_policy(
            self.observe(system_states, env_indices)[0], self._get_active_domains(env_indices)
        )

    def find_nearest_actions(self, turn: Sequence[CodedAct]) -> np.ndarray:
        selected, mention_counts = (
            np.zeros(len(names.SYSTEM_ACTS), bool),
            Counter[tuple[int, int, int]](),
        )
        for intent, domain, slot, _ in turn:
            convlab_domain = (
                BOOKING if is_booking_act(self.database.schema, intent, domain, slot) else domain
            )
            act_key = {BOOK: BOOKED, CONFIRM: INFORM}.get(intent, intent), convlab_domain, slot
            if (act := ActTemplate(*act_key, mention_counts[act_key])) in self._act_indices:
                selected[self._act_indices[act]] = True
            mention_counts[act_key] += 1
        return selected

    def get_domain_features(self, domain: str) -> tuple[str, ...]:
        return tuple(
            name for name in self.features if name.startswith(f"user_{domain.capitalize()}-")
        )


class ConvLab2CombinedSpace(ConvLab2Space):
    """Expose the 500 discrete actions of ConvLab-2's DQN: single acts and common combinations."""

    is_multi_binary = False
    feature_bounds = (0, 1)

    def __init__(self, task_data: TaskData, mask: bool) -> None:
        super().__init__(task_data, mask)
        self._contains_act = np.zeros((len(names.SYSTEM_ACTS), len(self.actions)), np.float32)
        self._is_ordered = np.zeros(len(self.actions), np.float32)
        for action, acts in enumerate(self._action_acts):
            columns = [self._act_indices[act] for act in acts if act in self._act_indices]
            self._contains_act[columns, action] = 1
            self._is_ordered[action] = columns == sorted(columns)

    def render(
        self, system_states: np.ndarray, env_indices: np.ndarray, actions: np.ndarray
    ) -> None:
        super().render(system_states, env_indices, self._to_one_hot(actions.argmax(axis=1)))

    def get_expert_actions(
        self, system_states: np.ndarray, env_indices: np.ndarray, is_noisy: bool
    ) -> np.ndarray:
        return self._find_largest_subset(
            super().get_expert_actions(system_states, env_indices, is_noisy)
        )

    def find_nearest_actions(self, turn: Sequence[CodedAct]) -> np.ndarray:
        return np.asarray(self._find_largest_subset(super().find_nearest_actions(turn)[None])[0])

    def _find_largest_subset(self, target_acts: np.ndarray) -> np.ndarray:
        """Return, one-hot, the largest action whose acts are all in each row of `target_acts`.

        The user's reply depends on act order, so ties go to an action in `SYSTEM_ACTS` order.
        """
        overlap = target_acts.astype(np.float32) @ self._contains_act
        scores = (2 * overlap + self._is_ordered) * (overlap == self._tables["act_count"])
        scores[:, self.actions.index("general-reqmore-none-none")] += 1  # the fallback
        return self._to_one_hot(scores.argmax(axis=1))

    def _to_one_hot(self, selected: np.ndarray) -> np.ndarray:
        return np.asarray(selected[:, None] == np.arange(len(self.actions)))


@lru_cache(maxsize=8)
def _get_prototype(space_class: type[ConvLab2Space], task_data: TaskData, mask: bool) -> Any:
    return space_class(task_data, mask)


@kernel
def _update_belief_states(
    db: Database,
    tables: np.ndarray,
    system_states: np.ndarray,
    beliefs: np.ndarray,
    env_indices: np.ndarray,
) -> None:
    for env in env_indices:
        belief.update_belief_state(beliefs[env], db, tables[0], system_states[env].user_turn)


@kernel
def _write_observations(
    schema: Record,
    tables: np.ndarray,
    system_states: np.ndarray,
    beliefs: np.ndarray,
    env_indices: np.ndarray,
    observations: np.ndarray,
) -> None:
    for index in range(len(env_indices)):
        features.write_features(
            system_states[env_indices[index]],
            beliefs[env_indices[index]],
            schema,
            tables[0],
            observations[index],
        )


@kernel
def _render_actions(
    db: Database,
    tables: np.ndarray,
    system_states: np.ndarray,
    beliefs: np.ndarray,
    env_indices: np.ndarray,
    selected: np.ndarray,
) -> None:
    for index in range(len(env_indices)):
        turn = system_states[env_indices[index]].system_turn
        turn.length, turn.has_booking_flags = 0, True
        for action in range(selected.shape[1]):
            if selected[index, action]:
                rendering.render_action(beliefs[env_indices[index]], db, tables[0], action, turn)
