"""Implements `Task` for the single-domain simulator."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from convlab_bpl.data.tables.cells import restore_case
from convlab_bpl.dialogues import Actor, Subtask
from convlab_bpl.errors import InputError
from convlab_bpl.goals import REQUESTED, Goal, GoalPool, Vocabulary
from convlab_bpl.simulation.base import Channel
from convlab_bpl.simulation.records import allocate_records
from convlab_bpl.simulation.single_domain import kernels
from convlab_bpl.simulation.single_domain.agent import SingleDomainAgent
from convlab_bpl.simulation.single_domain.database import (
    QUERY,
    Database,
    encode_rows,
    index_cells,
)
from convlab_bpl.simulation.single_domain.evaluator import CAUSES
from convlab_bpl.simulation.single_domain.features import get_feature_names
from convlab_bpl.simulation.single_domain.schema import (
    PLACEHOLDER,
    SPECIAL_VALUES,
    VALUE_TYPE,
    Schema,
)
from convlab_bpl.simulation.single_domain.simulator import SingleDomainSimulator
from convlab_bpl.tasks.base import Task


@dataclass(frozen=True)
class SingleDomainData:
    """The data of a single-domain task."""

    rows: Sequence[Mapping[str, str]]
    goals: Sequence[Goal]
    values: Mapping[str, Sequence[str]]
    """The values that the noise channel may substitute, by slot."""
    files: dict[str, Path]
    is_case_sensitive: bool = False
    clock_slots: frozenset[str] = frozenset()
    verbatim_slots: tuple[str, ...] = ()
    """Slots whose values keep the letter case of their table cell."""


class SingleDomainTask(Task):
    """A task with one table. The match-count features are divided by `2**count_shift`."""

    causes = CAUSES
    is_multi_binary = False
    goals: GoalPool

    def __init__(self, schema: Schema, data: SingleDomainData, count_shift: int = 0) -> None:
        self.schema, self.name, self.actions = schema, schema.name, schema.actions
        self.files, self._count_shift = data.files, count_shift
        self.set_max_turns(schema.max_turns)
        vocabulary = Vocabulary(SPECIAL_VALUES, VALUE_TYPE, exact=data.is_case_sensitive)
        self.ontology = schema.build_ontology(vocabulary, data.clock_slots)
        self._cells = encode_rows(data.rows, self.ontology)
        for slot in data.verbatim_slots:
            values = (row.get(slot, "") for row in data.rows)
            restore_case(self._cells[schema.slots.index(slot)], values, vocabulary, PLACEHOLDER)
        self.goals = GoalPool.from_goals(self.ontology, data.goals)
        codes = [[vocabulary.add(v) for v in data.values.get(s, ())] for s in schema.slots]
        offsets = np.cumsum([0, *map(len, codes)])
        self.confusion_table = np.concatenate(codes).astype(VALUE_TYPE), offsets
        self._database = index_cells(self._cells, vocabulary.id_to_value)

    @property
    def database(self) -> Database:
        """The indexed table, which is rebuilt if a goal file has added values."""
        id_to_value = self.ontology.vocabulary.id_to_value
        if len(self._database.lowercase_codes) < len(id_to_value):
            self._database = index_cells(self._cells, id_to_value)
        return self._database

    @property
    def subtasks(self) -> tuple[Subtask, ...]:
        booking = self.ontology.required
        no_slots = np.zeros_like(booking)
        answer_features = [f"user_asked_{s}" for s in self.schema.slots if s != self.schema.booking]
        booking_features = [
            f"user_asked_{self.schema.booking}",
            "user_thanks",
            "known_taskcomplete",
        ]
        return (
            Subtask("gather", (), ~no_slots, no_slots),
            Subtask("book", tuple(booking_features), no_slots, booking),
            Subtask("answer", tuple(answer_features), no_slots, ~booking),
        )

    def set_max_turns(self, max_turns: int) -> None:
        """Change the turn limit, and with it `features`, which has a one-hot turn index."""
        self.schema, self.max_turns = replace(self.schema, max_turns=max_turns), max_turns
        self.rules = self.schema.to_record()
        self.features = get_feature_names(self.schema, self._count_shift)

    def create_simulator(
        self, channel: Channel, user: Mapping[str, Any] = {}
    ) -> SingleDomainSimulator:
        if dict(user) not in ({}, {"name": "agenda"}):
            raise InputError(
                f"{self.name} supports only the agenda user without settings, got user={dict(user)}"
            )
        return SingleDomainSimulator(self, channel)

    def agent(self, policy: Actor) -> SingleDomainAgent:
        return SingleDomainAgent(self, policy)

    def iter_known_values(self) -> Iterator[tuple[str, str, str]]:
        id_to_value = self.ontology.vocabulary.id_to_value
        for slot, name in enumerate(self.schema.slots):
            codes = np.union1d(self._cells[slot], self.goals.values[:, 0, slot])
            yield from ((self.name, name, id_to_value[code]) for code in codes[codes > REQUESTED])

    def get_unmatched_mask(self, constraints: np.ndarray) -> np.ndarray:
        has_match, database = np.empty(len(constraints), bool), self.database.copy_with_scratch()
        kernels.mark_solvable(
            allocate_records(1, QUERY), self.rules, database, constraints, has_match
        )
        return ~has_match[:, None]

    def get_solvable_mask(self, goals: GoalPool) -> np.ndarray:
        return ~self.get_unmatched_mask(goals.values)[:, 0]
