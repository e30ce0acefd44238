"""Finds the standing booking that a message refers to, and answers `status` and `cancel`."""

from convlab_bpl.assistant.acts import get_position, has_value, make_act
from convlab_bpl.assistant.backends import BookingRefusedError
from convlab_bpl.assistant.confirmation import BackendError, BookingLedger, Transaction
from convlab_bpl.assistant.drafts import DraftQueue
from convlab_bpl.assistant.policy_session import PolicySession
from convlab_bpl.dialogues import Act
from convlab_bpl.language.booking import Booking

_LOOKUP_INTENTS = ("status", "cancel")


class BookingLookup:
    """Each public method returns the user acts that it has not consumed, and its system acts."""

    def __init__(self, ledger: BookingLedger, queue: DraftQueue, policy: PolicySession) -> None:
        self._ledger, self._queue, self._policy = ledger, queue, policy

    def resolve_reference(
        self, user_acts: list[Act], previous_acts: list[Act]
    ) -> tuple[list[Act], list[Act]]:
        """Select the booking whose reference the message has. Another session may have made it."""
        if not (reference_act := next(filter(_has_reference, user_acts), None)):
            return user_acts, []
        # The NLU cannot know the domain of a reference, so it may have guessed it for all acts.
        _, guessed_domain, _, reference = reference_act
        is_guessed = guessed_domain == "general" or any(act[2] == "domain" for act in user_acts)
        user_acts = [act for act in user_acts if (act[0], act[2]) != ("unclear", "domain")]
        booking_acts = [
            act
            for act in user_acts
            if _has_reference(act)
            or (act[1] != "general" and (is_guessed or act[1] == guessed_domain))
        ]
        other_acts = [act for act in user_acts if act not in booking_acts]
        try:
            booking = self._ledger.fetch_booking(reference.upper())
        except (BackendError, BookingRefusedError) as error:
            return other_acts, [_describe_error(error)]
        if not booking:
            return other_acts, [make_act("unknown_reference", "general", "none", reference.upper())]
        self._queue.select_booking(booking.domain, booking.reference)
        is_cancellation = any(act[0] == "cancel" for act in booking_acts) or (
            len(booking_acts) == 1 and make_act("needs_reference", value="cancel") in previous_acts
        )
        intent = "cancel" if is_cancellation else "status"
        changes = [
            [act[0], booking.domain, *act[2:]]
            for act in booking_acts
            if act[0] not in _LOOKUP_INTENTS and not _has_reference(act)
        ]
        return [*other_acts, [intent, booking.domain, "ref", booking.reference], *changes], []

    def answer_lookups(
        self, user_acts: list[Act], previous_acts: list[Act]
    ) -> tuple[list[Act], list[Act]]:
        """Answer the acts about standing bookings. `previous_acts` is the system's last turn."""
        system_acts, remaining_acts = [], list(user_acts)
        for domain in dict.fromkeys(act[1] for act in user_acts):
            linked_domains = self._policy.get_linked_domains(domain) if domain != "general" else ()
            acts = [
                act
                for act in user_acts
                if act[1] == domain or (act[1] in linked_domains and has_value(act))
            ]
            consumed_acts, answer = self._answer_domain(domain, acts, previous_acts)
            remaining_acts = [act for act in remaining_acts if act not in consumed_acts]
            system_acts += answer
        return remaining_acts, system_acts

    def _answer_domain(
        self, domain: str, acts: list[Act], previous_acts: list[Act]
    ) -> tuple[list[Act], list[Act]]:
        """Return the consumed ones of the domain's `acts`, and the reply to them."""
        ledger, queue, intents = self._ledger, self._queue, {act[0] for act in acts}
        # Without a booking, the tracker takes a request for the reference as a booking request.
        asks_reference = domain in ledger.selected or not intents & {"inform", "book"}
        lookups = [
            act for act in acts if act[0] in _LOOKUP_INTENTS or (act[2] == "ref" and asks_reference)
        ]
        # After a list of options, a position refers to that list.
        has_options = any(act[0] == "option" for act in previous_acts)
        selectors = [a for a in acts if has_value(a) or (a[0] == "select" and not has_options)]
        is_answer = any(
            act[0] == "which_booking" and act[1] in (domain, "general") for act in previous_acts
        )
        # During the read-back of a cancellation, "the second one" is also such an answer.
        is_answer |= ["confirm_cancel", domain] in (act[:2] for act in previous_acts) and any(
            act[0] == "select" for act in selectors
        )
        if not (lookups or (is_answer and selectors)):
            is_additional = ["book", domain, "other"] in (act[:3] for act in acts)
            return [] if is_additional else self._select_changed_booking(domain, selectors), []
        if (unresolved := ledger.get_unresolved(domain)) and unresolved.action == "book":
            # Only the repeated request can reveal the outcome and the reference.
            queue.drafts[domain] = unresolved
            return lookups, [make_act("outcome_unknown", domain)]
        references = [act[3] for act in lookups if _has_reference(act)]
        try:
            bookings = self._refresh_bookings(domain, references)
        except (BackendError, BookingRefusedError) as error:
            return lookups, [_describe_error(error)]
        if not bookings:
            request = make_act(
                "needs_reference", value="cancel" if "cancel" in intents else "status"
            )
            return lookups, [make_act("unbooked", domain), *queue.list_bookings("book"), request]
        matches = self._filter_bookings(bookings, selectors)
        if len(matches) == 1 and (selectors or is_answer):
            bookings, lookups = matches, lookups + selectors
            queue.select_booking(matches[0].domain, matches[0].reference)
        summary = [act for booking in bookings for act in booking.to_acts("book")]
        if "cancel" not in intents and not is_answer:
            is_change = any(has_value(act) and act not in lookups for act in acts)
            return lookups, [] if is_change else summary
        if len(bookings) > 1:
            return lookups + selectors, [*summary, make_act("which_booking", domain)]
        queue.select_booking(bookings[0].domain, bookings[0].reference)
        queue.drafts[bookings[0].domain] = Transaction("cancel", bookings[0])
        return lookups, []

    def _refresh_bookings(self, domain: str, references: list[str]) -> list[Booking]:
        """Return the bookings of `references`, or else of `domain`, in their current state."""
        scope = None if domain == "general" else domain
        bookings = self._ledger.get_bookings(scope)
        if references:
            return [booking for booking in bookings if booking.reference in references]
        for booking in bookings:
            if self._ledger.fetch_booking(booking.reference) != booking:
                self._queue.select_booking(booking.domain, None)
        return self._ledger.get_bookings(scope)

    def _select_changed_booking(self, domain: str, acts: list[Act]) -> list[Act]:
        """Select the booking that a change names among `acts`. Return the acts that name it."""
        if domain not in self._ledger.selected:
            return []
        bookings = self._ledger.get_bookings(domain)
        name_slots = {"name", *self._policy.get_linked_domains(domain)}
        selectors = [
            act
            for act in acts
            if act[1] != domain or act[2] in name_slots or (act[0] == "select" and bookings[1:])
        ]
        if not selectors or not any(has_value(act) and act not in selectors for act in acts):
            return []
        if len(matches := self._filter_bookings(bookings, selectors)) != 1:
            return []
        self._queue.select_booking(domain, matches[0].reference)
        return selectors

    def _filter_bookings(self, bookings: list[Booking], selectors: list[Act]) -> list[Booking]:
        """Return the bookings that have the position or the value of each of `selectors`."""
        return [
            booking
            for index, booking in enumerate(bookings)
            if all(
                get_position(act, len(bookings)) == index
                if act[0] == "select"
                else self._policy.matches_booking(booking, act)
                for act in selectors
            )
        ]


def _describe_error(error: BackendError | BookingRefusedError) -> Act:
    if isinstance(error, BookingRefusedError):
        return make_act("reason", value=error.reason)
    return make_act("backend_error")


def _has_reference(act: Act) -> bool:
    return act[2] == "ref" and act[3] not in ("none", "?")
