"""A domain's constraints together with those of the domains that it links to."""

from collections.abc import Iterable, Mapping

import numpy as np

from convlab_bpl.assistant.constraint_set import ConstraintSet
from convlab_bpl.data.tables.cells import split_list
from convlab_bpl.simulation.multi_domain.schema import Domain
from convlab_bpl.tasks.multi_domain import MultiDomain

# A linked domain's constraints are stated as its matching names if there are at most this many.
_MAX_NAME_COUNT = 3


def match_any(cells: np.ndarray, values: Iterable[str]) -> np.ndarray:
    """Return `np.isin(cells, values)`, which takes quadratic time for object arrays."""
    return np.fromiter(map(set(values).__contains__, cells), bool, len(cells))


class LinkedConstraintSet(ConstraintSet):
    """Unless a link slot has one name, the linked domain's constraints in `sets` apply to it."""

    def __init__(
        self, task: MultiDomain, domain: Domain, sets: Mapping[str, "LinkedConstraintSet"]
    ) -> None:
        super().__init__(task, domain)
        self._sets = sets

    def match_links(self, slots: Iterable[str] | None = None) -> np.ndarray:
        """Return the mask of the rows whose linked entities meet their domains' constraints.

        `slots` defaults to the link slots that do not have one name.
        """
        mask = np.ones(len(self._table), bool)
        for slot in self._get_open_links() if slots is None else slots:
            if linked_slots := self._get_linked_values(slot):
                linked = self._sets[self._domain.links[slot]]
                names = linked._table.get_column(self._schema.name)[linked.match_rows(linked_slots)]
                mask &= match_any(self._table.get_column(slot), names)
        return mask

    def match_substitutes(self) -> np.ndarray:
        """Return the mask of the rows that may be offered although they violate a constraint.

        The route and day of a journey never differ. A linked entity, such as the doctor, differs
        only if its domain has constraints, and it meets them.
        """
        open_links = self._get_open_links()
        mask = self.match_rows([*self._domain.prerequisites, *open_links]) & self.match_links()
        for slot in self._domain.links.keys() - open_links:
            has_constraints = bool(self._get_linked_values(slot))
            mask &= self.match_rows([slot]) | self.match_links([slot]) & has_constraints
        return mask

    def match_other_slots(self, slot: str) -> np.ndarray:
        """Return the mask of the rows that meet the constraints, except on `slot` and the name."""
        slots = self.values.keys() - {slot, self._schema.name}
        links = {*self._get_open_links(), slot} & self._domain.links.keys()
        return self.match_rows(slots) & self.match_links(links)

    def rank_similar_rows(self, row: int) -> np.ndarray:
        """Return all rows, by the constraints that they meet, then by similarity to `row`."""
        slots = [slot for slot in self._domain.constraints if slot != self._schema.name]
        other_slots = [slot for slot in self.values if slot not in slots]
        sort_keys = [
            *(~self.match_rows([slot]) for slot in slots + other_slots),
            *(column != column[row] for column in map(self._table.get_column, slots)),
            (np.arange(len(self._table)) - row) % len(self._table),
        ]
        return np.lexsort(sort_keys[::-1])

    def list_values(self, slot: str, mask: np.ndarray) -> list[str]:
        """Return the distinct values of `slot` in the rows of `mask`, sorted."""
        values = set(self._table.get_column(slot)[mask]) - {""}
        if separator := self._domain.lists.get(slot):
            values = {item for cell in values for item in split_list(cell, separator)}
        return sorted(values)

    def list_constraints(self) -> list[tuple[str, str]]:
        """Return the (slot, value) of each constraint in force."""
        pairs = [(slot, value) for slot, values in self.values.items() for value in values]
        for slot in self._get_open_links():
            linked_values = self._get_linked_values(slot)
            names = self.list_values(slot, self.match_links([slot])) if linked_values else []
            if 0 < len(names) <= _MAX_NAME_COUNT:
                linked_values = {slot: ["|".join(names)]}
            for key, values in linked_values.items():
                pairs += [(slot if key == self._schema.name else key, value) for value in values]
        return pairs

    def _get_open_links(self) -> list[str]:
        masked_slots = self.get_masked_slots()
        return [s for s in self._domain.links if s not in self.values or s in masked_slots]

    def _get_linked_values(self, slot: str) -> dict[str, list[str]]:
        """Return the constraints of the domain that `slot` links to, except for one given name."""
        linked = self._sets[self._domain.links[slot]]
        has_given_name = self._schema.name not in linked.get_masked_slots()
        return {
            key: values
            for key, values in linked.values.items()
            if not (key == self._schema.name and has_given_name)
        }
