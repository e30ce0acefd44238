"""The `Task` implementation for a multi-domain schema and its database."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from convlab_bpl.core.components import find_class
from convlab_bpl.dialogues import Subtask
from convlab_bpl.goals import GoalPool
from convlab_bpl.simulation.base import Channel
from convlab_bpl.simulation.bitsets import list_bits
from convlab_bpl.simulation.multi_domain.database import mark_unmatched
from convlab_bpl.simulation.multi_domain.evaluator import CAUSES
from convlab_bpl.simulation.multi_domain.goal import preserve_taxi_routes
from convlab_bpl.simulation.multi_domain.prerequisites import mark_blocking_slots
from convlab_bpl.simulation.multi_domain.schema import Domain
from convlab_bpl.simulation.multi_domain.simulator import MultiDomainSimulator
from convlab_bpl.simulation.multi_domain.spaces import SPACES
from convlab_bpl.simulation.multi_domain.spaces.base import Space
from convlab_bpl.simulation.multi_domain.spaces.subset import SubsetSpace
from convlab_bpl.simulation.multi_domain.task_data import TaskData
from convlab_bpl.simulation.multi_domain.users import parse_user_config
from convlab_bpl.simulation.multi_domain.users.base import User
from convlab_bpl.simulation.multi_domain.users.people.behaviors import BEHAVIORS
from convlab_bpl.simulation.multi_domain.users.python_user import PythonUser
from convlab_bpl.tasks.base import Task
from convlab_bpl.tasks.entity_table import EntityTable
from convlab_bpl.tasks.python_user_adapter import PythonUserAdapter


class MultiDomain(Task):
    """A task on the multi-domain simulator, in one space. Subclasses supply data and goals."""

    causes, behaviors = CAUSES, BEHAVIORS

    def __init__(self, task_data: TaskData, space: str, mask: bool = True) -> None:
        self.task_data = task_data
        self.ontology = task_data.ontology
        self.database = self.live_database = task_data.database
        """The databases of simulated and of live dialogues. Their rows and codes are equal."""
        self._tables = {
            domain.name: EntityTable(task_data, domain) for domain in task_data.schema.domains
        }
        self.max_turns = task_data.schema.max_turns
        self._space_class = find_class(space, SPACES, Space)  # type: ignore[type-abstract]
        self.space, self.mask = self._space_class.build(task_data, mask), mask
        self.is_multi_binary = self.space.is_multi_binary
        self.features, self.actions = self.space.features, self.space.actions

    @property
    def subtasks(self) -> tuple[Subtask, ...]:
        domains, slots = self.ontology.domains, self.ontology.slots
        domain_masks = np.eye(len(domains), dtype=bool)[:, :, None].repeat(len(slots), axis=2)
        return tuple(
            Subtask(domain, self.space.get_domain_features(domain), slot_mask, slot_mask)
            for domain, slot_mask in zip(domains, domain_masks, strict=True)
        )

    def set_max_turns(self, max_turns: int) -> None:
        self.max_turns = max_turns
        self.database.schema["max_turns"] = self.live_database.schema["max_turns"] = max_turns

    def get_domain(self, name: str) -> Domain:
        """Return the definition of the domain `name`."""
        return self._tables[name].domain

    def get_table(self, domain: str) -> EntityTable:
        """Return the table of `domain`."""
        return self._tables[domain]

    def create_simulator(
        self, channel: Channel, user: Mapping[str, Any] = {}
    ) -> MultiDomainSimulator:
        return MultiDomainSimulator(*self.create_components(user), channel)

    def create_components(self, user: Mapping[str, Any] = {}) -> tuple[TaskData, Space, User]:
        """Return the shared task data, with a new space and a new user for one simulator."""
        user_class, settings = parse_user_config(user)
        space = self._space_class.build(self.task_data, self.mask)
        if (space.features, space.actions) != (self.features, self.actions):
            space = SubsetSpace(space, self.features, self.actions)
        if issubclass(user_class, PythonUser):
            return self.task_data, space, PythonUserAdapter(user_class, settings, self)
        return self.task_data, space, user_class(settings, self.database, self.task_data.confusions)

    def iter_known_values(self) -> Iterator[tuple[str, str, str]]:
        """Yield the database's values, and the goal values that match no entity."""
        db = self.database
        row_indices, confusion_values = self.task_data.confusions
        ontology = self.ontology
        tables = np.split(db.cells, db.schema.first_row[1 : len(ontology.domains)])
        for domain, table in enumerate(tables):
            for slot in list_bits(db.schema.user_informable[domain]):
                codes = np.union1d(table[:, slot], confusion_values[row_indices[domain, slot]])
                slot_key = ontology.domains[domain], ontology.slots[slot]
                for code in codes[codes >= db.schema.first_time]:
                    yield *slot_key, ontology.vocabulary.id_to_value[code]

    def get_unmatched_mask(self, constraints: np.ndarray, offers_only: bool = False) -> np.ndarray:
        unmatched = np.empty(constraints.shape[:2], bool)
        mark_unmatched(self.database, constraints, offers_only, unmatched)
        return unmatched

    def get_solvable_mask(self, goals: GoalPool) -> np.ndarray:
        return np.count_nonzero(self._find_blocking_slots(goals), axis=1) == 0

    def explain_unsolvable(self, goals: GoalPool) -> dict[int, str]:
        blocking, ontology = self._find_blocking_slots(goals), self.ontology
        return {
            index: f"{ontology.domains[domain]} has no usable "
            + ", ".join(ontology.slots[slot] for slot in list_bits(blocking[index, domain]))
            for index, domain in np.argwhere(blocking).tolist()
        }

    def _find_blocking_slots(self, goals: GoalPool) -> np.ndarray:
        blocking = np.zeros(goals.order.shape, np.int64)
        mark_blocking_slots(self.database, goals.values, goals.order, blocking)
        return blocking

    def make_subgoals(self, goals: GoalPool, slots: np.ndarray) -> GoalPool:
        """Mask the goals. If a taxi's venue domains are dropped, its route becomes explicit."""
        subgoals = super().make_subgoals(goals, slots)
        preserve_taxi_routes(self.database.schema, goals.values, goals.order, subgoals.values)
        return subgoals
