"""Records a back end's answers, so that a turn can be replayed without repeating a transaction."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any, Literal, TypeAlias

from pydantic import Field

from convlab_bpl.assistant.backends.base import BookingBackend, BookingRefusedError, RefusalCode
from convlab_bpl.core.settings import Settings
from convlab_bpl.language.booking import Booking

Method: TypeAlias = Literal[
    "check_booking",
    "create_booking",
    "change_booking",
    "cancel_booking",
    "get_booking",
    "filter_available",
]


class BackendCall(Settings):
    """The outcome of one call: its result, a refusal's reason and code, or a failure."""

    method: Method
    booking: Booking | None = None
    names: list[str] = Field(default_factory=list)
    refusal: tuple[str, RefusalCode] | None = None
    has_failed: bool = False


class RecordingBackend(BookingBackend):
    """Forwards one session's calls to `backend`, or answers them from a recording."""

    def __init__(self, backend: BookingBackend) -> None:
        self._backend, self._is_replay = backend, False
        self.calls: list[BackendCall] = []

    def start_turn(self, recorded_calls: Iterable[BackendCall] | None = None) -> None:
        """Start recording `calls`, or replay `recorded_calls` without calling the back end."""
        self._is_replay, self.calls = recorded_calls is not None, list(recorded_calls or ())

    def check_booking(self, booking: Booking) -> None:
        self._call_method("check_booking", None, deepcopy(booking))

    def create_booking(self, booking: Booking, idempotency_key: str) -> Booking:
        return self._write_booking("create_booking", booking, idempotency_key)

    def change_booking(self, booking: Booking, idempotency_key: str) -> Booking:
        return self._write_booking("change_booking", booking, idempotency_key)

    def cancel_booking(self, reference: str, idempotency_key: str) -> None:
        self._call_method("cancel_booking", None, reference, idempotency_key)

    def get_booking(self, reference: str) -> Booking | None:
        return self._call_method("get_booking", "booking", reference).booking

    def filter_available(
        self, domain: str, names: Iterable[str], slots: Mapping[str, str], limit: int = 1
    ) -> list[str]:
        return self._call_method(
            "filter_available", "names", domain, names, dict(slots), limit
        ).names

    def _write_booking(self, method: Method, booking: Booking, idempotency_key: str) -> Booking:
        result = self._call_method(method, "booking", deepcopy(booking), idempotency_key).booking
        if not (result and result.reference):
            raise TypeError(f"{method} must return a Booking with a reference, got {result!r}")
        return result

    def _call_method(
        self, method: Method, result_field: str | None, *arguments: Any
    ) -> BackendCall:
        """Call or replay `method`. Return a copy of its record, with `result_field` set."""
        if self._is_replay:
            return deepcopy(self._replay_call(method))
        try:
            result = getattr(self._backend, method)(*arguments)
            fields = {"method": method} | ({result_field: result} if result_field else {})
            self.calls.append(BackendCall.model_validate(fields))
        except BookingRefusedError as error:
            self.calls.append(BackendCall(method=method, refusal=(str(error.reason), error.code)))
            raise
        except Exception:
            self.calls.append(BackendCall(method=method, has_failed=True))
            raise
        return deepcopy(self.calls[-1])

    def _replay_call(self, method: Method) -> BackendCall:
        """Return the next recorded call of `method`, or raise the exception that it raised."""
        call = next((call for call in self.calls if call.method == method), None)
        if call:
            self.calls.remove(call)
        if not call or call.has_failed:
            raise RuntimeError(f"the replayed turn has no result of {method}")
        if call.refusal:
            raise BookingRefusedError(*call.refusal)
        return call
