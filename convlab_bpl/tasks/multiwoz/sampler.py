"""Samples goals from the corpus statistics, as ConvLab-2's goal generator does."""

from collections.abc import Iterable, Mapping
from itertools import combinations
from typing import TypeVar

import numpy as np

from convlab_bpl.core.jit import jit, kernel, to_int64
from convlab_bpl.data.multiwoz import MultiWOZData
from convlab_bpl.goals import ABSENT, REQUESTED, Ontology
from convlab_bpl.goals.pool import NO_DOMAIN
from convlab_bpl.simulation.bitsets import (
    clear_lowest_bit,
    find_lowest_bit,
    has_bit,
    list_bits,
    sample_bit,
    to_bitset,
)
from convlab_bpl.simulation.multi_domain.database import Database, get_cell, has_match
from convlab_bpl.simulation.multi_domain.schema import VALUE_TYPE
from convlab_bpl.simulation.records import Record, pack_tables
from convlab_bpl.tasks.multiwoz.schema import (
    AREA,
    ARRIVE_BY,
    ATTRACTION,
    DAY,
    DEPARTURE,
    DESTINATION,
    DOMAINS,
    HOTEL,
    LEAVE_AT,
    MULTIWOZ,
    NAME,
    PEOPLE,
    RESTAURANT,
    SLOTS,
    STAY,
    TAXI,
    TIME,
    TRAIN,
    WEEK,
)

T = TypeVar("T")

# Each distribution is stored as its inverse CDF at this many points, so a sample is one lookup.
_LOOKUP_TABLE_SIZE = 4096
_DOMAIN_COUNT, _SLOT_COUNT = len(DOMAINS), len(SLOTS)
# The number of corpus goals without a `name` constraint, by domain and constraint count.
_CONSTRAINT_COUNTS = {
    "attraction": {1: 1134, 2: 1080},
    "hospital": {0: 192, 1: 95},
    "hotel": {3: 1353, 4: 1406},
    "police": {0: 1},
    "restaurant": {2: 1927, 3: 1312},
}
_MAX_REPAIR_ATTEMPTS = 100
_MAX_CORPUS_DOMAINS = 3
ANY_HALF = -1


def build_statistics(data: MultiWOZData, ontology: Ontology) -> np.ndarray:
    """Return the lookup tables of `sample_goals` as one record. Values enter the vocabulary."""
    add_value = ontology.vocabulary.add
    distributions = {
        (domain, SLOTS.index(slot)): {
            add_value(ontology.normalize_value(slot, value)): probability
            for value, probability in probabilities.items()
        }
        for domain, name in enumerate(DOMAINS)
        for block in ("info", "book")
        for slot, probabilities in data.value_probabilities[name].get(block, {}).items()
    }
    distribution_index = np.zeros((_DOMAIN_COUNT, _SLOT_COUNT), np.int64)
    distribution_index[tuple(zip(*distributions, strict=True))] = range(len(distributions))
    uniform_distributions = (dict.fromkeys(codes, 1.0) for codes in distributions.values())
    constraint_sets = (_compute_constraint_set_probabilities(data, name) for name in DOMAINS)
    requests = [data.slot_probabilities[name]["reqt"] for name in DOMAINS]
    orderings = {
        (*map(DOMAINS.index, names), *[NO_DOMAIN] * (_DOMAIN_COUNT - len(names))): probability
        for names, probability in data.ordering_probabilities.items()
        if names
    }
    # Index 0 has all of the corpus's orderings, and index n has those of n domains.
    orderings_by_length = [orderings] + [
        {order: p for order, p in orderings.items() if order.index(NO_DOMAIN) == length}
        for length in range(1, _MAX_CORPUS_DOMAINS + 1)
    ]
    return pack_tables(
        distribution_index=distribution_index,
        values=_build_lookup_tables(distributions.values(), VALUE_TYPE),
        uniform_values=_build_lookup_tables(uniform_distributions, VALUE_TYPE),
        constraint_sets=_build_lookup_tables(constraint_sets, np.int32),
        request_probability=np.array([[r.get(slot, 0.0) for slot in SLOTS] for r in requests]),
        booking_probability=np.array([data.booking_probabilities[name] for name in DOMAINS]),
        orderings=_build_lookup_tables(orderings_by_length, np.int8),
        train_count=np.array([len(data.tables["train"])]),
        cambridge=np.array([add_value("cambridge")]),
        week=np.array([add_value(day) for day in WEEK]),
        nights=np.array([add_value(str(nights)) for nights in range(len(WEEK))]),
    )


