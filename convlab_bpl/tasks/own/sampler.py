"""Samples goals from the rows of a task file's tables."""

from collections.abc import Mapping
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from convlab_bpl.data.tables.numbers import parse_number
from convlab_bpl.errors import InputError
from convlab_bpl.goals import ABSENT, REQUESTED, GoalPool, Ontology, SlotRole
from convlab_bpl.goals.pool import NO_DOMAIN
from convlab_bpl.goals.text import is_clock_time, normalize_text
from convlab_bpl.migrations.goal_split import get_v1_table_test_mask
from convlab_bpl.simulation.bitsets import list_bits
from convlab_bpl.simulation.multi_domain.database import NO_ROW, Database, write_matches
from convlab_bpl.simulation.multi_domain.schema import DONT_CARE, UNKNOWN

# The codes of the values that a user may inform, by domain index and slot index.
ValueChoices: TypeAlias = Mapping[tuple[int, int], np.ndarray]

MAX_CONSTRAINTS_PER_DOMAIN = 4
BY_NAME_PROBABILITY, BOOKING_PROBABILITY, FAIL_INFO_PROBABILITY = 0.1, 0.5, 0.2
# The probability of requesting a column in the task file's `requests`, and any other column.
REQUEST_PROBABILITY, OTHER_REQUEST_PROBABILITY = 0.5, 0.1
_QUANTILE_COUNT = 9
_MAX_ATTEMPTS = 1_000


def is_searchable(codes: np.ndarray) -> np.ndarray:
    """Mark the cells whose value can be a constraint."""
    return (codes > DONT_CARE) & (codes != UNKNOWN)


def make_range_constraints(cells: list[str]) -> list[str]:
    """Return bounds and spans at the quantiles of the distinct `cells`. They cover every cell."""
    sorted_cells = sorted(cells, key=parse_number)
    positions = np.linspace(0, len(cells) - 1, _QUANTILE_COUNT)
    quantiles = (
        cell if is_clock_time(cell) else np.format_float_positional(parse_number(cell), trim="-")
        for cell in (sorted_cells[round(position)] for position in positions)
    )
    edges = list(dict.fromkeys(quantiles))
    bounds = [f"{sign}{edge}" for edge in edges[1:-1] or edges for sign in ("<", "<=", ">=", ">")]
    return bounds + [f"{low}-{high}" for low, high in pairwise(edges)]


