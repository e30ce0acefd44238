"""Runs a policy so that its bookings are only proposals, and keeps its state consistent."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from convlab_bpl.dialogues import Act
from convlab_bpl.language.booking import Booking
from convlab_bpl.language.context import Context


class _Snapshot(NamedTuple):
    """One domain's state at the time of a proposal."""

    constraints: dict[str, str]
    offer: dict[str, str]
    tracker_state: Any


class PolicySession(ABC):
    """A policy in one dialogue. Its state has a booking only after `set_booking`."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._snapshots: dict[str, _Snapshot] = {}

    @abstractmethod
    def validate_inform(self, act: Act) -> tuple[list[Act], list[Act]]:
        """Return the acts that replace the inform `act`, and those that say what cannot apply."""

    @abstractmethod
    def reply(
        self, acts: list[Act], revisions: Mapping[str, Booking | None]
    ) -> tuple[list[Act], list[Booking]]:
        """Return the policy's acts without those that book, and the bookings that it proposes.

        The domains in `revisions` get a proposal even if the policy makes none. Where the value
        is a booking, the proposal has its entity if that exists.
        """

    @abstractmethod
    def set_booking(self, domain: str, booking: Booking | None) -> list[Act]:
        """Reset `domain` to `booking`, or to none. Return the facts to state with a new booking."""

    @abstractmethod
    def reset_domain(self, domain: str) -> None:
        """Forget all constraints and offers of `domain`."""

    @abstractmethod
    def get_search_slots(self, domain: str) -> tuple[str, ...]:
        """Return the slots by which `domain` can be searched."""

    @abstractmethod
    def list_values(self, domain: str, slot: str) -> list[str]:
        """Return the values that the user can choose for `slot`."""

    def start_additional_booking(self, domain: str, draft: Booking | None) -> None:
        """Detach `domain` from its booking. Keep the slots of `draft`, if there is one."""
        if draft:
            self.restore_proposal(draft)

    def find_alternatives(self, booking: Booking) -> Iterator[Booking]:
        """Yield bookings of other entities that could replace the refused `booking`."""
        return iter(())

    def select_proposal(self, booking: Booking) -> None:
        """Make a result of `find_alternatives` the current proposal."""
        self.save_proposal(booking)

    def matches_booking(self, booking: Booking, act: Act) -> bool:
        """Return whether the inform `act` is true of `booking`, its entity or a linked entity."""
        return booking.slots.get(act[2], "").lower() == act[3].lower()

    def add_offer_slots(self, acts: list[Act]) -> list[Act]:
        """Return `acts` with the slots that describe each entity whose name they state."""
        return acts

    def get_required_slots(self, domain: str) -> tuple[str, ...]:
        """Return the slots of `domain` that do not accept "dontcare"."""
        return ()

    def find_booking_domain(self, domain: str) -> str | None:
        """Return `domain` if it has bookings, or else the one such domain that links to it."""
        return domain

    def get_linked_domains(self, domain: str) -> set[str]:
        """Return the domains that `domain` links to."""
        return set()

    def get_schedule_slots(self, domain: str) -> set[str]:
        """Return the searchable slots that give an entity's day or time."""
        return set()

    def is_entity_change(self, booking: Booking, slot: str, value: str) -> bool:
        """Return whether `slot` = `value` is a search for an entity other than `booking`'s."""
        return False

    def save_proposal(self, booking: Booking) -> None:
        """Snapshot the state of the domain for `restore_proposal`."""
        context, domain = self._context, booking.domain
        self._snapshots[_get_key(booking)] = _Snapshot(
            dict(context.constraints.get(domain, {})),
            dict(context.offers.get(domain, {})),
            self._save_tracker(domain),
        )

    def restore_proposal(self, booking: Booking) -> None:
        """Reset the domain to its state when `booking` was last proposed, or else to its slots."""
        snapshot = self._get_snapshot(booking)
        self._restore_tracker(booking, snapshot.tracker_state)
        self._context.constraints[booking.domain] = dict(snapshot.constraints)
        self._context.offers[booking.domain] = dict(snapshot.offer)

    def _get_snapshot(self, booking: Booking) -> _Snapshot:
        default = _Snapshot(booking.slots, {"name": booking.name} if booking.name else {}, None)
        return self._snapshots.get(_get_key(booking), default)

    def _save_tracker(self, domain: str) -> Any:
        return None

    @abstractmethod
    def _restore_tracker(self, booking: Booking, tracker_state: Any) -> None:
        """Write back the result of `_save_tracker`, which is None without a proposal."""


def _get_key(booking: Booking) -> str:
    return repr((booking.domain, booking.name, sorted(booking.slots.items())))
