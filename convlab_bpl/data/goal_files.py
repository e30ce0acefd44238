"""Reads goals from ConvLab's goal lists and corpora, and from single-domain goal lists."""

import json
import re
import reprlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from convlab_bpl.data.documents import (
    MAX_BYTES,
    as_text,
    build_unique_dict,
    is_dialogue,
    read_documents,
    wrap_read_errors,
)
from convlab_bpl.data.safe_pickle import read_pickle
from convlab_bpl.errors import InputError, make_unknown_name_error
from convlab_bpl.goals.goal import Goal, Slot, SlotRole
from convlab_bpl.goals.text import is_missing, normalize_text

MAX_GOALS = 500_000

_METADATA_KEYS = {"message", "topic", "domain_ordering"}
# `fail_book` is not in any database, so a system could not know that such a booking must fail.
_UNUSED_BLOCKS = {"fail_book", "book_again", "booked", "diaact"}
_FLAGS = {"invalid", "pre_invalid"}
# A corpus goal has no domain order. Its instructions mention each domain, some by these phrases.
_INSTRUCTION_PHRASES = {
    "restaurant": "place to dine",
    "hotel": "place to stay",
    "attraction": "places to go",
    "police": "help",
}
_BLOCKS = {
    **{role.value: role for role in SlotRole},
    # The block names of the single-domain platform.
    "inform_slots": SlotRole.CONSTRAINT,
    "request_slots": SlotRole.REQUEST,
}


def read_goals(path: Path, only_domain: str | None = None) -> list[Goal]:
    """Read the goals of a JSON, JSON Lines, zip or pickle file, each named by its key or position.

    `only_domain` is the domain of a single-domain task, whose goals may omit the domain level.
    """
    documents = [read_pickle(path)] if path.suffix == ".p" else read_documents(path)
    with wrap_read_errors(path):
        goals: list[Goal] = []
        for name, entry in _iter_entries(documents, only_domain):
            if isinstance(entry, dict) and "dialogue_id" in entry and "dataset" in entry:
                name = str(entry["dialogue_id"])
                if not (entry := _convert_unified_goal(entry.get("goal") or {})):
                    continue
            if only_domain and isinstance(entry, dict) and _has_block_key(entry):
                entry = {only_domain: entry}
            goals.append(parse_goal(entry, name or str(len(goals) + 1)))
            if len(goals) > MAX_GOALS:
                raise InputError(f"the file has more than {MAX_GOALS:,} goals")
    if not goals:
        raise InputError(f"{path} contains no goals")
    return goals


def parse_goal(entry: Any, name: str = "") -> Goal:
    """Parse a goal in ConvLab's format, or a corpus dialogue's goal. Empty blocks are ignored."""
    try:
        fields = _normalize_keys(entry, "the entry")
        fields = _normalize_keys(fields["goal"], "the field 'goal'") if "goal" in fields else fields
        slots = [
            slot
            for domain, blocks in fields.items()
            if domain not in _METADATA_KEYS and blocks
            for slot in _parse_domain_slots(domain, _normalize_keys(blocks, domain))
        ]
        domains = list(dict.fromkeys(slot.domain for slot in slots))
        return Goal(_order_domains(domains, fields), tuple(slots), name)
    except InputError as error:
        raise InputError(f"goal {name}: {error}") from None


def _iter_entries(documents: Iterable[Any], only_domain: str | None) -> Iterator[tuple[str, Any]]:
    """Yield the name (empty in a list) and the unparsed entry of each goal."""
    for document in documents:
        if isinstance(document, dict) and document.keys() == {"goals"}:
            document = document["goals"]
        if isinstance(document, list):
            yield from (("", entry) for entry in document)
        elif isinstance(document, dict) and not _is_goal(document, only_domain):
            yield from document.items()
        else:
            yield "", document


def _convert_unified_goal(goal: Any) -> dict[str, Any]:
    """Convert a goal from ConvLab-3's unified format. In `a|b`, `a` is `fail_info`."""
    goal, domains = _check_object(goal, "a goal"), dict[str, Any]()
    for domain, slots in _check_object(goal.get("inform") or {}, "inform").items():
        values = {
            slot: as_text(value, f"{domain}.{slot}").split("|")
            for slot, value in _check_object(slots, domain).items()
        }
        booking = {
            slot.removeprefix("book "): values.pop(slot)[-1]
            for slot in list(values)
            if slot.startswith("book ")
        }
        # `dontcare` is no constraint: the user informs it when the system requests the slot.
        first, last = (
            {slot: v[index] for slot, v in values.items() if v[index] not in ("dontcare", "")}
            for index in (0, -1)
        )
        fail_info = first if first != last else {}
        domains[domain] = {"info": last, "fail_info": fail_info, "book": booking}
    for domain, slots in _check_object(goal.get("request") or {}, "request").items():
        domains.setdefault(domain, {})["reqt"] = list(_check_object(slots, domain))
    return domains


