"""Reads the `capacity` of a task file's domains."""

from typing import NamedTuple

from convlab_bpl.assistant.backends.periods import PeriodRule
from convlab_bpl.goals.text import normalize_text
from convlab_bpl.tasks.base import Task
from convlab_bpl.tasks.own.file import NAME
from convlab_bpl.tasks.own.task import OwnTask


class DomainCapacity(NamedTuple):
    """The number of bookings that each row of a domain accepts in one period."""

    limits: dict[str, int]
    """By normalized entity name."""
    period_rule: PeriodRule


def read_capacities(task: Task) -> dict[str, DomainCapacity]:
    """Return the capacity of each domain of `task` that has one."""
    if not isinstance(task, OwnTask):
        return {}
    capacities = {}
    for domain, settings in task.file.domains.items():
        if (table := task.get_table(domain)).capacities is not None:
            names = map(normalize_text, table.get_column(NAME))
            limits = dict(zip(names, table.capacities.tolist(), strict=True))
            capacities[domain] = DomainCapacity(limits, PeriodRule(settings.details))
    return capacities
