"""Validates the tracker states of a request, before any value is parsed.

The agents ignore an act that they cannot encode, so that an NLU's mistake does not stop a
pipeline. Over HTTP such an act is the client's error, and gets status 400.
"""

import reprlib
from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np

from convlab_bpl.errors import InputError, make_unknown_name_error
from convlab_bpl.goals.text import normalize_slot_name
from convlab_bpl.tasks.act_names import INTENTS, SPECIAL_SLOTS
from convlab_bpl.tasks.base import Task
from convlab_bpl.tasks.multiwoz.task import MultiWOZ
from convlab_bpl.tasks.states import iter_belief_values, parse_act_list, read_requested_slots

MAX_VALUE_LENGTH = 500
MAX_UTTERANCE_LENGTH = 2_000
_INTENTS = sorted({"book", *map(str.lower, INTENTS.values())})
_SPECIAL_SLOTS = {"", *map(normalize_slot_name, SPECIAL_SLOTS.values())}


def validate_state(task: Task, state: Mapping[str, Any]) -> None:
    """Raise InputError for an unknown intent, domain or slot, or for a value that is too long."""
    user_action = state["user_action"] or []
    if isinstance(user_action, str):
        _validate_length("user_action", user_action, MAX_UTTERANCE_LENGTH)
    else:
        _validate_types(user_action)
        for intent, domain, slot, value in parse_act_list(user_action):
            _validate_fields(task, intent, domain, slot, value)
    for domain, slot, value in iter_belief_values(state["belief_state"]):
        _validate_fields(task, "inform", domain, slot, value)
    for domain, slot in read_requested_slots(state["request_state"]):
        _validate_fields(task, "request", domain, slot, "?")


def _validate_types(user_action: list[Any] | dict[str, list[list[Any]]]) -> None:
    """`parse_act_list` converts every field to a string, so types are checked before it."""
    for acts in user_action.values() if isinstance(user_action, dict) else [user_action]:
        for act in acts:
            *names, value = act if isinstance(act, list) and act else [None]
            if not (
                all(isinstance(name, str) for name in names) and type(value) in (str, int, float)
            ):
                raise InputError(
                    "an act in user_action must be [intent, domain, slot, value], with three "
                    f"strings and a string or number, got {reprlib.repr(act)}"
                )


def _validate_fields(task: Task, intent: str, domain: str, slot: str, value: str) -> None:
    for field, text in {"intent": intent, "domain": domain, "slot": slot}.items():
        _validate_length(field, text, MAX_VALUE_LENGTH)
    _validate_length(f"the value of {domain}.{slot}", value, MAX_VALUE_LENGTH)
    if intent.lower() not in _INTENTS:
        raise make_unknown_name_error("intent", intent, _INTENTS)
    extra_domains = ("", "general", "booking") if isinstance(task, MultiWOZ) else ("", "general")
    if domain.lower() not in (*task.ontology.domains, *extra_domains):
        raise make_unknown_name_error("domain", domain, task.ontology.domains)
    if normalize_slot_name(slot) not in _SPECIAL_SLOTS:
        _validate_slot(task, domain.lower(), slot)


def _validate_slot(task: Task, domain: str, name: str) -> None:
    slot, ontology = task.resolve_slot_name(domain, name), task.ontology
    # MultiWOZ's corpus, and so its NLUs, have slots outside the schema, such as the police's name.
    if domain in ontology.domains and not isinstance(task, MultiWOZ):
        has_role = np.any(list(ontology.roles.values()), axis=0)[ontology.domains.index(domain)]
        if slot not in (domain_slots := list(compress(ontology.slots, has_role))):
            raise make_unknown_name_error(f"{domain} slot", name, domain_slots)


def _validate_length(name: str, text: str, max_length: int) -> None:
    if len(text) > max_length:
        raise InputError(f"{name} must have at most {max_length:,} characters, got {len(text):,}")