def _build_lookup_tables(
    distributions: Iterable[Mapping[T, float]], dtype: type[np.integer]
) -> np.ndarray:
    """Return each distribution's inverse CDF, shape (distribution, _LOOKUP_TABLE_SIZE, ...)."""
    quantiles, tables = (np.arange(_LOOKUP_TABLE_SIZE) + 0.5) / _LOOKUP_TABLE_SIZE, []
    for weights in distributions:
        cdf = np.cumsum(list(weights.values()))
        tables.append(np.array(list(weights), dtype)[np.searchsorted(cdf, quantiles * cdf[-1])])
    return np.array(tables)


def _compute_constraint_set_probabilities(data: MultiWOZData, domain: str) -> dict[int, float]:
    """Return the probability of each set of constraint slots, by its bitset."""
    slots = to_bitset(*map(SLOTS.index, MULTIWOZ.domains[DOMAINS.index(domain)].constraints))
    marginals = data.slot_probabilities[domain].get("info", {})
    if domain in ("taxi", "train"):
        fixed = slots & ~to_bitset(LEAVE_AT, ARRIVE_BY)
        return {fixed | to_bitset(time): marginals[SLOTS[time]] for time in (LEAVE_AT, ARRIVE_BY)}
    name_probability, goal_counts = marginals.get("name", 0.0), _CONSTRAINT_COUNTS[domain]
    probabilities = {to_bitset(NAME): name_probability}
    for size, goal_count in goal_counts.items():
        subsets = list(combinations(list_bits(slots & ~to_bitset(NAME)), size))
        probability = (1 - name_probability) * goal_count / sum(goal_counts.values()) / len(subsets)
        probabilities |= {to_bitset(*subset): probability for subset in subsets}
    return probabilities


@kernel
def sample_goals(
    db: Database,
    statistics: np.ndarray,
    min_domains: int,
    max_domains: int,
    v1_half: int,
    rng: np.random.Generator,
    values: np.ndarray,
    fail_info: np.ndarray,
    orders: np.ndarray,
) -> None:
    """Fill the arrays of an empty `GoalPool`.

    The domain count is uniform from `min_domains` to `max_domains`, or as in the corpus if both
    are 0. `v1_half` selects a half of split version 1: 0 for training, 1 for test, or ANY_HALF.
    """
    stats = statistics[0]
    for goal in range(len(values)):
        domain_count = min_domains + int(rng.random() * (max_domains - min_domains + 1))
        order = orders[goal, : _sample_domain_order(stats, domain_count, rng, orders[goal])]
        while True:
            for domain in order:
                _sample_domain_goal(
                    db, stats, to_int64(domain), rng, values[goal, domain], fail_info[goal, domain]
                )
            _link_taxi(values[goal], order)
            _link_venues(db, rng, values[goal], fail_info[goal], order)
            is_valid = _link_train(db, stats, values[goal])
            if is_valid and (v1_half == ANY_HALF or v1_half == _get_v1_half(values[goal])):
                break


@jit
def _to_table_index(uniform: float) -> int:
    return int(uniform * _LOOKUP_TABLE_SIZE)


@jit
def _sample_domain_order(
    stats: Record, domain_count: int, rng: np.random.Generator, order: np.ndarray
) -> int:
    """Write `domain_count` domains to `order`, or any number if it is 0. Return their number."""
    if domain_count <= _MAX_CORPUS_DOMAINS:
        ordering, length = stats.orderings[domain_count, _to_table_index(rng.random())], 0
        while ordering[length] != NO_DOMAIN:
            order[length] = ordering[length]
            length += 1
        return length
    # The corpus has no goal this large, so take a prefix of a Fisher-Yates shuffle.
    for domain in range(_DOMAIN_COUNT):
        position = int(rng.random() * (domain + 1))
        order[domain] = order[position]
        order[position] = domain
    for position in range(domain_count, _DOMAIN_COUNT):
        order[position] = NO_DOMAIN
    return domain_count


@jit
def _sample_domain_goal(
    db: Database,
    stats: Record,
    domain: int,
    rng: np.random.Generator,
    values: np.ndarray,
    fail_info: np.ndarray,
) -> None:
    """Resample one domain's slots until they have a request or booking and match an entity."""
    while True:
        for slot in range(_SLOT_COUNT):
            values[slot] = fail_info[slot] = ABSENT
        constraints = to_int64(stats.constraint_sets[domain, _to_table_index(rng.random())])
        has_booking = rng.random() < stats.booking_probability[domain]
        booking_slots = db.schema.booking_slots[domain] if has_booking else 0
        has_request, slots = False, db.schema.requests[domain] & ~constraints
        while slots:
            is_requested = rng.random() < stats.request_probability[domain, find_lowest_bit(slots)]
            values[find_lowest_bit(slots)] = REQUESTED * is_requested
            has_request |= is_requested
            slots = clear_lowest_bit(slots)
        if not has_request and booking_slots == 0:
            continue
        slots = constraints | booking_slots
        while slots:
            index = stats.distribution_index[domain, find_lowest_bit(slots)]
            values[find_lowest_bit(slots)] = stats.values[index, _to_table_index(rng.random())]
            slots = clear_lowest_bit(slots)
        if domain == TRAIN:
            row = int(rng.random() * stats.train_count[0])
            values[DEPARTURE] = get_cell(db, domain, row, to_int64(DEPARTURE))
            values[DESTINATION] = get_cell(db, domain, row, to_int64(DESTINATION))
        if domain == TAXI and values[DEPARTURE] == values[DESTINATION]:
            continue
        if has_match(db, domain, values) or _repair_constraints(
            db, stats, domain, constraints, rng, values, fail_info
        ):
            return


