"""The SQLite booking back end: capacity, idempotency, references and its file."""

import multiprocessing
import re
import shutil
import sqlite3
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing

import pytest
from salon import SALON, SAMPLE_DIRECTORY

from convlab_bpl.assistant.backends import Booking, BookingRefusedError, SQLiteBookingBackend
from convlab_bpl.assistant.backends.periods import PeriodRule
from convlab_bpl.errors import InputError
from convlab_bpl.tasks import open_task

A1, A2, B1 = (Booking("appointment", name, {"service": "shave"}) for name in ("a1", "a2", "b1"))
WEEKEND, TIMES = ["friday", "saturday", "sunday"], ["10:00", "11:00", "12:00"]


@pytest.fixture(scope="module")
def salon():
    return open_task(SALON)


@pytest.fixture(params=[None, "bookings.sqlite"])
def backend(request, salon, tmp_path):
    return SQLiteBookingBackend(salon, request.param and tmp_path / request.param)


def make_room(name, day, nights):
    return Booking("room", name, {"day": day, "nights": str(nights)})


def try_booking(backend, booking, key):
    """Return the reference, or the code of the refusal."""
    try:
        return backend.create_booking(booking, str(key)).reference
    except BookingRefusedError as error:
        return error.code


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement).fetchall()


def test_full_row_is_refused_until_its_booking_is_cancelled(backend):
    booking = backend.create_booking(A1, "first")
    other_service = A1._replace(name="A1", slots={"service": "haircut"})
    with pytest.raises(BookingRefusedError, match="fully booked"):
        backend.check_booking(other_service)
    assert try_booking(backend, other_service, "second") == "full"
    assert backend.filter_available("appointment", ["a1", "a2", "b1"], {}) == ["a2"]
    backend.cancel_booking(booking.reference.lower(), "cancel")
    assert backend.get_booking(booking.reference) is None
    assert backend.list_bookings() == [] and try_booking(backend, A1, "second") != "full"


def test_repeated_requests_take_effect_once(backend):
    booking = backend.create_booking(A1, "book")
    assert backend.create_booking(A1, "book") == booking
    moved = booking._replace(name="a2")
    assert backend.change_booking(moved, "move") == moved
    assert backend.change_booking(booking, "move back") == booking
    assert backend.change_booking(moved, "move") == booking  # the truth, and no second move
    for _ in range(2):
        backend.cancel_booking(booking.reference, "cancel")
    assert try_booking(backend, A1, "book") == "not_found" and not backend.list_bookings()
    with pytest.raises(InputError, match="idempotency_key 'book'"):
        backend.create_booking(A2, "book")


def test_refused_change_keeps_the_booking_and_its_row(backend):
    first, second = backend.create_booking(A1, "1"), backend.create_booking(A2, "2")
    with pytest.raises(BookingRefusedError):
        backend.change_booking(first._replace(name="a2"), "3")
    assert backend.list_bookings() == [first, second] and try_booking(backend, A1, "4") == "full"
    backend.change_booking(first._replace(slots={"service": "haircut"}), "5")
    backend.change_booking(first._replace(name="b1"), "6")
    assert backend.filter_available("appointment", ["a1", "a2", "b1"], {}, 3) == ["a1"]


@pytest.mark.parametrize("reference", ["", "K7M2QX9BTD", "' OR ''='"])
def test_unknown_reference_is_refused(backend, reference):
    booking = backend.create_booking(A1, "1")
    with pytest.raises(BookingRefusedError, match="does not exist"):
        backend.cancel_booking(reference, "2")
    with pytest.raises(BookingRefusedError, match="does not exist"):
        backend.change_booking(A2._replace(reference=reference), "3")
    assert backend.list_bookings() == [booking]


def test_capacity_column_applies_to_each_night(backend):
    backend.create_booking(make_room("loft", "friday", 2), "1")
    assert try_booking(backend, make_room("loft", "saturday", 1), "2") == "full"
    assert backend.filter_available("room", ["loft", "twin"], {"day": "saturday"}) == ["twin"]
    assert backend.filter_available("room", ["loft"], {}) == ["loft"]
    backend.create_booking(make_room("loft", "sunday", 2), "3")
    assert backend.filter_available("room", ["loft"], {}) == []
    results = [try_booking(backend, make_room("twin", "friday", 1), key) for key in "abc"]
    assert [result == "full" for result in results] == [False, False, True]


