"""Measures the assistant as its tables and bookings grow, and kills its server while it books.

python benchmarks/assistant.py [--nlu NAME] [--kills N]

Times are CPU times, so they exclude the wait for the disk. Each size runs in a new process.
"""

import argparse
import gc
import json
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from http.client import HTTPException
from multiprocessing import get_context
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from convlab_bpl import Assistant
from convlab_bpl.assistant.backends import Booking, SQLiteBookingBackend
from convlab_bpl.tasks import open_task

TASK_FILE = """
[domains.appointment]
table = "appointments.csv"
constraints = ["doctor", "day"]
requests = ["room"]
details = { visit = ["first visit", "follow-up"] }
"""
DOCTORS = ("Abbott", "Baker", "Chen", "Diaz")
DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday")
MESSAGES = ("I need an appointment with Baker on Tuesday", "Book it, for a first visit", "yes")
# Row count and booking count. The bookings fill the first rows, which an offer must skip.
SIZES = ((1_000, 0), (10_000, 0), (100_000, 0), (100_000, 5_000), (100_000, 50_000))
# The NLU caches embeddings, so repeated MESSAGES understate the time of a new sentence.
NEW_MESSAGES = [
    f"I would like an appointment because my {part} has been {symptom} for a while"
    for part in ("knee", "back", "ear", "wrist", "ankle")
    for symptom in ("sore", "stiff", "swollen", "itchy")
]
SESSION_COUNT, CLIENT_COUNT = 20, 4


def write_task(directory, row_count, capacity=None):
    """Write a task of `row_count` appointments, and return its file."""
    rows = (f"S{row},{DOCTORS[row % 4]},{DAYS[row % 5]},{row % 9}" for row in range(row_count))
    (directory / "appointments.csv").write_text("\n".join(["name,doctor,day,room", *rows]))
    (path := directory / "surgery.toml").write_text(
        TASK_FILE + f"capacity = {capacity}" * bool(capacity)
    )
    return path


def run_session(assistant):
    """Book one appointment. Return the session and the seconds of each reply."""
    session, seconds = assistant.create_session(), []
    for text in MESSAGES:
        start = time.process_time()
        reply = session.send_message(text)
        seconds.append(time.process_time() - start)
    assert len(reply.bookings) == 1, reply
    return session, seconds


def measure_size(row_count, booking_count, nlu):
    """Return the load time, reply times and memory of an assistant with a bookings file."""
    with tempfile.TemporaryDirectory() as directory:
        task_file, path = write_task(Path(directory), row_count, 1), Path(directory, "b.sqlite")
        SQLiteBookingBackend(open_task(task_file), path).replace_bookings(
            Booking("appointment", f"s{row}", {"visit": "follow-up"}, f"R{row}")
            for row in range(booking_count)
        )
        start = time.process_time()
        assistant = Assistant.from_pretrained("rule", nlu, path, task=task_file)
        load_seconds = time.process_time() - start
        session, _ = run_session(assistant)  # loads the compiled kernels
        seconds = [value for _ in range(SESSION_COUNT) for value in run_session(assistant)[1]]
        start = time.process_time()
        assistant.restore_session(session.get_state())
        restore_seconds, start = time.process_time() - start, time.process_time()
        for text in NEW_MESSAGES:
            assistant.create_session().send_message(text)
        new_text_seconds = (time.process_time() - start) / len(NEW_MESSAGES)
        tracemalloc.start()
        sessions = [run_session(assistant)[0] for _ in range(SESSION_COUNT)]
        gc.collect()
        return {
            "rows": row_count,
            "bookings": booking_count,
            "load_s": round(load_seconds, 2),
            "median_reply_ms": round(1e3 * statistics.median(seconds), 1),
            "max_reply_ms": round(1e3 * max(seconds), 1),
            "new_text_ms": round(1e3 * new_text_seconds, 1),
            "restore_ms": round(1e3 * restore_seconds, 1),
            "session_kib": tracemalloc.get_traced_memory()[0] // len(sessions) // 1024,
            "process_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        }


def post_json(url, **body):
    """Post `body` to a server of this machine, and return the response's JSON."""
    request = Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with build_opener(ProxyHandler({})).open(request, timeout=300) as response:
        return json.load(response)


@dataclass
class Client:
    """Books in one session after another. After a connection error it repeats its request."""

    references: list
    session_id: str = ""
    turn: int = 0

    def run_sessions(self, address, has_booked, is_last_server):
        """Continue until the server dies, or on the last server until the session is complete."""
        try:
            while self.session_id or not is_last_server:
                self._send_request(address, has_booked)
        except (OSError, HTTPException) as error:
            if is_last_server or isinstance(error, HTTPError):
                raise

    def _send_request(self, address, has_booked):
        if not self.session_id:
            self.session_id, self.turn = post_json(f"{address}sessions")["session_id"], 0
            return
        url = f"{address}sessions/{self.session_id}/messages"
        reply = post_json(url, text=MESSAGES[self.turn], turn=self.turn)
        self.turn += 1
        if self.turn == len(MESSAGES):
            [booking], self.session_id = reply["bookings"], ""
            self.references.append(booking["reference"])
            has_booked.set()


def measure_kills(directory, kill_count):
    """Kill a server with SIGKILL while clients book, and compare its file with their references.

    The task has no capacity, so that only idempotency prevents a double booking. `interrupted`
    counts the bookings that were stored, but whose reply a kill prevented.
    """
    task_file, path = write_task(directory, 20), directory / "bookings.sqlite"
    command = [sys.executable, "-m", "convlab_bpl", "serve", "rule", "--task", task_file]
    command += ["--nlu", "rules", "--bookings", path, "--port", "0", "--max-sessions", "100000"]
    backend, rng = SQLiteBookingBackend(open_task(task_file), path), random.Random(0)
    confirmed, interrupted = [], set()
    clients = [Client(confirmed) for _ in range(CLIENT_COUNT)]
    for is_last in [False] * kill_count + [True]:
        has_booked = threading.Event()
        with (
            subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
            ThreadPoolExecutor(CLIENT_COUNT) as executor,
        ):
            try:
                address = next(line for line in server.stdout if "Listening" in line).split()[-1]
                futures = [
                    executor.submit(client.run_sessions, address, has_booked, is_last)
                    for client in clients
                ]
                if not is_last:
                    has_booked.wait(120)
                    time.sleep(rng.uniform(0, 0.3))
                    server.kill()
                for future in futures:
                    future.result()
            finally:
                server.kill()
        stored = {booking.reference for booking in backend.list_bookings()}
        interrupted |= stored - set(confirmed)
    return {
        "kills": kill_count,
        "confirmed": len(confirmed),
        "interrupted": len(interrupted),
        "lost": len(set(confirmed) - stored),
        "doubled": len(stored - set(confirmed)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nlu", default="encoder")
    parser.add_argument("--kills", type=int, default=20)
    arguments = parser.parse_args()
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as executor:
        for size in SIZES:
            print(executor.submit(measure_size, *size, arguments.nlu).result(), flush=True)
    with tempfile.TemporaryDirectory() as directory:
        print(measure_kills(Path(directory), arguments.kills))


if __name__ == "__main__":
    main()
