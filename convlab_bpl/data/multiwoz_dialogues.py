"""Finds MultiWOZ's optional dialogue files, and reads their user turns."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from convlab_bpl.data.datasets import DATASETS
from convlab_bpl.data.documents import read_documents, wrap_read_errors
from convlab_bpl.data.multiwoz import get_data_directory
from convlab_bpl.dialogues import Act
from convlab_bpl.errors import InputError


class Span(NamedTuple):
    """The location of an act's value: `text.split()[start:stop]`."""

    act: Act
    start: int
    stop: int


class UserTurn(NamedTuple):
    """A user turn. Its acts have the corpus's names: `["Inform", "Hotel", "Price", "cheap"]`."""

    dialogue: str
    position: int
    """The number of earlier user turns in the dialogue."""
    text: str
    """The sentence, with a space around each token."""
    acts: list[Act]
    spans: list[Span]
    system_text: str
    """The preceding system turn, which is empty in the first turn."""
    system_acts: list[Act]
    belief: dict[str, dict[str, str]]
    """The annotated slot values after this turn, by domain, with the tracker's names."""


def find_dialogue_file(files: Mapping[str, Path], split: Literal["val", "test"]) -> Path | None:
    """Return the file of `split` next to a MultiWOZ task's `files`, or in the cache, or None."""
    name, dataset = f"{split}.json.zip", DATASETS["multiwoz-dialogues"]
    if (path := get_data_directory(files) / name).is_file():
        return path
    return dataset.cache_directory / name if dataset.is_cached() else None


def read_user_turns(path: Path) -> list[UserTurn]:
    """Return the user turns of a dialogue file, in the order of the corpus."""
    with wrap_read_errors(path):
        try:
            return [
                turn._replace(dialogue=name)
                for document in read_documents(path, lambda log: list(_iterate_user_turns(log)))
                for name, dialogue in document.items()
                for turn in dialogue["log"]
            ]
        except (AttributeError, LookupError, TypeError) as error:
            raise InputError(f"expected ConvLab-2's MultiWOZ dialogues, got {error!r}") from None


def _iterate_user_turns(log: list[Any]) -> Iterator[UserTurn]:
    previous = {"text": "", "dialog_act": {}}
    for position, (user, system) in enumerate(zip(log[::2], log[1::2], strict=False)):
        yield UserTurn(
            dialogue="",
            position=position,
            text=user["text"],
            acts=_read_acts(user),
            spans=[
                Span(_make_act(key, slot, value), first, last + 1)
                for key, slot, value, first, last in user["span_info"]
            ],
            system_text=str(previous["text"]),
            system_acts=_read_acts(previous),
            belief=read_belief_state(system["metadata"]),
        )
        previous = system


def read_belief_state(metadata: dict[str, Any]) -> dict[str, dict[str, str]]:
    """Return the filled slots of a system turn's `metadata`, by domain."""
    return {
        domain: {
            slot: value
            for block in ("semi", "book")
            for slot, value in blocks.get(block, {}).items()
            # A few corpus states have a train's `ticket`, which no user informs.
            if slot not in ("booked", "ticket") and value not in (None, "", "not mentioned", "none")
        }
        for domain, blocks in metadata.items()
    }


def _read_acts(turn: dict[str, Any]) -> list[Act]:
    return [_make_act(key, *pair) for key, pairs in turn["dialog_act"].items() for pair in pairs]


def _make_act(key: str, slot: str, value: str) -> Act:
    domain, _, intent = key.partition("-")
    return [intent, domain, slot, value]
