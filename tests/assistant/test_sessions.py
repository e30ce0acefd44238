"""The public API: loading an assistant, and isolating, retrying, saving and restoring sessions."""

import io
import json
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import BIKES, ROOT, TOWN, run_python
from salon import BOOK_COURSE, BOOK_OTTO, SALON, SAMPLE_DIRECTORY

from convlab_bpl import Assistant, InputError
from convlab_bpl.assistant.backends import BookingRefusedError, SQLiteBookingBackend
from convlab_bpl.tasks import open_task


def load_assistant(backend=None, task=SALON):
    return Assistant.from_pretrained("rule", "rules", backend, task=task)


@pytest.fixture
def assistant():
    return load_assistant()


def start_session(assistant, *messages):
    session = assistant.create_session()
    for text in messages:
        session.send_message(text)
    return session


def copy_session(assistant, session):
    return assistant.restore_session(json.loads(json.dumps(session.get_state())))


def test_import_is_light():
    code = "import convlab_bpl, sys; print({'numba', 'numpy', 'torch'} & set(sys.modules))"
    assert run_python("-c", code).stdout == "set()\n"


def test_reply_equals_the_object_of_chat_json(assistant, cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(BOOK_OTTO.encode())))
    expected = json.loads(cli("chat", "rule", "--task", SALON, "--nlu", "rules", "--json")[1])
    reply = assistant.create_session().send_message(BOOK_OTTO)
    assert vars(reply) == reply.to_dict() == expected
    booking = {"domain": "appointment", "name": "B1", "slots": {"service": "shave"}}
    assert (reply.pending, reply.bookings) == ({"action": "book"} | booking, [])


def test_chat_keeps_bookings_across_sessions_and_in_a_file(cli, monkeypatch, tmp_path):
    def has_booked_otto(*options):
        lines = "\n".join([BOOK_OTTO, "yes", "/new", BOOK_OTTO, "yes"])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(lines.encode())))
        output = cli("chat", "rule", "--task", SALON, "--nlu", "rules", "--json", *options)[1]
        return ["B1" in str(json.loads(line)["bookings"]) for line in output.splitlines()[1::2]]

    assert has_booked_otto() == [True, False] and not list(tmp_path.iterdir())
    assert has_booked_otto("--bookings", "b.sqlite") == [True, False]
    assert has_booked_otto("--bookings", "b.sqlite") == [False, False]


def test_unguarded_policy_and_invalid_arguments_are_refused():
    run = ROOT / "tests/data/format-2/finished"
    with pytest.raises(InputError, match=r"no guards.*allow_unguarded=True"):
        Assistant.from_pretrained(run, "rules")
    assert Assistant.from_pretrained(run, "rules", allow_unguarded=True).task.name == "multiwoz"
    with pytest.raises(InputError, match="booking_backend must be"):
        load_assistant(SQLiteBookingBackend)


@pytest.mark.parametrize("text", [None, b"yes", "yes \ud800", "a" * 501, "spa-inform(day=friday)"])
def test_invalid_message_leaves_the_read_back_pending(assistant, text):
    session = start_session(assistant, BOOK_OTTO)
    with pytest.raises(InputError):
        session.send_message(text)
    assert session.turn_count == 1 and len(session.send_message("yes").bookings) == 1


def test_modifying_a_reply_does_not_affect_the_session(assistant):
    session = assistant.create_session()
    reply = session.send_message(BOOK_OTTO)
    reply.pending["slots"]["service"] = reply.system_acts[0][3] = "haircut"
    for target in (copy_session(assistant, session), session):
        assert target.send_message("yes").bookings[0]["slots"] == {"service": "shave"}


def test_one_of_50_concurrent_sessions_gets_the_last_appointment(tmp_path):
    assistant, barrier = load_assistant(tmp_path / "b.sqlite"), threading.Barrier(50, timeout=300)

    def book_appointment(_):
        session = assistant.create_session()
        pending = session.send_message(BOOK_OTTO).pending
        barrier.wait()
        assert pending["name"] == "B1"
        return session.send_message("yes")

    with ThreadPoolExecutor(50) as executor:
        replies = list(executor.map(book_appointment, range(50)))
    [stored] = assistant.booking_backend.list_bookings()
    assert [reply.bookings for reply in replies if reply.bookings] == [[stored._asdict()]]
    assert sum("fully booked" in reply.text for reply in replies) == 49


def test_concurrent_sessions_are_isolated_and_do_not_grow_the_vocabulary():
    assistant = load_assistant(task=TOWN)
    values = list(assistant.task.ontology.vocabulary.id_to_value)

    def get_replies(index):
        session = assistant.create_session()
        messages = [f"restaurant-inform(price=<{index}.5)", f"restaurant-inform(food=dish{index})"]
        return [session.send_message(text) for text in messages]

    with ThreadPoolExecutor(10) as executor:
        replies = list(executor.map(get_replies, range(10, 40)))
    assert replies == list(map(get_replies, range(10, 40)))
    assert assistant.task.ontology.vocabulary.id_to_value == values


def test_threads_that_share_a_session_book_once(assistant):
    session = start_session(assistant, BOOK_COURSE)
    with ThreadPoolExecutor(8) as executor:
        list(executor.map(session.send_message, ["yes"] * 8))
    assert len(assistant.booking_backend.list_bookings()) == 1
    assert copy_session(assistant, session).turn_count == 9


