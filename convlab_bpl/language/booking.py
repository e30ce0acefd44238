"""The description of one booking, which the NLU, the NLG and the assistant share."""

from typing import NamedTuple

from convlab_bpl.dialogues import Act


class Booking(NamedTuple):
    """An entity and its slots. `name` is the entity's name, or empty for a train or a taxi."""

    domain: str
    name: str
    slots: dict[str, str]
    reference: str = ""
    """Empty until the booking is made."""

    def to_acts(self, intent: str) -> list[Act]:
        """Return acts of `intent` that state the name, every slot and the reference."""
        values = {"name": self.name} if self.name else {}
        values |= self.slots | ({"ref": self.reference} if self.reference else {})
        return [[intent, self.domain, *pair] for pair in (values or {"none": "none"}).items()]

    def is_equivalent(self, other: "Booking | None") -> bool:
        """Return whether `other` has the same domain, entity and slots."""
        return other is not None and self[:3] == other[:3]
