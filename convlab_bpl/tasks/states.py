"""Validates and reads the fields of a ConvLab dialogue state, for any task."""

import reprlib
from collections.abc import Iterator, Mapping
from typing import Any

from convlab_bpl.dialogues import Act
from convlab_bpl.errors import InputError

NO_VALUES = (None, "", "not mentioned", "none")


def _check_mapping(value: Any, name: str) -> Mapping[str, Any]:
    if not isinstance(value or {}, dict | Mapping):
        raise InputError(f"the state's {name} should be a dict, got {reprlib.repr(value)}")
    return value or {}


def parse_act_list(action: Any) -> Iterator[Act]:
    """Yield the acts of a list, or of the corpus's format: `{"Hotel-Inform": [[slot, value]]}`."""
    if isinstance(action, Mapping):
        for key, pairs in action.items():
            domain, _, intent = str(key).partition("-")
            yield from parse_act_list(
                [[intent, domain, *pair] for pair in pairs or [("none", "none")]]
            )
        return
    for act in action if isinstance(action, list | tuple) else [action]:
        if not (isinstance(act, list | tuple) and len(act) == 4):
            raise InputError(
                f"expected an act [intent, domain, slot, value], got {reprlib.repr(act)}"
            )
        yield [str(field) for field in act]


def read_requested_slots(request_state: Any) -> list[tuple[str, str]]:
    """Return the (domain, slot) of each request, with the tracker's names."""
    return [
        (domain, slot)
        for domain, slots in _check_mapping(request_state, "request_state").items()
        for slot in _check_mapping(slots, f"request_state.{domain}")
    ]


def iter_belief_values(belief_state: Any) -> Iterator[tuple[str, str, str]]:
    """Yield the (domain, slot, value) of each filled slot, with the tracker's names."""
    for domain, fields in _check_mapping(belief_state, "belief_state").items():
        for key, field in _check_mapping(fields, f"belief_state.{domain}").items():
            # ConvLab-2 groups the slots in blocks, and ConvLab-3 does not.
            is_block = key in ("semi", "book")
            block = _check_mapping(field, f"{domain}.{key}") if is_block else {key: field}
            for slot, value in block.items():
                if value in NO_VALUES or slot == "booked":
                    continue
                if not isinstance(value, str | int):
                    raise InputError(f"{domain}.{slot} should be text, got {reprlib.repr(value)}")
                yield str(domain), str(slot), str(value)