def test_retried_yes_does_not_approve_the_next_read_back(assistant):
    session = start_session(assistant, f"{BOOK_COURSE}; {BOOK_OTTO}")
    reply = session.send_message("yes", turn=1)
    assert reply.pending and len(reply.bookings) == 1
    assert session.send_message("yes", turn=1) == reply
    assert copy_session(assistant, session).send_message("yes", turn=1) == reply
    for text, turn in [("no", 1), ("yes", 0), ("yes", 3)]:
        with pytest.raises(InputError, match="turn must be 2"):
            session.send_message(text, turn)
    assert len(assistant.booking_backend.list_bookings()) == 1


@pytest.mark.parametrize(
    ("task", "messages"),
    [
        (SALON, [BOOK_OTTO, "yes", "", "appointment-inform(stylist=ida)", "book it", "yes", "bye"]),
        (
            "multiwoz",
            ["A cheap hotel", "2 people, 3 nights from Friday", "yes", "cancel it", "yes"],
        ),
        (BIKES, ["hello", "I want to hire a bike", "I don't care", "I don't care", "yes"]),
    ],
)
def test_session_restored_before_every_message_gives_the_same_replies(task, messages):
    assistant = load_assistant(task=task)
    session = assistant.create_session()
    for text in messages:
        restored = copy_session(assistant, session)
        assert session.send_message(text) == restored.send_message(text)
    assert restored.get_state()["last_reply"] == session.get_state()["last_reply"]


RESTORE_AND_APPROVE = """
import json, sys
from convlab_bpl import Assistant
assistant = Assistant.from_pretrained("rule", "rules", sys.argv[2], task=sys.argv[1])
reply = assistant.restore_session(json.loads(sys.argv[3])).send_message("yes")
print(json.dumps(reply.bookings))
"""


def test_read_back_restored_in_another_process_books_once(tmp_path):
    assistant = load_assistant(path := tmp_path / "b.sqlite")
    session = start_session(assistant, BOOK_OTTO, "yes", BOOK_COURSE)
    process = run_python("-c", RESTORE_AND_APPROVE, SALON, path, json.dumps(session.get_state()))
    assert process.returncode == 0, process.stderr
    stored = [booking._asdict() for booking in assistant.booking_backend.list_bookings()]
    assert [booking["name"] for booking in stored] == ["B1", "Basics"]
    assert json.loads(process.stdout) == stored == session.send_message("yes").bookings


class UnreliableBackend(SQLiteBookingBackend):
    """Refuses the first booking, and loses the response to the second."""

    call_count = 0

    def create_booking(self, booking, idempotency_key):
        self.call_count += 1
        if self.call_count == 1:
            raise BookingRefusedError("We are closed today.")
        stored = super().create_booking(booking, idempotency_key)
        if self.call_count == 2:
            raise TimeoutError
        return stored


def test_refusals_and_failures_are_replayed_without_the_back_end():
    assistant = load_assistant(backend := UnreliableBackend(open_task(SALON)))
    session = start_session(assistant, BOOK_COURSE)
    assert "We are closed today." in session.send_message("yes").text
    session.send_message(BOOK_COURSE)
    assert not session.send_message("yes").bookings
    restored = copy_session(assistant, session)
    assert backend.call_count == 2
    restored.send_message(BOOK_COURSE)
    assert restored.send_message("yes").bookings == [b._asdict() for b in backend.list_bookings()]


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (json.dumps, "expected the result of Session.get_state"),
        (lambda state: state | {"format": 2}, "has format 2"),
        (lambda state: state | {"task": "town"}, "'salon', got one of 'town'"),
        (lambda state: state | {"turns": [{"text": 3}]}, r"state\.turns\.0\.text"),
        (lambda state: state | {"turns": []}, "cannot restore"),
        (lambda state: json.loads(json.dumps(state).replace('"stylist"', '"x"')), "cannot restore"),
        (
            lambda state: json.loads(json.dumps(state).replace('"appointment"', '"x"')),
            "cannot rest",
        ),
    ],
)
def test_invalid_state_is_refused(assistant, corrupt, message):
    state = start_session(assistant, BOOK_OTTO).get_state()
    with pytest.raises(InputError, match=message):
        assistant.restore_session(corrupt(state))


def test_read_back_of_a_removed_row_is_not_restored(assistant, tmp_path):
    directory = shutil.copytree(SAMPLE_DIRECTORY, tmp_path / "salon")
    table = directory / "appointments.csv"
    table.write_text(table.read_text().replace("B1", "B2"))
    session = start_session(assistant, BOOK_OTTO)
    with pytest.raises(InputError, match="cannot restore"):
        copy_session(load_assistant(task=directory / SALON.name), session)


def test_stored_session_continues(tmp_path):
    assistant = load_assistant(shutil.copy(SAMPLE_DIRECTORY / "bookings.sqlite", tmp_path))
    session = assistant.restore_session(json.loads((SAMPLE_DIRECTORY / "session.json").read_text()))
    bookings = session.send_message("yes").bookings
    assert bookings == [booking._asdict() for booking in assistant.booking_backend.list_bookings()]
    assert [booking["name"] for booking in bookings] == ["B1", "Basics"]
