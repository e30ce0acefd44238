"""The interface of a booking back end."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Literal, TypeAlias

from convlab_bpl.language.booking import Booking

RefusalCode: TypeAlias = Literal["full", "not_found", "other"]


class BookingRefusedError(Exception):
    """A back end refuses a request and has changed nothing. `reason` is a sentence for the user."""

    def __init__(self, reason: str, code: RefusalCode = "other") -> None:
        super().__init__(reason)
        self.reason, self.code = reason, code


class BookingBackend(ABC):
    """Stores the bookings of all sessions, which call it from many threads.

    A method refuses by raising `BookingRefusedError`. After any other exception the outcome is
    unknown, and the assistant repeats the request with the same `idempotency_key`. A request whose
    key was already executed must succeed without another effect.
    """

    @abstractmethod
    def create_booking(self, booking: Booking, idempotency_key: str) -> Booking:
        """Store `booking`, and return it with a new reference."""

    @abstractmethod
    def change_booking(self, booking: Booking, idempotency_key: str) -> Booking:
        """Atomically replace the booking that has `booking.reference`, and return the result."""

    @abstractmethod
    def cancel_booking(self, reference: str, idempotency_key: str) -> None:
        """Cancel the booking that has `reference`."""

    @abstractmethod
    def get_booking(self, reference: str) -> Booking | None:
        """Return the standing booking that has `reference` in any letter case, or None."""

    def check_booking(self, booking: Booking) -> None:  # noqa: B027  (the default accepts)
        """Refuse a booking, or a change if it has a reference, before the user confirms it.

        It reserves nothing, so the transaction itself may still be refused.
        """

    def filter_available(
        self, domain: str, names: Iterable[str], slots: Mapping[str, str], limit: int = 1
    ) -> list[str]:
        """Return the first `limit` of the entities `names` that are not full.

        `slots` has the booking slots that are known so far. The default treats none as full.
        """
        return list(islice(names, limit))