class GoalSampler:
    """Samples goals. Each domain gets constraints from one row, and requests or a booking.

    `requests` marks the columns in the task file's `requests` lists, shape (domain, slot).

    The rows of a goal's linked domains link to each other. A child has its parent's name as a
    constraint, and the parent's constraints match only that row, so it is the one that is offered.
    """

    def __init__(
        self, ontology: Ontology, database: Database, choices: ValueChoices, requests: np.ndarray
    ) -> None:
        self._ontology, self._database, self._choices = ontology, database, choices
        self._request_probabilities = np.where(
            requests,
            REQUEST_PROBABILITY,
            ontology.roles[SlotRole.REQUEST] * OTHER_REQUEST_PROBABILITY,
        )

    def sample(
        self, size: int, domains: range | None, held_out: bool | None, rng: np.random.Generator
    ) -> GoalPool:
        """Sample goals with a uniform domain count and order. `fail_info` may match a row."""
        ontology = self._ontology
        domain_counts = rng.choice(domains or range(1, len(ontology.domains) + 1), size)
        if held_out is None:
            return self._sample_goals(domain_counts, rng)
        pool, pending = GoalPool.allocate_goals(ontology, size), np.arange(size)
        names = ontology.domains, ontology.slots, ontology.vocabulary.id_to_value
        for _ in range(_MAX_ATTEMPTS):
            candidates = self._sample_goals(domain_counts[pending], rng)
            for array, candidate_array in zip(pool.arrays, candidates.arrays, strict=True):
                array[pending] = candidate_array
            is_test = get_v1_table_test_mask(candidates.values, names, normalize_text)
            if not len(pending := pending[is_test != held_out]):
                return pool
        raise InputError(
            f"the task has too few different goals to hold some out: {_MAX_ATTEMPTS:,} samples "
            f"gave no goal with held_out={held_out}. Add rows or slots"
        )

    def _sample_goals(self, domain_counts: np.ndarray, rng: np.random.Generator) -> GoalPool:
        pool = GoalPool.allocate_goals(self._ontology, len(domain_counts))
        order = rng.random(pool.order.shape).argsort(axis=1)
        positions = np.arange(order.shape[1])
        pool.order[:] = np.where(positions < domain_counts[:, None], order, NO_DOMAIN)
        schema = self._database.schema
        # The name that a child's row links to, and whether that child precedes its parent.
        names, follows_child = np.zeros(order.shape, int), np.zeros(order.shape, bool)
        children_first = schema.link_order[: len(positions)][::-1].tolist()
        for domain in children_first if schema.linked_domains else range(len(positions)):
            goal_indices = np.flatnonzero((pool.order == domain).any(axis=1))
            cells = self._sample_cells(domain, names[goal_indices, domain], rng)
            is_selected = self._select_constraints(domain, cells, rng)
            self._sample_ranges(domain, cells, rng)
            for parent in list_bits(schema.parents[domain]):
                slot, orders = schema.link_slot[domain, parent], pool.order[goal_indices]
                is_linked = (orders == parent).any(axis=1) & is_searchable(cells[:, slot])
                is_selected[:, slot] |= is_linked & ~is_selected[:, schema.name]
                is_child_first = (orders == domain).argmax(axis=1) < (orders == parent).argmax(
                    axis=1
                )
                names[goal_indices[is_linked], parent] = cells[is_linked, slot]
                follows_child[goal_indices[is_linked & is_child_first], parent] = True
            if len(linked := np.flatnonzero(names[goal_indices, domain])):
                is_selected[linked] = self._identify_rows(
                    domain,
                    cells[linked],
                    is_selected[linked],
                    follows_child[goal_indices[linked], domain],
                )
            values = cells * is_selected
            pool.fail_info[goal_indices, domain] = self._sample_fail_info(domain, values, rng)
            self._add_requests_and_booking(domain, values, rng)
            pool.values[goal_indices, domain] = values
        return pool

    def _sample_cells(self, domain: int, names: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the row for each of `names`, or a random row for ABSENT, shape (name, slot).

        A list cell is replaced by a random item.
        """
        schema, (_, item_offsets, items) = self._database.schema, self._database.value_tables
        rows = rng.integers(schema.row_count[domain], size=len(names))
        if names.any():
            values = np.zeros((np.count_nonzero(names), len(self._ontology.slots)), items.dtype)
            values[:, schema.name] = names[names != ABSENT]
            rows[names != ABSENT] = self._find_matches(domain, values)[:, 0]
        cells = self._database.cells[schema.first_row[domain] + rows, : len(self._ontology.slots)]
        for slot in list_bits(schema.lists[domain] & schema.searched[domain]):
            starts, ends = item_offsets[cells[:, slot]], item_offsets[cells[:, slot] + 1]
            is_list = starts < ends
            cells[is_list, slot] = items[rng.integers(starts[is_list], ends[is_list])]
        return cells

    def _select_constraints(
        self, domain: int, cells: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Mark each row's name, or some of its other values, shape (row, slot)."""
        schema, size = self._database.schema, len(cells)
        is_candidate = self._get_candidate_mask(domain, cells)
        max_counts = np.minimum(is_candidate.sum(axis=1), MAX_CONSTRAINTS_PER_DOMAIN)
        counts = 1 + (rng.random(size) * max_counts).astype(int)
        ranks = (rng.random(cells.shape) - is_candidate).argsort(axis=1).argsort(axis=1)
        is_selected = is_candidate & (ranks < counts[:, None])
        is_by_name = (rng.random(size) < BY_NAME_PROBABILITY) | ~is_selected.any(axis=1)
        is_by_name &= self._allows_name(domain) & is_searchable(cells[:, schema.name])
        is_selected[is_by_name] = np.arange(cells.shape[1]) == schema.name
        return np.asarray(is_selected)

    def _get_candidate_mask(self, domain: int, cells: np.ndarray) -> np.ndarray:
        is_candidate = is_searchable(cells) & self._ontology.roles[SlotRole.CONSTRAINT][domain]
        is_candidate[:, self._database.schema.name] = False
        return np.asarray(is_candidate)

    def _allows_name(self, domain: int) -> bool:
        """A goal that states the name needs a booking, or another column to request."""
        request_count = np.count_nonzero(self._request_probabilities[domain])
        return bool(self._database.schema.booking_slots[domain] or request_count > 1)

    def _identify_rows(
        self, domain: int, cells: np.ndarray, is_selected: np.ndarray, is_by_name: np.ndarray
    ) -> np.ndarray:
        """Extend `is_selected` until only one row matches. If that fails, select only the name."""
        is_candidate = self._get_candidate_mask(domain, cells)
        for slot in np.flatnonzero(is_candidate.any(axis=0)):
            is_ambiguous = self._find_matches(domain, cells * is_selected)[:, 1] != NO_ROW
            is_selected[:, slot] |= is_candidate[:, slot] & is_ambiguous
        is_by_name = is_by_name | (self._find_matches(domain, cells * is_selected)[:, 1] != NO_ROW)
        is_name = np.arange(cells.shape[1]) == self._database.schema.name
        is_selected[is_by_name & self._allows_name(domain)] = is_name
        return is_selected

    def _find_matches(self, domain: int, values: np.ndarray) -> np.ndarray:
        """Return the first two rows that match each row of `values`, padded with NO_ROW."""
        matches = np.full((len(values), 2), NO_ROW)
        write_matches(self._database, domain, np.ascontiguousarray(values), matches)
        return matches

    def _sample_ranges(self, domain: int, cells: np.ndarray, rng: np.random.Generator) -> None:
        """Replace each number in `cells` by a random range that contains it."""
        intervals = self._database.value_tables.intervals
        for slot in list_bits(self._database.schema.ranges[domain]):
            range_codes, numbers = self._choices[domain, slot], intervals[cells[:, slot], :1]
            low, high = intervals[range_codes].T
            is_match = (low <= numbers) & (numbers <= high)
            sampled = range_codes[(is_match + rng.random(is_match.shape)).argmax(axis=1)]
            cells[:, slot] = np.where(is_searchable(cells[:, slot]), sampled, cells[:, slot])

    def _sample_fail_info(
        self, domain: int, values: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return `values` with one constraint resampled for some goals, and ABSENT for the rest."""
        fail_info = values * (rng.random((len(values), 1)) < FAIL_INFO_PROBABILITY)
        slots = (rng.random(values.shape) * (fail_info > ABSENT)).argmax(axis=1)
        # The tracker would resolve two conflicting links by dropping the inherited one.
        schema = self._database.schema
        link_slots = schema.link_slot[domain, list_bits(schema.parents[domain])]
        has_two_links = np.count_nonzero(values[:, link_slots], axis=1) > 1
        fail_info[has_two_links & np.isin(slots, link_slots)] = ABSENT
        for slot in np.unique(slots):
            if len(indices := np.flatnonzero((slots == slot) & (fail_info[:, slot] > ABSENT))):
                fail_info[indices, slot] = rng.choice(self._choices[domain, slot], len(indices))
        return fail_info

    def _add_requests_and_booking(
        self, domain: int, values: np.ndarray, rng: np.random.Generator
    ) -> None:
        """Add requests, a booking or both to each row of `values`, in place."""
        booking_slots = np.flatnonzero(self._ontology.roles[SlotRole.BOOKING][domain]).tolist()
        probabilities = self._request_probabilities[domain] * (values == ABSENT)
        uniform = rng.random(values.shape)
        is_requested = uniform < probabilities
        has_booking = (rng.random(len(values)) < BOOKING_PROBABILITY) | ~probabilities.any(axis=1)
        has_booking &= values.any(axis=1) & bool(booking_slots)
        incomplete = np.flatnonzero(~is_requested.any(axis=1) & ~has_booking)
        is_requested[incomplete, (probabilities * uniform)[incomplete].argmax(axis=1)] = True
        values[is_requested] = REQUESTED
        for slot in booking_slots:
            values[has_booking, slot] = rng.choice(self._choices[domain, slot], has_booking.sum())