@jit
def _repair_constraints(
    db: Database,
    stats: Record,
    domain: int,
    constraints: int,
    rng: np.random.Generator,
    values: np.ndarray,
    fail_info: np.ndarray,
) -> bool:
    """Resample one constraint so that an entity matches, and return whether that succeeded.

    Except in the train domain, the original constraints become `fail_info`.
    """
    for slot in range(_SLOT_COUNT):
        if has_bit(constraints, slot):
            fail_info[slot] = ABSENT if domain == TRAIN else values[slot]
    for _ in range(_MAX_REPAIR_ATTEMPTS):
        slot = sample_bit(constraints, rng.random())
        original_value, index = values[slot], stats.distribution_index[domain, slot]
        values[slot] = stats.uniform_values[index, _to_table_index(rng.random())]
        if has_match(db, domain, values):
            return True
        values[slot] = original_value
    return False


@jit
def _link_taxi(values: np.ndarray, order: np.ndarray) -> None:
    """Remove the taxi endpoints that earlier venues imply, and arrive for a restaurant booking."""
    venue_count, last_venue = 0, NO_DOMAIN
    for domain in order:
        if domain == TAXI:
            if venue_count >= 1:
                values[TAXI, DESTINATION] = ABSENT
            if venue_count >= 2:
                values[TAXI, DEPARTURE] = ABSENT
            if last_venue == RESTAURANT and values[RESTAURANT, TIME] != ABSENT:
                values[TAXI, LEAVE_AT] = ABSENT
                values[TAXI, ARRIVE_BY] = values[RESTAURANT, TIME]
        elif domain != TRAIN:
            venue_count, last_venue = venue_count + 1, domain


@jit
def _link_venues(
    db: Database,
    rng: np.random.Generator,
    values: np.ndarray,
    fail_info: np.ndarray,
    order: np.ndarray,
) -> None:
    """Copy values to the restaurant from the other venues.

    It always gets the hotel booking's `day`. With probability 0.5 each, it gets that booking's
    `people`, and an earlier attraction's `area` if a restaurant there matches.
    """
    restaurant = values[RESTAURANT]
    if restaurant[AREA] > REQUESTED and values[ATTRACTION, AREA] > REQUESTED:
        for domain in order:
            if domain == RESTAURANT or fail_info[RESTAURANT, AREA] != ABSENT:
                break
            if domain == ATTRACTION:
                original_area, restaurant[AREA] = restaurant[AREA], values[ATTRACTION, AREA]
                if not (has_match(db, to_int64(RESTAURANT), restaurant) and rng.random() < 0.5):
                    restaurant[AREA] = original_area
    if restaurant[DAY] != ABSENT and values[HOTEL, DAY] != ABSENT:
        restaurant[DAY] = values[HOTEL, DAY]
        if rng.random() < 0.5:
            restaurant[PEOPLE] = values[HOTEL, PEOPLE]


@jit
def _link_train(db: Database, stats: Record, values: np.ndarray) -> bool:
    """Set the train's `day` to the hotel's check-in day if it goes to Cambridge, else check-out.

    Return whether a train still matches.
    """
    hotel, train = values[HOTEL], values[TRAIN]
    if hotel[DAY] == ABSENT or train[DAY] == ABSENT:
        return True
    day_offset = 0
    if train[DESTINATION] != stats.cambridge[0]:
        for nights in range(len(stats.nights)):
            if stats.nights[nights] == hotel[STAY]:
                day_offset = nights
    for day in range(len(stats.week)):
        if stats.week[day] == hotel[DAY]:
            train[DAY] = stats.week[(day + day_offset) % len(stats.week)]
    return has_match(db, to_int64(TRAIN), train)


@jit
def _get_v1_half(values: np.ndarray) -> int:
    """Return the goal's half under split version 1, from a hash of its value codes."""
    goal_hash = 0
    for domain in range(_DOMAIN_COUNT):
        for slot in range(_SLOT_COUNT):
            goal_hash ^= to_int64(values[domain, slot]) * (2654435761 + 40503 * 2 * slot)
    return goal_hash >> 16 & 1