def _has_blocks(value: Any) -> bool:
    return isinstance(value, dict) and any(
        normalize_text(str(key)) in _BLOCKS and isinstance(block, dict | list)
        for key, block in value.items()
    )


def _is_named_goal(name: str, value: Any, only_domain: str | None) -> bool:
    if only_domain and name != only_domain and _has_blocks(value):
        return True
    return isinstance(value, dict) and (
        isinstance(value.get("goal"), dict) or any(map(_has_blocks, value.values()))
    )


def _is_goal(document: dict[str, Any], only_domain: str | None) -> bool:
    """Distinguish one goal from a mapping of names to goals, by the depth of its blocks."""
    names = {
        k
        for k, value in document.items()
        if _is_named_goal(normalize_text(str(k)), value, only_domain)
    }
    if names - {"goal"}:
        return is_dialogue(document)
    if _has_block_key(document) or {normalize_text(str(key)) for key in document} & {
        "goal",
        *_METADATA_KEYS,
    }:
        return True
    children = (value for value in document.values() if isinstance(value, dict))
    return any({normalize_text(str(key)) for key in value} & set(SlotRole) for value in children)


def _has_block_key(fields: dict[str, Any]) -> bool:
    return any(normalize_text(str(key)) in _BLOCKS for key in fields)


def _check_object(value: Any, description: str) -> dict[str, Any]:
    if not (isinstance(value, dict) and all(isinstance(key, str) for key in value)):
        raise InputError(f"{description} should be a JSON object, got {reprlib.repr(value)}")
    return value


def _normalize_keys(value: Any, description: str) -> dict[str, Any]:
    return build_unique_dict(
        [(normalize_text(key), field) for key, field in _check_object(value, description).items()]
    )


def _parse_domain_slots(domain: str, blocks: dict[str, Any]) -> Iterator[Slot]:
    for key, block in blocks.items():
        if not block or key in _UNUSED_BLOCKS:
            continue
        if key not in _BLOCKS:
            raise make_unknown_name_error(f"block of {domain}", key, map(str, SlotRole))
        if _BLOCKS[key] == SlotRole.REQUEST:
            yield from (
                Slot(domain, SlotRole.REQUEST, n) for n in _parse_requests(block, f"{domain}.{key}")
            )
            continue
        for name, value in _check_object(block, f"{domain}.{key}").items():
            if normalize_text(name) not in _FLAGS:
                text = as_text(value, f"{domain}.{key}.{name}")
                if is_missing(text):
                    raise InputError(f"{domain}.{key}.{name} has no value: {text!r}. Omit the slot")
                yield Slot(domain, _BLOCKS[key], name, text)


def _parse_requests(block: Any, field: str) -> list[str]:
    """Parse a list of slots, one slot name, or an object whose values are placeholders or flags."""
    if isinstance(block, str) and len(names := re.split(r"\s*[,;]\s*", block)) > 1:
        raise InputError(f"{field} should be a list, such as {json.dumps(names)}, got {block!r}")
    if isinstance(block, dict):
        marks = {name: normalize_text(str(mark)) for name, mark in block.items()}
        # ConvLab's trackers mark every request with 0, so 0 means false only if there is a 1.
        false_marks = {"false", "0"} if "1" in marks.values() else {"false"}
        block = [name for name, mark in marks.items() if mark not in false_marks]
    return [as_text(name, field) for name in (block if isinstance(block, list) else [block])]


def _order_domains(domains: list[str], fields: dict[str, Any]) -> tuple[str, ...]:
    if ordering := fields.get("domain_ordering"):
        ordering = ordering if isinstance(ordering, list | tuple) else [ordering]
        ordered_domains = tuple(normalize_text(str(domain)) for domain in ordering)
        if sorted(ordered_domains) != sorted(domains):
            raise InputError(
                f"domain_ordering must be a permutation of {domains}, got {list(ordered_domains)}"
            )
        return ordered_domains
    instructions = str(fields.get("message", "")).lower()

    def find_first_mention(domain: str) -> int:
        phrases = (domain, _INSTRUCTION_PHRASES.get(domain, domain))
        return min((instructions.find(p) for p in phrases if p in instructions), default=MAX_BYTES)

    return tuple(sorted(domains, key=find_first_mention))
