"""Reads the annotated turns of the published MultiWOZ corpus."""

from pathlib import Path
from typing import Any, NamedTuple

from convlab_bpl.data.documents import is_dialogue, read_documents, wrap_read_errors
from convlab_bpl.data.multiwoz_dialogues import read_belief_state
from convlab_bpl.dialogues import Act
from convlab_bpl.errors import InputError
from convlab_bpl.tasks.multiwoz.schema import DOMAINS, MULTIWOZ
from convlab_bpl.tasks.states import parse_act_list


class TurnPair(NamedTuple):
    """A user turn's acts, the belief state after it, and the acts of the next system turn."""

    user: list[Act]
    belief: dict[str, dict[str, str]]
    """The filled slots, by domain."""
    system: list[Act]
    booking_count: int
    """The number of domains with a booking after the system turn."""


class Dialogue(NamedTuple):
    """A dialogue of the corpus."""

    name: str
    turn_pairs: list[TurnPair]


def read_corpus(path: Path) -> list[Dialogue]:
    """Return the dialogues of a JSON or zip file in the format of MultiWOZ 2.1."""
    with wrap_read_errors(path):
        try:
            dialogues = [
                Dialogue(name, dialogue["log"])
                for document in read_documents(path, _read_turn_pairs)
                if isinstance(document, dict)
                for name, dialogue in document.items()
                if isinstance(dialogue, dict) and is_dialogue(dialogue)
            ]
        except (AttributeError, KeyError, TypeError) as error:
            raise InputError(f"a dialogue is not laid out as in MultiWOZ 2.1: {error!r}") from None
    if not any(pair.user for dialogue in dialogues for pair in dialogue.turn_pairs):
        raise InputError(
            f"{path} has no dialogue whose user turns have a dialog_act. Expected MultiWOZ 2.1's "
            "zip or data.json, or ConvLab-2's val.json.zip"
        )
    return dialogues


def _read_turn_pairs(turns: list[Any]) -> list[TurnPair]:
    return [
        TurnPair(
            _read_turn_acts(user),
            _read_belief_state(system["metadata"]),
            _read_turn_acts(system),
            _count_bookings(system["metadata"]),
        )
        for user, system in zip(turns[::2], turns[1::2], strict=False)
    ]


def _read_turn_acts(turn: dict[str, Any]) -> list[Act]:
    return list(parse_act_list(turn.get("dialog_act") or {}))


def _count_bookings(metadata: dict[str, Any]) -> int:
    return sum(
        bool(metadata.get(domain.name, {}).get("book", {}).get("booked"))
        for domain in MULTIWOZ.domains
        if domain.booking_slots
    )


def _read_belief_state(metadata: dict[str, Any]) -> dict[str, dict[str, str]]:
    return read_belief_state({name: state for name, state in metadata.items() if name in DOMAINS})
