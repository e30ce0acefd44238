"""Validates the `links` of a task file, and resolves the names in its link columns."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter

from convlab_bpl.errors import InputError, make_unknown_name_error
from convlab_bpl.goals.text import normalize_slot_name, normalize_text
from convlab_bpl.tasks.own.settings import DomainSettings


def sort_domains(domains: Mapping[str, DomainSettings]) -> list[str]:
    """Return the domain names, each after those that it links to."""
    for name, domain in domains.items():
        for parent in (parent for parent in domain.links.values() if parent not in domains):
            raise make_unknown_name_error(f"domains.{name}.links domain", parent, domains)
    graph = {name: domain.links.values() for name, domain in domains.items()}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        raise InputError(
            f"links must not form a cycle, got {' -> '.join(reversed(error.args[1]))}. "
            "Remove one: a link is followed in both directions"
        ) from None


def add_indirect_links(domains: dict[str, DomainSettings], name: str) -> dict[str, str]:
    """Give the domain `name` the link columns of its parents, which already have theirs.

    Returns:
        For each added column that the domain did not list, the link column that leads to it.
    """
    domain, joined_columns = domains[name], {}
    links, lists = dict(domain.links), dict(domain.lists)
    other_slots = set(map(normalize_slot_name, (domain.name, *domain.details, *domain.ranges)))
    for column, parent in domain.links.items():
        if column in domain.lists:
            continue
        for slot, ancestor in domains[parent].links.items():
            if (
                ancestor in links.values()
                or slot in links
                or normalize_slot_name(slot) in other_slots
            ):
                continue
            links[slot] = ancestor
            if slot not in domain.columns:
                joined_columns[slot] = column
                lists |= (
                    {slot: domains[parent].lists[slot]} if slot in domains[parent].lists else {}
                )
    if links != domain.links:
        constraints = list(dict.fromkeys([*domain.constraints, *links]))
        domains[name] = domain.model_copy(
            update={"links": links, "lists": lists, "constraints": constraints}
        )
    return joined_columns


class NameIndex:
    """Finds a name regardless of letter case, and if that is unambiguous, of spaces and periods."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = {normalize_text(name): name for name in names}
        keys = list(map(_remove_spacing, self._names))
        counts = Counter(keys)
        self._compact_names = {
            key: name
            for key, name in zip(keys, self._names.values(), strict=True)
            if counts[key] == 1
        }

    def find_name(self, text: str) -> str | None:
        """Return the name that `text` stands for, or None."""
        key = normalize_text(text)
        return self._names.get(key) or self._compact_names.get(_remove_spacing(key))


def _remove_spacing(text: str) -> str:
    # A period between digits is a decimal point.
    return re.sub(r" |(?<!\d)\.|\.(?!\d)", "", text)
