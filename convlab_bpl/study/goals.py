"""Selects the goals of a new study, and decodes those of a stored one."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from convlab_bpl.envs.seeding import EVALUATION_SEED
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.errors import InputError
from convlab_bpl.goals import REQUESTED, GoalPool, Ontology, SlotRole
from convlab_bpl.simulation.multi_domain.database import (
    NO_ROW,
    find_next_match,
    get_active_constraints,
)
from convlab_bpl.simulation.multi_domain.schema import UNKNOWN
from convlab_bpl.tasks.base import Task
from convlab_bpl.tasks.multi_domain import MultiDomain

GOAL_COUNT = 100
# Test goals to examine, since some are not achievable.
_CANDIDATE_COUNT = 1_000


def select_goals(env: TaskEnvironment, use_whole_file: bool) -> GoalPool:
    """Return the achievable goals of the goal file, or else GOAL_COUNT achievable test goals."""
    if use_whole_file and env.goals.file_goals:
        candidates, limit = env.goals.file_goals.pool, None
    else:
        count = env.goals.round_test_count(1) if env.goals.listed_goals else _CANDIDATE_COUNT
        candidates, limit = next(env.goals.iterate_test_goals(count, EVALUATION_SEED)), GOAL_COUNT
    indices = find_achievable_goals(env.task, candidates)[:limit]
    if not indices:
        raise InputError(
            f"a study needs an achievable goal, got none among {len(candidates):,}: each requests "
            "a value that the table lacks, or omits a slot that a booking requires"
        )
    return candidates.take(np.array(indices))


def find_achievable_goals(task: Task, goals: GoalPool) -> list[int]:
    """Return the indices of the solvable goals whose requests the tables can answer."""
    return [
        index
        for index in np.flatnonzero(task.get_solvable_mask(goals)).tolist()
        if not isinstance(task, MultiDomain) or _has_answers(task, goals.values[index])
    ]


def _has_answers(task: MultiDomain, goal_values: np.ndarray) -> bool:
    """Return whether each domain has a matching row with a value in every requested column."""
    database = task.database
    for domain, values in enumerate(goal_values):
        requested = np.flatnonzero(values == REQUESTED)
        if not len(requested) or task.task_data.schema.domains[domain].is_taxi:
            continue
        cells = database.cells[database.schema.first_row[domain] :]
        constraints, row = get_active_constraints(database.schema, domain, values), NO_ROW
        while (row := find_next_match(database, domain, values, constraints, row)) != NO_ROW:
            if UNKNOWN not in cells[row, requested]:
                break
        else:
            return False
    return True


def decode_goals(ontology: Ontology, stored_goals: Sequence[Mapping[str, Any]]) -> GoalPool:
    """Invert `Goal.to_dict`, without the validation of a goal file, which sampled goals skip."""
    pool = GoalPool.allocate_goals(ontology, len(stored_goals))
    for index, goal in enumerate(stored_goals):
        for position, domain_name in enumerate(goal["domain_ordering"]):
            domain = pool.order[index, position] = ontology.domains.index(domain_name)
            for role, block in goal[domain_name].items():
                values = pool.fail_info if role == SlotRole.FAIL_INFO else pool.values
                for slot in block:
                    values[index, domain, ontology.slots.index(slot)] = (
                        REQUESTED
                        if role == SlotRole.REQUEST
                        else ontology.vocabulary.add(block[slot])
                    )
    return pool
