"""A user goal as an immutable value."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple


class SlotRole(StrEnum):
    """The role of a slot in a goal. Each value is the key of a block in ConvLab's goal format."""

    CONSTRAINT = "info"
    REQUEST = "reqt"
    BOOKING = "book"
    # Constraints that match no entity. The user informs them first, and drops them on NoOffer.
    FAIL_INFO = "fail_info"


class Slot(NamedTuple):
    """One constraint, request or booking slot of a goal. A request has the value `?`."""

    domain: str
    role: SlotRole
    name: str
    value: str = "?"


@dataclass(frozen=True)
class Goal:
    """The slots of one user's goal, in one or more domains."""

    domains: tuple[str, ...]
    """In the order in which the user addresses them."""
    slots: tuple[Slot, ...]
    name: str = field(default="", compare=False)

    @property
    def difficulty(self) -> int:
        """The number of constraints, booking slots and requests (BPL, definition 4)."""
        return sum(slot.role != SlotRole.FAIL_INFO for slot in self.slots)

    def to_dict(self) -> dict[str, Any]:
        """Return a new dict in the format of ConvLab's goal generator."""
        blocks: dict[str, Any] = {domain: {"info": {}} for domain in self.domains}
        for domain, role, name, value in self.slots:
            if role == SlotRole.REQUEST:
                blocks[domain].setdefault(role.value, []).append(name)
            else:
                blocks[domain].setdefault(role.value, {})[name] = value
        return blocks | {"domain_ordering": list(self.domains)}
