"""The default booking back end, which stores bookings in SQLite."""

import json
import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path

from convlab_bpl.assistant.backends.base import BookingBackend, BookingRefusedError
from convlab_bpl.assistant.backends.booking_file import BookingFile
from convlab_bpl.assistant.backends.capacity import read_capacities
from convlab_bpl.errors import InputError
from convlab_bpl.goals.text import normalize_text
from convlab_bpl.language.booking import Booking
from convlab_bpl.tasks.base import Task

# No vowels, 0 or 1, so a reference is no word and has no ambiguous character. 48 random bits.
_REFERENCE_ALPHABET, _REFERENCE_LENGTH = "23456789BCDFGHJKMNPQRSTVWXYZ", 10
_SELECT_STANDING = "SELECT domain, name, slots, reference FROM bookings WHERE status = 'confirmed'"


class SQLiteBookingBackend(BookingBackend):
    """Stores bookings and enforces the task's `capacity`, across threads and processes.

    Args:
        task: The task whose entities are booked.
        path: The SQLite file, which is created if it does not exist. Default: in memory.
    """

    def __init__(self, task: Task, path: str | Path | None = None) -> None:
        self._capacities, self._file = read_capacities(task), BookingFile(task, path)
        self.path = self._file.path
        choices = {
            domain: capacity.period_rule.choices for domain, capacity in self._capacities.items()
        }
        with self._file.open_transaction() as db:
            # An edit of the task file may have added a capacity, or changed the periods.
            query = "UPDATE metadata SET period_choices = ?1 WHERE period_choices != ?1"
            if db.execute(query, [json.dumps(choices)]).rowcount:
                db.execute("DELETE FROM occupancy")
                for booking in _select_bookings(db):
                    self._insert_occupancy(db, booking)

    def check_booking(self, booking: Booking) -> None:
        with self._file.open_transaction() as db:
            if booking.reference:
                _require_booking(db, booking.reference)
            self._check_capacity(db, booking)

    def create_booking(self, booking: Booking, idempotency_key: str) -> Booking:
        request = json.dumps(["create", *booking[:3]], sort_keys=True)
        with self._file.open_transaction() as db:
            if not (reference := _find_request(db, idempotency_key, request)):
                reference = _generate_reference(db)
                self._check_capacity(db, booking._replace(reference=reference))
                self._write_booking(db, booking._replace(reference=reference))
                _insert_request(db, idempotency_key, request, reference)
            return _require_booking(db, reference)

    def change_booking(self, booking: Booking, idempotency_key: str) -> Booking:
        booking = booking._replace(reference=_normalize_reference(booking.reference))
        request = json.dumps(["change", *booking], sort_keys=True)
        with self._file.open_transaction() as db:
            if not _find_request(db, idempotency_key, request):
                _require_booking(db, booking.reference)
                self._check_capacity(db, booking)
                self._write_booking(db, booking)
                _insert_request(db, idempotency_key, request, booking.reference)
            return _require_booking(db, booking.reference)

    def cancel_booking(self, reference: str, idempotency_key: str) -> None:
        reference = _normalize_reference(reference)
        request = json.dumps(["cancel", reference])
        with self._file.open_transaction() as db:
            if not _find_request(db, idempotency_key, request):
                _require_booking(db, reference)
                query = "UPDATE bookings SET status = 'cancelled' WHERE reference = ?"
                db.execute(query, [reference])
                _insert_request(db, idempotency_key, request, reference)

    def get_booking(self, reference: str) -> Booking | None:
        with self._file.open_transaction() as db:
            return _find_booking(db, reference)

    def filter_available(
        self, domain: str, names: Iterable[str], slots: Mapping[str, str], limit: int = 1
    ) -> list[str]:
        if domain not in self._capacities:
            return super().filter_available(domain, names, slots, limit)
        rule = self._capacities[domain].period_rule
        options = [rule.get_periods(completion) for completion in rule.iter_completions(slots)]
        with self._file.open_transaction() as db:
            available_names = (
                name
                for name in names
                if any(self._has_capacity(db, domain, name, periods) for periods in options)
            )
            return list(islice(available_names, limit))

    def list_bookings(self) -> list[Booking]:
        """Return the standing bookings in order of creation."""
        with self._file.open_transaction() as db:
            return list(_select_bookings(db, "ORDER BY rowid"))

    def replace_bookings(self, bookings: Iterable[Booking]) -> None:
        """Cancel all bookings, and store `bookings` with their references, ignoring capacity."""
        with self._file.open_transaction() as db:
            db.execute("UPDATE bookings SET status = 'cancelled'")
            for booking in bookings:
                if not (reference := _normalize_reference(booking.reference)):
                    raise InputError(f"replace_bookings requires a reference, got {booking}")
                self._write_booking(db, booking._replace(reference=reference))

    def _check_capacity(self, db: sqlite3.Connection, booking: Booking) -> None:
        """Refuse `booking` if a period that it does not already occupy is full."""
        query = "SELECT period FROM occupancy WHERE reference = ? AND domain = ? AND name = ?"
        key = _normalize_reference(booking.reference), booking.domain, normalize_text(booking.name)
        rows = db.execute(query, key)
        periods = set(self._get_periods(booking)) - {period for [period] in rows}
        if periods and not self._has_capacity(db, booking.domain, booking.name, periods):
            raise BookingRefusedError("It is fully booked.", "full")

    def _has_capacity(
        self, db: sqlite3.Connection, domain: str, name: str, periods: Iterable[str]
    ) -> bool:
        query = "SELECT count(*) FROM occupancy WHERE domain = ? AND name = ? AND period = ?"
        name = normalize_text(name)
        limit = self._capacities[domain].limits.get(name)
        return limit is None or all(
            db.execute(query, [domain, name, period]).fetchone()[0] < limit for period in periods
        )

    def _get_periods(self, booking: Booking) -> list[str]:
        capacity = self._capacities.get(booking.domain)
        return capacity.period_rule.get_periods(booking.slots) if capacity else []

    def _write_booking(self, db: sqlite3.Connection, booking: Booking) -> None:
        db.execute(
            "INSERT INTO bookings (domain, name, slots, reference) VALUES (?1, ?2, ?3, ?4) "
            "ON CONFLICT (reference) DO "
            "UPDATE SET domain = ?1, name = ?2, slots = ?3, status = 'confirmed'",
            [*booking[:2], json.dumps(booking.slots, ensure_ascii=False), booking.reference],
        )
        db.execute("DELETE FROM occupancy WHERE reference = ?", [booking.reference])
        self._insert_occupancy(db, booking)

    def _insert_occupancy(self, db: sqlite3.Connection, booking: Booking) -> None:
        key = booking.domain, normalize_text(booking.name)
        rows = [(*key, period, booking.reference) for period in self._get_periods(booking)]
        db.executemany("INSERT INTO occupancy VALUES (?, ?, ?, ?)", rows)


