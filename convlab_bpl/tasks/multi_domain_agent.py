"""The base class of the live agents of multi-domain tasks."""

from copy import copy
from dataclasses import replace

import numpy as np

from convlab_bpl.dialogues import Actor
from convlab_bpl.simulation.agent import LiveAgent
from convlab_bpl.simulation.base import NoiseChannel
from convlab_bpl.simulation.multi_domain.database import NO_ROW, mask_rows, write_matches
from convlab_bpl.simulation.multi_domain.task_data import TaskData
from convlab_bpl.simulation.multi_domain.tracker import update_domain_state
from convlab_bpl.tasks.multi_domain import MultiDomain


class MultiDomainAgent(LiveAgent):
    """A live agent on `task_data`, whose searches can be restricted without affecting others."""

    def __init__(self, task: MultiDomain, task_data: TaskData, policy: Actor) -> None:
        self._unmasked_database = database = task_data.database
        self._task = copy(task)
        self._task.database = database._replace(allowed_rows=database.allowed_rows.copy())
        self._task.task_data = replace(task_data, database=self._task.database)
        self.simulator = self._task.create_simulator(NoiseChannel())
        super().__init__(self.simulator, policy)

    def reset(self) -> None:
        super().reset()
        self._task.database.allowed_rows[:] = self._unmasked_database.allowed_rows

    def set_row_mask(self, domain: str, row_mask: np.ndarray | None) -> None:
        """Restrict `domain` to the rows that `row_mask`, shape (row_count,), marks. None is all.

        If the mask changes, the next reply that concerns `domain` searches it again.
        """
        index, row_count = (
            self._task.ontology.domains.index(domain),
            len(self._task.get_table(domain)),
        )
        row_mask = np.ones(row_count, bool) if row_mask is None else np.asarray(row_mask, bool)
        if row_mask.shape != (row_count,):
            raise ValueError(f"row_mask must have shape ({row_count},), got {row_mask.shape}")
        row_sets = mask_rows(self._unmasked_database, index, row_mask)
        if not np.array_equal(row_sets, self._task.database.allowed_rows[:, index]):
            self._task.database.allowed_rows[:, index] = row_sets
            self.simulator.system_state[0].tracker.domains[index].searched = False

    def search(self, domain: str) -> None:
        """Update the tracker's search result for `domain` now."""
        index, tracker = (
            self._task.ontology.domains.index(domain),
            self.simulator.system_state[0].tracker,
        )
        state = tracker.domains[index]
        state.searched = False
        update_domain_state(state, self._task.database, index, tracker.resolved_belief[index])

    def find_matching_rows(self, domain: str) -> np.ndarray:
        """Return the indices of the allowed rows that match the tracked constraints of `domain`."""
        index = self._task.ontology.domains.index(domain)
        values = self.simulator.system_state[0].tracker.resolved_belief[index : index + 1]
        matches = np.full((1, len(self._task.get_table(domain))), NO_ROW)
        write_matches(self._task.database, index, values, matches)
        return np.asarray(matches[matches != NO_ROW])
