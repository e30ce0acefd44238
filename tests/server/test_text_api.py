"""The text API of `serve`: sessions, limits, retries, restarts and concurrent bookings."""

import os
import runpy
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import BIKES, ROOT, run_server
from salon import BOOK_COURSE, BOOK_OTTO, SALON

from convlab_bpl.assistant.backends import SQLiteBookingBackend
from convlab_bpl.errors import InputError
from convlab_bpl.server import session_store
from convlab_bpl.tasks import open_task

BENCHMARK = runpy.run_path(ROOT / "benchmarks/assistant.py")
SESSION_DIRECTORY = Path("salon-bookings.sqlite-sessions")


@pytest.fixture
def start_server(cli, monkeypatch):
    """Return a function that runs `serve` in this process, and returns a test client."""
    apps = []
    monkeypatch.setattr("convlab_bpl.server.http.run_server", lambda app, _: apps.append(app))

    def run_command(*options, task=SALON, nlu=("--nlu", "rules")):
        status, output, errors = cli("serve", "rule", "--task", task, *nlu, *options)
        assert status == 0, errors
        assert str(Path(f"{task.stem}-bookings.sqlite").resolve()) in output
        return apps[-1].test_client()

    return run_command


def create_session(client):
    return f"/sessions/{client.post('/sessions').json['session_id']}"


def post_message(client, session_url, text, turn):
    return client.post(f"{session_url}/messages", json={"text": text, "turn": turn})


def list_bookings(path="salon-bookings.sqlite"):
    return [b._asdict() for b in SQLiteBookingBackend(open_task(SALON), path).list_bookings()]


def test_session_survives_a_restart_and_a_retry_gets_the_same_reply(start_server):
    url = create_session(client := start_server())
    assert post_message(client, url, BOOK_COURSE, 0).json["pending"]["name"] == "Basics"
    reply = post_message(start_server(), url, "yes", 1).json
    assert reply["bookings"] == list_bookings() != []
    # The first server's cached session is now outdated.
    assert post_message(client, url, "yes", 1).json == reply
    assert post_message(client, url, "no", 1).status_code == 409
    assert SESSION_DIRECTORY.stat().st_mode & 0o777 == 0o700
    assert client.delete(url).status_code == 200 and not list(SESSION_DIRECTORY.iterdir())
    assert post_message(client, url, "hello", 2).status_code == 404


def test_failure_between_the_booking_and_the_save_does_not_double_it(start_server, monkeypatch):
    def fail_to_write(path, content):
        raise InputError("no space left")

    url = create_session(client := start_server())
    post_message(client, url, BOOK_COURSE, 0)
    with monkeypatch.context() as patch:
        patch.setattr(session_store, "write_atomically", fail_to_write)
        assert post_message(client, url, "yes", 1).status_code == 500
    [booking] = list_bookings()
    assert post_message(client, url, "yes", 1).json["bookings"] == list_bookings() == [booking]


def test_idle_sessions_expire_and_free_the_limit(start_server):
    client = start_server("--max-sessions", 2, "--session-timeout", 600)
    idle_url = create_session(client)
    [idle_path] = SESSION_DIRECTORY.iterdir()
    active_url = create_session(client)
    response = client.post("/sessions")
    assert response.status_code == 429 and "2 open sessions" in response.json["error"]
    os.utime(idle_path, (0, time.time() - 601))
    assert post_message(client, idle_url, "hello", 0).status_code == 404
    assert client.post("/sessions").status_code == 201
    assert post_message(client, active_url, "hello", 0).status_code == 200
    assert not idle_path.exists() and client.post("/sessions").status_code == 429


def test_invalid_and_excess_messages_are_refused(start_server, monkeypatch):
    monkeypatch.setattr(session_store, "MAX_MESSAGES", 1)
    url = create_session(client := start_server())
    bodies = [{"text": "hi"}, {"text": 3, "turn": 0}, {"text": "a" * 501, "turn": 0}, []]
    for body in [*bodies, {"text": "\ud800", "turn": 0}, {"text": "hi", "turn": -1}]:
        response = client.post(f"{url}/messages", json=body)
        assert response.status_code == 400 and response.json["error"]
    assert post_message(client, "/sessions/unknown", "hi", 0).status_code == 404
    statuses = [post_message(client, url, "hi", turn).status_code for turn in (0, 1, 0)]
    assert statuses == [200, 429, 200]


def test_token_host_and_origin_are_checked(start_server, monkeypatch):
    monkeypatch.setenv("CONVLAB_BPL_TOKEN", "secret")
    client, token = start_server(), {"Authorization": "Bearer secret"}
    headers = [{}, token | {"Host": "other.example"}, token | {"Origin": "null"}, token]
    statuses = [client.post("/sessions", headers=fields).status_code for fields in headers]
    assert statuses == [401, 403, 403, 201]


def test_act_api_needs_no_nlu_and_writes_no_file(start_server, monkeypatch):
    def fail_to_load(task, name):
        raise InputError(f"cannot download the {name}")

    monkeypatch.setattr("convlab_bpl.language.interface.load_nlu", fail_to_load)
    client = start_server(nlu=())
    response = client.post("/sessions")
    assert response.status_code == 503 and "cannot download the encoder" in response.json["error"]
    states = [{"user_action": [["inform", "appointment", "stylist", "otto"]]}]
    assert client.post("/predict", json={"states": states}).json["acts"]
    assert not list(Path().iterdir())


def test_single_domain_task_has_only_the_text_api(start_server):
    client = start_server(task=BIKES)
    assert post_message(client, create_session(client), "hello", 0).json["text"]
    assert "requires multiwoz" in client.post("/predict", json={"states": [{}]}).json["error"]


def test_one_of_50_concurrent_clients_gets_the_last_appointment(tmp_path):
    post_json, barrier = BENCHMARK["post_json"], threading.Barrier(50, timeout=300)
    options = "--task", SALON, "--nlu", "rules", "--bookings", tmp_path / "b.sqlite"

    def book_appointment(address):
        url = f"{address}sessions/{post_json(f'{address}sessions')['session_id']}/messages"
        pending = post_json(url, text=BOOK_OTTO, turn=0)["pending"]
        barrier.wait()
        assert pending["name"] == "B1"
        return post_json(url, text="yes", turn=1)["bookings"]

    with run_server("serve", "rule", *options) as address, ThreadPoolExecutor(50) as executor:
        [bookings] = filter(None, executor.map(book_appointment, [address] * 50))
    assert bookings == list_bookings(tmp_path / "b.sqlite")


def test_killed_server_loses_and_doubles_no_booking(tmp_path):
    result = BENCHMARK["measure_kills"](tmp_path, kill_count=2)
    assert result["confirmed"] >= 2 and (result["lost"], result["doubled"]) == (0, 0)
