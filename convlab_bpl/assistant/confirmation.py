"""The confirmation rule: a booking changes only by a yes directly after its read-back.

`BookingLedger` is the only caller of the back end's transactions. It depends on no NLU, policy or
task.
"""

import hashlib
import json
import logging
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from types import MappingProxyType
from typing import Literal, NamedTuple

from convlab_bpl.assistant.backends import BookingBackend, BookingRefusedError
from convlab_bpl.dialogues import Act
from convlab_bpl.language.booking import Booking

_logger = logging.getLogger(__name__)


class Transaction(NamedTuple):
    """A modification of the bookings. Except for `book`, `booking.reference` is its target."""

    action: Literal["book", "change", "cancel"]
    booking: Booking


class BackendError(Exception):
    """The back end raised an exception other than a refusal, so the outcome is unknown."""


@contextmanager
def wrap_backend_errors() -> Iterator[None]:
    """Log any exception but `BookingRefusedError`, and raise `BackendError` from it."""
    try:
        yield
    except BookingRefusedError:
        raise
    except Exception as error:
        _logger.exception("the booking back end raised an exception")
        raise BackendError from error


class BookingLedger:
    """Holds one session's bookings, and the transaction that awaits a yes.

    Attributes:
        selected: A live view of each domain's booking to which a change applies.
    """

    def __init__(self, backend: BookingBackend, session_id: str, domains: Collection[str]) -> None:
        self._backend, self._session_id, self._domains = backend, session_id, domains
        self._bookings: dict[str, Booking] = {}
        self._selected_references: dict[str, str] = {}
        self._selected: dict[str, Booking] = {}
        self.selected: Mapping[str, Booking] = MappingProxyType(self._selected)
        self.pending: Transaction | None = None
        # The transactions whose outcome is unknown, by idempotency key.
        self._unresolved: dict[str, Transaction] = {}
        self._resolved_count = 0

    def get_bookings(self, domain: str | None = None) -> list[Booking]:
        """Return the standing bookings of `domain`, or of all domains, oldest first."""
        return [booking for booking in self._bookings.values() if domain in (None, booking.domain)]

    def get_unresolved(self, domain: str) -> Transaction | None:
        """Return a transaction of `domain` whose outcome is unknown."""
        transactions = self._unresolved.values()
        return next((item for item in transactions if item.booking.domain == domain), None)

    def select_booking(self, domain: str, reference: str | None) -> None:
        """Set the target of changes: `reference`, the latest booking for None, or none for ""."""
        self._selected_references.pop(domain, None)
        if reference is not None:
            self._selected_references[domain] = reference
        self._update_selected()

    def fetch_booking(self, reference: str) -> Booking | None:
        """Return the back end's booking with `reference`, and update the ledger's copy.

        Raises `BookingRefusedError` or `BackendError`.
        """
        with wrap_backend_errors():
            booking = self._backend.get_booking(reference)
        # A back end may also hold the bookings of other tasks.
        booking = booking if booking and booking.domain in self._domains else None
        self._store_booking(booking.reference if booking else reference, booking)
        return booking

    def make_transaction(self, booking: Booking) -> Transaction | None:
        """Return the transaction that results in `booking`, or None if it is the selected one."""
        if not (selected := self._selected.get(booking.domain)):
            return Transaction("book", booking._replace(reference=""))
        change = Transaction("change", booking._replace(reference=selected.reference))
        return None if booking.is_equivalent(selected) else change

    def check_transaction(self, transaction: Transaction) -> None:
        """Raise `BookingRefusedError` or `BackendError` unless `transaction` may be read back."""
        # An unresolved transaction may itself have taken the last capacity.
        if transaction not in self._unresolved.values():
            with self._call_backend(transaction):
                self._backend.check_booking(transaction.booking)

    def read_back(self, transaction: Transaction) -> list[Act]:
        """Make `transaction` pending. Return the acts that state it and what it replaces."""
        self.pending, (action, booking) = transaction, transaction
        if action != "change":
            return booking.to_acts(f"confirm_{action}")
        replaced = self._bookings[booking.reference].to_acts("replace")
        return replaced + booking._replace(reference="").to_acts("confirm_change")

    def resolve_pending(self, is_approved: bool) -> Transaction | None:
        """Clear `pending`, and execute it if `is_approved`. Call it for every message.

        Returns the executed transaction, with the back end's booking. Raises `BookingRefusedError`,
        or `BackendError`, after which the same transaction has the same idempotency key.
        """
        transaction, self.pending = self.pending, None
        if not (transaction and is_approved):
            return None
        (action, booking), key = transaction, self._make_idempotency_key(transaction)
        self._unresolved[key] = transaction
        try:
            with self._call_backend(transaction):
                if action == "cancel":
                    self._backend.cancel_booking(booking.reference, key)
                elif action == "change":
                    booking = self._backend.change_booking(booking, key)
                else:
                    booking = self._backend.create_booking(booking, key)
                if not booking.reference:
                    raise ValueError(f"expected a booking with a reference, got {booking}")
        except BookingRefusedError:
            self._mark_resolved(key)
            raise
        self._mark_resolved(key)
        if transaction.booking.reference != booking.reference:
            self._store_booking(transaction.booking.reference, None)
        self._store_booking(booking.reference, None if action == "cancel" else booking)
        self.select_booking(booking.domain, booking.reference)
        return Transaction(action, booking)

    def load_state(self, bookings: Iterable[Booking], pending: Transaction | None) -> None:
        """Replace the state with that of a stored turn, without calling the back end."""
        self._bookings = {booking.reference: booking for booking in bookings}
        self._update_selected()
        if pending:
            action, booking = pending
            # A change that was stored without a reference applies to the latest booking.
            self.select_booking(
                booking.domain, "" if action == "book" else booking.reference or None
            )
            pending = self.make_transaction(booking) if action == "change" else pending
        self.pending = pending

    @contextmanager
    def _call_backend(self, transaction: Transaction) -> Iterator[None]:
        try:
            with wrap_backend_errors():
                yield
        except BookingRefusedError as refusal:
            if refusal.code == "not_found":
                self._store_booking(transaction.booking.reference, None)
            raise

    def _make_idempotency_key(self, transaction: Transaction) -> str:
        """Return a key that a retry reproduces, also in a session that was restored."""
        for key, unresolved in self._unresolved.items():
            if unresolved == transaction:
                return key
        request = json.dumps([self._session_id, self._resolved_count, transaction], sort_keys=True)
        return hashlib.sha256(request.encode()).hexdigest()

    def _mark_resolved(self, key: str) -> None:
        self._unresolved.pop(key, None)
        self._resolved_count += 1

    def _store_booking(self, reference: str, booking: Booking | None) -> None:
        """Record the back end's state of `reference`, which resolves all transactions on it."""
        if booking:
            self._bookings[reference] = booking
        else:
            self._bookings.pop(reference, None)
        for key, transaction in list(self._unresolved.items()):
            if reference and transaction.booking.reference == reference:
                self._mark_resolved(key)
        self._update_selected()

    def _update_selected(self) -> None:
        self._selected.clear()
        self._selected.update((booking.domain, booking) for booking in self._bookings.values())
        for domain, reference in self._selected_references.items():
            if not reference:
                self._selected.pop(domain, None)
            elif reference in self._bookings:
                self._selected[domain] = self._bookings[reference]
