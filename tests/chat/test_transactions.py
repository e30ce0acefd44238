"""Bookings through a back end: capacity, refusals, exceptions, references and second bookings."""

import pytest
from conversations import (
    FaultyBackend,
    create_conversation,
    get_acts,
    get_names,
    send_messages,
)

from convlab_bpl.assistant.backends import BookingRefusedError

BERG_MONDAY = "appointment-inform(doctor=dr berg, day=monday, visit=follow-up)"
BERG_WEDNESDAY = "appointment-inform(doctor=dr berg, day=wednesday, visit=follow-up)"
TWO_BOOKINGS = f"{BERG_MONDAY} / yes / book(other), {BERG_WEDNESDAY} / yes"


@pytest.fixture
def backend(surgery_interface):
    return FaultyBackend(surgery_interface.task)


@pytest.fixture
def start(surgery_interface, backend):
    """Return a function that starts a session on `backend`, and returns its `send`."""

    def start_session(**options):
        conversation = create_conversation(surgery_interface, backend, **options)
        return lambda messages: send_messages(conversation, messages)

    return start_session


def get_booked_names(backend):
    return [booking.name for booking in backend.list_bookings()]


def test_second_of_two_sessions_is_refused_and_offered_another(start, backend):
    first, second = start(), start()
    assert first(BERG_MONDAY).pending == second(BERG_MONDAY).pending
    first("yes")
    reply = second("yes")
    assert "fully booked" in reply.text and reply.bookings == []
    assert second("yes").bookings[0].name == "A3" and get_booked_names(backend) == ["A2", "A3"]


def test_full_rows_are_neither_offered_nor_listed(start):
    start()(f"{BERG_MONDAY} / yes")
    send = start()
    assert get_names(send("appointment-inform(day=monday)")) == ["A1"]
    assert get_names(send("reqalts(other)")) == ["A3"]
    assert get_names(send("options()")) == ["A1", "A3"]


def test_full_search_is_reported_with_the_same_doctors_other_day(start):
    start()(f"{BERG_WEDNESDAY} / yes")
    reply = start()(BERG_WEDNESDAY)
    assert get_acts(reply, "full") == [["doctor", "Dr Berg"], ["day", "Wednesday"]]
    assert reply.pending.booking.name == "A2"


def test_another_specialty_is_no_alternative(start):
    request = "doctor-inform(specialty=pediatrics) / appointment-inform(visit=follow-up)"
    start()(f"{request} / yes")
    reply = start()(request)
    assert "fully booked" in reply.text and reply.pending is None and not get_names(reply)


def test_cancelled_row_is_offered_again(start):
    first, second = start(), start()
    first(f"{BERG_WEDNESDAY} / yes")
    second(f"{BERG_WEDNESDAY} / no")
    first("cancel() / yes")
    assert second(BERG_WEDNESDAY).pending.booking.name == "A5"


def test_refusal_of_all_rows_gives_the_back_ends_reason(start, backend):
    backend.errors["check_booking"] = BookingRefusedError("We are closed that week.")
    reply = start()(BERG_MONDAY)
    assert "We are closed that week." in reply.text and reply.pending is None


@pytest.mark.parametrize(
    ("method", "message"),
    [("cancel_booking", "cancel()"), ("change_booking", "inform(day=monday)")],
)
def test_refused_modification_leaves_the_booking(start, backend, method, message):
    send = start()
    bookings = send(f"{BERG_WEDNESDAY} / yes").bookings
    backend.errors[method] = BookingRefusedError("It is too late for that.")
    reply = send(f"{message} / yes")
    assert "too late" in reply.text and reply.bookings == bookings == backend.list_bookings()
    assert reply.pending is None


def test_refused_rows_are_not_offered_again(start, backend):
    backend.errors["create_booking"], send = BookingRefusedError("It was just taken."), start()
    send(BERG_MONDAY)
    assert [send("yes").pending.booking.name for _ in range(2)] == ["A3", "A5"]
    reply = send("yes")
    assert "just taken" in reply.text and reply.pending is None


@pytest.mark.parametrize("method", ["check_booking", "filter_available"])
def test_exception_before_the_read_back_books_nothing(start, backend, method):
    backend.errors[method], send = OSError("secret host"), start()
    reply = send(BERG_MONDAY)
    assert bool(get_acts(reply, "backend_error")) == (method == "check_booking")
    assert "secret" not in reply.text and backend.list_bookings() == []
    backend.errors.clear()
    assert len(send("book() / yes").bookings) == 1


@pytest.mark.parametrize("raises_after_commit", [False, True])
@pytest.mark.parametrize(
    "retry", ["yes", "no / status() / yes", "bye() / appointment-book() / yes"]
)
def test_unknown_outcome_is_admitted_and_its_retry_books_once(
    start, backend, raises_after_commit, retry
):
    backend.errors["create_booking"] = TimeoutError()
    backend.raises_after_commit, send = raises_after_commit, start()
    reply = send(f"{BERG_MONDAY} / yes")
    assert "do not know whether" in reply.text and reply.bookings == []
    backend.errors.clear()
    replies = [send(message) for message in retry.split(" / ")]
    assert not any(get_acts(reply, "not_booked") for reply in replies)
    assert replies[-1].bookings == backend.list_bookings() and get_booked_names(backend) == ["A2"]


