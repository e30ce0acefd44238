"""Parses and validates a multi-domain task file."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from pydantic import Field

from convlab_bpl.core.settings import Settings, read_table
from convlab_bpl.data.tables.cells import is_time_column
from convlab_bpl.errors import InputError, make_unknown_name_error
from convlab_bpl.goals.text import (
    is_clock_time,
    is_missing,
    normalize_slot_name,
    normalize_text,
    normalize_time,
)
from convlab_bpl.simulation.multi_domain.schema import MAX_DOMAINS, MAX_SLOTS, Domain, Schema
from convlab_bpl.tasks.act_names import SPECIAL_SLOTS
from convlab_bpl.tasks.own.links import add_indirect_links, sort_domains
from convlab_bpl.tasks.own.settings import NAME, DomainSettings

# The total over all domains, because the agenda user's stack must fit a goal with all of them.
MAX_CONSTRAINTS = 64
_MIN_DEFAULT_MAX_TURNS, _TURNS_PER_DOMAIN = 40, 10
# These names have other meanings in acts and goal files.
_RESERVED_DOMAIN_NAMES = ("general", "goal", "message", "topic", "domain_ordering")
_RESERVED_SLOT_NAMES = {normalize_slot_name(name) for name in SPECIAL_SLOTS.values()}

Rows: TypeAlias = list[dict[str, str]]


class _TopLevelSettings(Settings):
    domains: dict[str, dict[str, Any]] = Field(min_length=1)
    max_turns: int | None = Field(None, ge=4, le=400)


class TaskFile:
    """A validated task file.

    In `domains`, a slot has the same spelling in every domain, and no list has the name column.
    A domain links directly to each of its ancestors. `joined_columns[domain]` maps each column that
    was added for this, and is not in the table, to the link column through which it is looked up.
    """

    def __init__(self, path: Path) -> None:
        self.path, values = path, read_table(path)
        self._slot_names = {NAME: NAME}
        self.domains: dict[str, DomainSettings] = {}
        try:
            settings = _TopLevelSettings.parse(values)
            for name, domain_values in settings.domains.items():
                domain = DomainSettings.parse(domain_values, f"domains.{name}.")
                self._add_domain(normalize_text(name), domain)
            self.link_order = sort_domains(self.domains)
            self.joined_columns = {
                name: add_indirect_links(self.domains, name) for name in self.link_order
            }
            self._check_limits()
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        self.max_turns = settings.max_turns or max(
            _MIN_DEFAULT_MAX_TURNS, _TURNS_PER_DOMAIN * len(self.domains)
        )

    def _add_domain(self, name: str, settings: DomainSettings) -> None:
        if not _is_word(name) or name in (*_RESERVED_DOMAIN_NAMES, *self.domains):
            raise InputError(
                "a domain name must be unique, consist of letters, digits and _, and be none of "
                f"({', '.join(_RESERVED_DOMAIN_NAMES)}), got {name!r}"
            )
        slot_lists = {
            key: list(
                dict.fromkeys(
                    self._register_slot(name, column)
                    for column in getattr(settings, key)
                    if normalize_slot_name(column) != normalize_slot_name(settings.name)
                )
            )
            for key in ("constraints", "requests", "ranges", "offer")
        }
        booking_slots = {
            self._register_slot(name, slot): _normalize_booking_values(values)
            for slot, values in settings.details.items()
        }
        links, lists = (self._register_keys(name, settings, key) for key in ("links", "lists"))
        slot_lists["constraints"] += [s for s in links if s not in slot_lists["constraints"]]
        links = {slot: normalize_text(parent) for slot, parent in links.items()}
        updates = slot_lists | {"details": booking_slots, "links": links, "lists": lists}
        # `model_fields_set` must still tell which keys the file has.
        domain = settings.model_copy(
            update={key: value for key, value in updates.items() if value != getattr(settings, key)}
        )
        _check_keys(name, domain)
        counts = Counter(
            map(normalize_slot_name, (domain.name, *domain.columns, *settings.details))
        )
        for slot in (slot for slot, count in counts.items() if count > 1):
            raise InputError(
                f"domains.{name} has {slot!r} twice: each key of details must differ from the "
                "columns and the other keys"
            )
        self.domains[name] = domain

    def _register_keys(self, domain: str, settings: DomainSettings, key: str) -> dict[str, str]:
        """Return the mapping `key` of `settings` with slot names in place of its column names."""
        columns = getattr(settings, key)
        if normalize_slot_name(settings.name) in map(normalize_slot_name, columns):
            raise InputError(
                f"domains.{domain}.{key} cannot have the name column {settings.name!r}"
            )
        return {self._register_slot(domain, column): value for column, value in columns.items()}

    def _register_slot(self, domain: str, name: str) -> str:
        """Return the first spelling of the slot `name` in the file."""
        if normalize_slot_name(name) in (*_RESERVED_SLOT_NAMES, NAME):
            raise InputError(f"domains.{domain}: the slot name {name!r} is reserved. Rename it")
        return self._slot_names.setdefault(normalize_slot_name(name), name)

    def _check_limits(self) -> None:
        constraint_count = sum(len(domain.constraints) for domain in self.domains.values())
        for count, description, limit in (
            (len(self.domains), "domains", MAX_DOMAINS),
            (len(self._slot_names), "distinct slots including the name", MAX_SLOTS),
            (constraint_count, "constraints over all domains", MAX_CONSTRAINTS),
        ):
            if count > limit:
                raise InputError(f"expected at most {limit} {description}, got {count}")

    def get_table_paths(self, data_directory: Path | None) -> dict[str, Path]:
        """Return each domain's table path. `data_directory`, if set, replaces its directory."""
        paths = {
            name: self.path.parent / domain.table.expanduser()
            for name, domain in self.domains.items()
        }
        if len({path.name for path in paths.values()}) < len(set(paths.values())):
            raise InputError(f"{self.path}: two tables have the same file name. Rename one")
        return {name: (data_directory or p.parent) / p.name for name, p in paths.items()}

    def build_schema(self, tables: Mapping[str, Rows]) -> Schema:
        """Return the simulator's schema. The values in `tables` determine which slots are times."""
        domains = tuple(
            Domain(
                name,
                (NAME, *domain.constraints),
                tuple(domain.details),
                (NAME, *domain.columns),
                ranges=tuple(domain.ranges),
                has_domain_booking_acts=True,
                links=domain.links,
                offer=tuple(domain.offer),
                lists=domain.lists,
                has_capacity=domain.capacity is not None,
            )
            for name, domain in self.domains.items()
        )
        slots = tuple(self._slot_names.values())
        booking_slots = {slot for domain in domains for slot in domain.booking_slots}
        range_slots = {slot for domain in domains for slot in domain.ranges}
        times = tuple(
            slot
            for slot in slots
            if slot not in range_slots and all(map(is_clock_time, self._iter_values(slot, tables)))
        )
        choices = {s: list(self._iter_values(s, tables)) for s in slots if s in booking_slots}
        return Schema(domains, slots, self.max_turns, name=NAME, times=times, choices=choices)

    def _iter_values(self, slot: str, tables: Mapping[str, Rows]) -> Iterable[str]:
        for name, domain in self.domains.items():
            yield from domain.details.get(slot, ())
            if slot == NAME or slot in domain.columns:
                yield from (row[slot] for row in tables[name] if slot in row)