def _generate_reference(db: sqlite3.Connection) -> str:
    """Return an unused reference. It has a letter and a digit, so an NLU can recognize it."""
    while True:
        reference = "".join(secrets.choice(_REFERENCE_ALPHABET) for _ in range(_REFERENCE_LENGTH))
        is_used = db.execute("SELECT 1 FROM bookings WHERE reference = ?", [reference]).fetchone()
        if not (is_used or reference.isalpha() or reference.isdigit()):
            return reference


def _normalize_reference(reference: str) -> str:
    return reference.strip().upper()


def _select_bookings(db: sqlite3.Connection, clause: str = "", *values: str) -> Iterator[Booking]:
    for domain, name, slots, reference in db.execute(f"{_SELECT_STANDING} {clause}", values):
        yield Booking(domain, name, json.loads(slots), reference)


def _find_booking(db: sqlite3.Connection, reference: str) -> Booking | None:
    return next(_select_bookings(db, "AND reference = ?", _normalize_reference(reference)), None)


def _require_booking(db: sqlite3.Connection, reference: str) -> Booking:
    if not (booking := _find_booking(db, reference)):
        raise BookingRefusedError("That booking does not exist or was cancelled.", "not_found")
    return booking


def _find_request(db: sqlite3.Connection, idempotency_key: str, request: str) -> str | None:
    """Return the reference of the executed request with `idempotency_key`, if there is one."""
    query = "SELECT request, reference FROM requests WHERE idempotency_key = ?"
    stored_request, reference = db.execute(query, [idempotency_key]).fetchone() or (request, None)
    if stored_request != request:
        raise InputError(
            f"idempotency_key {idempotency_key!r} identifies {stored_request}, got {request}"
        )
    return reference


def _insert_request(
    db: sqlite3.Connection, idempotency_key: str, request: str, reference: str
) -> None:
    db.execute("INSERT INTO requests VALUES (?, ?, ?)", [idempotency_key, request, reference])
