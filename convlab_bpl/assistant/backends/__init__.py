"""Booking back ends: the interface through which the assistant books, and its SQLite default."""

from convlab_bpl.assistant.backends.base import BookingBackend, BookingRefusedError
from convlab_bpl.assistant.backends.sqlite import SQLiteBookingBackend
from convlab_bpl.language.booking import Booking

__all__ = ["Booking", "BookingBackend", "BookingRefusedError", "SQLiteBookingBackend"]