def _check_keys(name: str, domain: DomainSettings) -> None:
    for slot in set(domain.ranges) - set(domain.constraints):
        raise InputError(f"domains.{name}.ranges has {slot!r}, which is not in its constraints")
    for slot in domain.lists.keys() - set(domain.columns):
        raise make_unknown_name_error(f"domains.{name}.lists column", slot, domain.columns)
    for key in ("links", "lists"):
        for slot in getattr(domain, key).keys() & set(domain.ranges):
            raise InputError(f"domains.{name} has {slot!r} in both ranges and {key}. Keep one")
    if domain.capacity is not None and not domain.details:
        raise InputError(
            f"domains.{name}.capacity requires details, without which nothing is booked"
        )


def _is_word(text: str) -> bool:
    """Match `\\w+`, but also accept the combining marks and joiners of scripts like Devanagari."""
    return bool(text) and all(
        unicodedata.category(character)[0] in "LMN" or character in "_\u200c\u200d"
        for character in text
    )


def _normalize_booking_values(values: Sequence[str]) -> list[str]:
    for value in values:
        if is_missing(value) or normalize_text(value) == "dontcare":
            raise InputError(f"a value in details cannot be missing or dontcare, got {value!r}")
    return list(map(normalize_time, values) if is_time_column(values) else values)