def test_status_resolves_a_cancellation_with_an_unknown_outcome(start, backend):
    send = start()
    send(f"{BERG_MONDAY} / yes")
    backend.errors["cancel_booking"], backend.raises_after_commit = TimeoutError(), True
    assert "still stands" not in send("cancel() / yes / no").text
    reply = send("status()")
    assert reply.bookings == [] and get_acts(reply, "unbooked")


def test_repeated_session_books_once_but_a_new_booking_is_made(start, backend):
    original, restored = start(session_id="caller"), start(session_id="caller")
    original(BERG_MONDAY), restored(BERG_MONDAY)
    [booking] = original("yes").bookings
    assert restored("yes").bookings == [booking] == backend.list_bookings()
    [new_booking] = original("cancel() / yes / book() / yes").bookings
    assert new_booking.reference != booking.reference and backend.list_bookings() == [new_booking]


def test_booking_is_changed_and_cancelled_by_reference_in_other_sessions(start, backend):
    owner = start()
    [booking] = owner(f"{BERG_MONDAY} / yes").bookings
    send = start()
    reply = send(f"status(ref={booking.reference.lower()}), appointment-inform(day=wednesday)")
    assert reply.pending.action == "change" and backend.list_bookings() == [booking]
    # Wednesday's first row is another doctor's.
    assert send("yes").bookings == [booking._replace(name="A5")] == backend.list_bookings()
    assert "A5" in owner("status()").text
    send = start()
    assert "reference" in send("cancel()").text
    assert send(f"status(ref={booking.reference})").pending.action == "cancel"
    assert send("yes").bookings == [] == backend.list_bookings()
    assert owner("status()").bookings == []


def test_unknown_reference_reveals_and_changes_nothing(start, backend):
    start()(f"{BERG_MONDAY} / yes")
    reply = start()("cancel(ref=B2B2B2B2B2)")
    assert reply.text == "I can find no booking with the reference B2B2B2B2B2."


def test_change_of_a_booking_that_was_cancelled_elsewhere_is_refused(start):
    owner = start()
    [booking] = owner(f"{BERG_MONDAY} / yes / inform(visit=first visit)").bookings
    start()(f"cancel(ref={booking.reference}) / yes")
    reply = owner("yes")
    assert "was cancelled" in reply.text and (reply.bookings, reply.pending) == ([], None)


def test_change_keeps_the_doctor_after_a_question_about_another(start):
    messages = f"{BERG_MONDAY} / yes / doctor-inform(name=dr costa), request(phone)"
    assert start()(f"{messages} / appointment-inform(day=wednesday)").pending.booking.name == "A5"


@pytest.mark.parametrize("answer", ["keep both", "book(other)"])
def test_request_for_another_entity_asks_before_it_replaces(start, backend, answer):
    send = start()
    send("appointment-inform(doctor=dr berg, visit=follow-up) / yes")
    reply = send("doctor-inform(specialty=pediatrics) / appointment-inform(visit=first visit)")
    assert reply.pending.action == "change" and "keep both" in reply.text
    assert send(answer).pending.action == "book"
    assert send("yes").bookings == backend.list_bookings()
    assert get_booked_names(backend) == ["A2", "A4"]


@pytest.mark.parametrize("answer", ["select(1)", "inform(day=monday)", "inform(time>12:00)"])
def test_cancellation_with_two_bookings_asks_which(start, backend, answer):
    send = start()
    reply = send(f"{TWO_BOOKINGS} / cancel()")
    assert reply.text.endswith("Which of these shall I cancel?") and reply.pending is None
    send(f"{answer} / yes")
    assert get_booked_names(backend) == ["A5"]


def test_change_applies_to_the_named_one_of_two_bookings(start):
    reply = start()(f"{TWO_BOOKINGS} / inform(name=a2, visit=first visit) / yes")
    assert [booking[1:3] for booking in reply.bookings] == [
        ("A2", {"visit": "first visit"}),
        ("A5", {"visit": "follow-up"}),
    ]


@pytest.mark.parametrize(
    "selector", ["doctor-inform(specialty=cardiology)", "inform(doctor=dr berg)"]
)
def test_linked_entity_identifies_one_of_two_bookings(start, selector):
    send = start()
    send(f"{BERG_MONDAY} / yes / book(other), inform(doctor=dr abara, visit=follow-up) / yes")
    reply = send(f"{selector}, appointment-inform(day=wednesday) / yes")
    assert [booking.name for booking in reply.bookings] == ["A5", "A1"]
    assert send(f"{selector}, appointment-cancel()").pending.booking.name == "A5"


def test_status_without_a_domain_lists_all_bookings(interface):
    table = "restaurant-inform(name=prezzo, day=friday, people=2, time=18:00)"
    room = "hotel-inform(name=worth house, day=friday, people=2, stay=1)"
    messages = f"{table} / yes / {room} / yes / general-status()"
    reply = send_messages(create_conversation(interface), messages)
    assert "Prezzo" in reply.text and "Worth House" in reply.text


def test_cancellation_without_a_booking_asks_for_a_reference(start):
    reply = start()(f"{BERG_MONDAY} / inform(day=friday) / cancel()")
    assert reply.text == (
        "You have no appointment booking in this conversation. "
        "For an earlier booking, please give me its reference."
    )


def test_position_corrects_the_read_back_of_a_cancellation(start):
    reply = start()(f"{TWO_BOOKINGS} / cancel() / select(1) / negate(), appointment-select(2)")
    assert (reply.pending.action, reply.pending.booking.name) == ("cancel", "A5")
