"""Adapts the system's NLG to the `NLG` interface of both ConvLab versions."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

from convlab_bpl.dialogues import Act
from convlab_bpl.errors import InputError
from convlab_bpl.language.nlg.system import SystemNLG
from convlab_bpl.tasks.multiwoz.task import MultiWOZ

# The noun for ConvLab-2's domain `Booking`, if the turn does not name the real one.
_UNNAMED_DOMAIN = "reservation"
_BOOKING_SLOTS = {"name", "ref", "day", "people", "stay", "time"}
_BOOKING_SLOTS |= {"departure", "destination", "leaveAt", "arriveBy"}


@cache
def load_task(data: Path) -> MultiWOZ:
    """Return the shared task of the databases in `data`."""
    return MultiWOZ(data)


@cache
def load_system_nlg(data: Path) -> SystemNLG:
    """Return the shared NLG of the databases in `data`."""
    return SystemNLG(load_task(data))


def canonicalize_acts(
    task: MultiWOZ, acts: Iterable[Sequence[Any]], booking_domain: str
) -> list[Act]:
    """Convert a turn of either ConvLab version to lower-case acts with the task's names.

    A `Booking` act belongs to the venue domain that the turn names, or else to `booking_domain`.
    """
    rows = [[str(field).lower() for field in act[:3]] + [str(act[3])] for act in acts]
    venue_domains = (row[1] for row in rows if row[1] in ("hotel", "restaurant"))
    venue_domain = next(venue_domains, booking_domain)
    renamed_acts = [_rename_act(task, row, venue_domain) for row in rows]
    # The car's type completes a taxi's booking. Informs describe a booking of the same turn.
    booked_domains = {d for intent, d, s, _ in renamed_acts if intent == "book" or s == "car type"}
    results = []
    for intent, domain, slot, value in renamed_acts:
        if intent == "inform" and domain in booked_domains and slot in _BOOKING_SLOTS:
            intent = "book"
        elif intent == "offerbook" and slot != "none":
            is_proposal = slot in _BOOKING_SLOTS - {"ref"} and value not in ("dontcare", "none")
            intent = "confirm_book" if is_proposal else "inform"
        results.append([intent, domain, slot, value])
    return results


def _rename_act(task: MultiWOZ, act: Act, booking_domain: str) -> Act:
    intent, domain, slot, value = act
    if domain == "booking":
        intent, domain = "offerbook" if intent == "inform" else intent, booking_domain
    elif intent == "offerbooked":
        intent = "book"
    with suppress(InputError):
        slot = task.resolve_slot_name(domain, slot)
    if slot in ("", "none"):
        return [intent, domain, "none", "none"]
    return [intent, domain, slot, value or "none"]


class SystemGenerator:
    """A mixin that precedes ConvLab's `NLG` in the list of base classes.

    Args:
        data: The directory of MultiWOZ's databases. Default: ConvLab's.
    """

    checkout: ClassVar[Path]

    def __init__(self, data: str | Path | None = None) -> None:
        self.info_dict: dict[str, Any] = {}
        self._data = Path(data or self.checkout).expanduser().resolve()
        load_system_nlg(self._data)

    def generate(self, action: Iterable[Sequence[Any]]) -> str:
        """Return the text of a system turn."""
        acts = canonicalize_acts(load_task(self._data), action, _UNNAMED_DOMAIN)
        return load_system_nlg(self._data).generate_utterance(
            acts or [["reqmore", "general", "none", "none"]]
        )