@pytest.mark.parametrize(
    ("choices", "values", "expected"),
    [
        ({"first time": ["yes", "no"], "people": ["2"]}, ["yes", "2"], [""]),
        ({"day": WEEKEND, "time": TIMES}, ["friday", "11:00"], ["friday 11:00"]),
        ({"when": ["3 May", "4 May"], "sitting": ["lunch"]}, ["4 May", "lunch"], ["4 may lunch"]),
        ({"day": WEEKEND, "hours": ["4"]}, ["friday", "4"], ["friday"]),
        ({"start": TIMES, "hours": ["1.5"]}, ["10:00", "1.5"], ["10:00", "11:00"]),
        ({"start": TIMES, "time": ["90 min"]}, ["11:00", "90 min"], ["11:00", "12:00"]),
        ({"from": TIMES, "to": TIMES}, ["10:00", "12:00"], ["10:00", "11:00"]),
        ({"in": WEEKEND, "out": WEEKEND}, ["friday", "sunday"], ["friday", "saturday"]),
        ({"day": ["mon", "sun"], "number of nights": ["2"]}, ["sun", "2"], ["sun", "mon"]),
        ({"day": ["lundi", "mardi"], "stay": ["2"]}, ["lundi", "2"], ["lundi", "mardi"]),
        (
            {"date": ["2030-01-31", "2030-02-01", "2030-02-02"], "days": ["2"]},
            ["2030-01-31", "2"],
            ["2030-01-31", "2030-02-01"],
        ),
    ],
)
def test_periods_follow_days_times_and_durations(choices, values, expected):
    assert PeriodRule(choices).get_periods(dict(zip(choices, values, strict=True))) == expected


def test_references_are_distinct_and_found_in_any_case(salon):
    backend, course = SQLiteBookingBackend(salon), Booking("course", "basics", {"people": "1"})
    references = {try_booking(backend, course, key) for key in range(300)}
    assert len(references) == 300
    for reference in references:
        assert re.fullmatch(r"(?=.*\d)(?=.*[A-Z])[2-9B-DF-HJKMNP-TV-Z]{10}", reference)
        assert backend.get_booking(reference.lower()).reference == reference


def test_one_of_many_threads_gets_the_row(backend):
    with ThreadPoolExecutor(20) as executor:
        results = list(executor.map(lambda key: try_booking(backend, B1, key), range(20)))
    assert results.count("full") == 19 and len(backend.list_bookings()) == 1


def book_every_appointment(path, process_index):
    backend = SQLiteBookingBackend(open_task(SALON), path)
    return [try_booking(backend, booking, (process_index, booking)) for booking in (A1, A2, B1)]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_processes_create_one_file_and_book_each_row_once(salon, tmp_path):
    path = tmp_path / "bookings.sqlite"
    with ProcessPoolExecutor(4, multiprocessing.get_context("fork")) as executor:
        results = list(executor.map(book_every_appointment, [path] * 4, range(4)))
    assert [row.count("full") for row in zip(*results, strict=True)] == [3, 3, 3]
    assert len(SQLiteBookingBackend(salon, path).list_bookings()) == 3
    assert path.stat().st_mode & 0o777 == 0o600


def test_bookings_survive_reordered_rows_and_a_capacity_added_later(tmp_path):
    task_file = shutil.copytree(SAMPLE_DIRECTORY, tmp_path / "salon") / SALON.name
    task_file.write_text(SALON.read_text().replace("capacity = 1", ""))
    booking = SQLiteBookingBackend(open_task(task_file), tmp_path / "b").create_booking(A1, "1")
    shutil.copy(SALON, task_file)
    header, *rows = task_file.with_name("appointments.csv").read_text().splitlines()
    task_file.with_name("appointments.csv").write_text("\n".join([header, *reversed(rows)]))
    backend = SQLiteBookingBackend(open_task(task_file), tmp_path / "b")
    assert backend.list_bookings() == [booking]
    assert backend.filter_available("appointment", ["a1", "a2", "b1"], {}, 3) == ["a2", "b1"]


@pytest.mark.parametrize(
    "statement", ["DELETE FROM bookings", "UPDATE bookings SET status = 'cancelled'"]
)
def test_documented_sql_releases_the_row(salon, tmp_path, statement):
    backend = SQLiteBookingBackend(salon, tmp_path / "b")
    backend.create_booking(A1, "1")
    run_sql(backend.path, statement)
    assert try_booking(backend, A1, "2") != "full"


def test_foreign_files_are_refused_and_unchanged(salon, town, tmp_path):
    SQLiteBookingBackend(town, tmp_path / "town")
    run_sql(SQLiteBookingBackend(salon, tmp_path / "newer").path, "PRAGMA user_version = 2")
    run_sql(tmp_path / "other", "CREATE TABLE customers (name)")
    (tmp_path / "text").write_text("name,stylist\n" * 100)
    messages = {
        "town": "of the task 'town'.* got the task 'salon'",
        "newer": "has format 2",
        "other": "not a bookings file",
        "text": "not a database",
    }
    for name, message in messages.items():
        content = (tmp_path / name).read_bytes()
        with pytest.raises(InputError, match=message):
            SQLiteBookingBackend(salon, tmp_path / name)
        assert (tmp_path / name).read_bytes() == content
    with pytest.raises(InputError, match="cannot use"):
        SQLiteBookingBackend(salon, tmp_path)


def test_deleted_file_is_an_error_and_not_an_empty_store(salon, tmp_path):
    backend = SQLiteBookingBackend(salon, tmp_path / "b")
    backend.path.unlink()
    with pytest.raises(sqlite3.OperationalError):
        backend.create_booking(A1, "1")


def test_stored_file_opens(salon, tmp_path):
    backend = SQLiteBookingBackend(
        salon, shutil.copy(SAMPLE_DIRECTORY / "bookings.sqlite", tmp_path)
    )
    [booking] = backend.list_bookings()
    assert booking[:3] == ("appointment", "B1", {"service": "shave"})
    assert try_booking(backend, B1, "1") == "full"
