"""Runs a policy in a live MultiWOZ dialogue, with the acts of ConvLab-3's unified format."""

from collections.abc import Iterator, Mapping
from typing import Any

from convlab_bpl.dialogues import Act
from convlab_bpl.simulation.multi_domain.acts import read_coded_acts
from convlab_bpl.tasks.multiwoz.agent import MultiWOZAgent
from convlab_bpl.tasks.multiwoz.schema import DOMAINS

_SLOTS = {
    "none": "",
    "addr": "address",
    "post": "postcode",
    "fee": "entrance fee",
    "price": "price range",
    "ticket": "price",
    "depart": "departure",
    "dest": "destination",
    "leave": "leave at",
    "arrive": "arrive by",
    "id": "train id",
    "car": "type",
    "people": "book people",
    "stay": "book stay",
    "day": "book day",
    "time": "book time",
}
_TRAIN_SLOTS = _SLOTS | {"day": "day", "time": "duration"}


class UnifiedAgent(MultiWOZAgent):
    """Maps a tracker state or user acts to system acts in ConvLab-3's format."""

    def reply(self, acts: list[Act]) -> list[Act]:
        system_acts = super().reply(acts)
        coded_acts = read_coded_acts(self._simulator.system_state[0]["system_turn"])
        unified_acts: list[Act] = []
        for index, act in enumerate(system_acts):
            # ConvLab-3 has no Booking domain. A Booking act without a task domain is dropped.
            if act[1] != "Booking":
                unified_acts += convert_act(act, act[1].lower())
            elif (domain := coded_acts[index][1]) < len(DOMAINS):
                unified_acts += convert_act(act, DOMAINS[domain])
        return unified_acts


def convert_act(act: Act, domain: str) -> Iterator[Act]:
    """Yield an act of ConvLab-2 in the unified format, with the domain `domain`."""
    intent, slot, value = act[0].lower(), act[2].lower(), act[3]
    slot = (_TRAIN_SLOTS if domain == "train" else _SLOTS).get(slot, slot)
    value = "" if intent == "request" or value == "none" else value
    if intent in ("book", "offerbooked"):
        # ConvLab-3's master reads the reference from either act, and 3.0.1 only from the inform.
        if slot in ("ref", ""):
            yield ["book", domain, "", value]
        if slot:
            yield ["inform", domain, slot, value]
    elif (intent, act[1], slot) == ("inform", "Booking", ""):
        yield ["offerbook", domain, "", ""]
    else:
        yield [intent, domain, slot, value]


def is_unified(belief_state: Mapping[str, Mapping[str, Any]]) -> bool:
    """Return whether `belief_state` has ConvLab-3's format, without `semi` and `book` blocks."""
    keys = {key for fields in belief_state.values() for key in fields}
    return bool(keys) and not keys & {"semi", "book"}
