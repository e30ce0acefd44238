"""Infers `links`, `lists` and `offer` from the tables, where a task file omits them."""

import json
import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache

from convlab_bpl.goals.text import normalize_text
from convlab_bpl.simulation.multi_domain.schema import Domain, Schema
from convlab_bpl.tasks.own.file import Rows, TaskFile
from convlab_bpl.tasks.own.settings import NAME
from convlab_bpl.tasks.own.tables import TableContent

log = logging.getLogger(__name__)

# A name such as `S104` or `17`, which tells a user nothing.
_IDENTIFIER = re.compile(r"[^\W\d]{0,4}[-_#]?\d[\d-]*")
_MAX_OFFER_COLUMNS = 4


def infer_omitted_keys(
    file: TaskFile, schema: Schema, contents: Mapping[str, TableContent]
) -> Schema:
    """Return `schema` with the inferred keys, and log them."""
    domains = {domain.name: domain for domain in schema.domains}
    get_names = cache(lambda name: _get_unique_names(contents[name].rows))
    for name, settings in file.domains.items():
        declared, rows = domains[name], contents[name].rows
        domain = replace(declared, lists={**declared.lists, **contents[name].undeclared_lists})
        if "links" not in settings.model_fields_set:
            domain = replace(domain, links=_infer_links(domain, domains, rows, get_names))
        if "offer" not in settings.model_fields_set and _has_identifiers(rows):
            domain = replace(domain, offer=tuple(settings.constraints[:_MAX_OFFER_COLUMNS]))
        for key in ("links", "lists", "offer"):
            if getattr(domain, key) != getattr(declared, key):
                log.info(
                    "%s: inferred for live dialogues only. To train with it, add to "
                    "[domains.%s]: %s = %s",
                    *(file.path.name, name, key, _format_toml(getattr(domain, key))),
                )
        domains[name] = domain
    return replace(schema, domains=tuple(domains.values()))


def _format_toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(", ", " = "))


def _has_identifiers(rows: Rows) -> bool:
    return all(_IDENTIFIER.fullmatch(row[NAME]) for row in rows)


def _infer_links(
    domain: Domain, domains: Mapping[str, Domain], rows: Rows, get_names: Callable[[str], set[str]]
) -> dict[str, str]:
    """Link each constraint whose values, two or more, are all names in exactly one other domain."""
    links: dict[str, str] = {}
    candidates = [name for name in domains if not _has_link_path(domains, name, domain.name)]
    for slot in domain.constraints:
        if slot == NAME or slot in (*domain.ranges, *domain.lists):
            continue
        values = set(map(normalize_text, {row[slot] for row in rows if slot in row}))
        # Numbers, such as a count of stars, equal row numbers by coincidence.
        if len(values) > 1 and not any(map(str.isdigit, values)):
            parents = [name for name in candidates if values <= get_names(name)]
            links |= {slot: parents[0]} if len(parents) == 1 else {}
    return links


def _get_unique_names(rows: Rows) -> set[str]:
    """Return the normalized names of `rows`, or none if two are equal."""
    names = {normalize_text(row[NAME]) for row in rows}
    return names if len(names) == len(rows) else set()


def _has_link_path(domains: Mapping[str, Domain], start: str, end: str) -> bool:
    parents = domains[start].links.values()
    return start == end or any(_has_link_path(domains, parent, end) for parent in parents)
