"""The SQLite database of bookings: its schema, its validation and its transactions."""

import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path

from convlab_bpl.core.atomic import create_directory
from convlab_bpl.errors import InputError, check_format
from convlab_bpl.tasks.base import Task

FORMAT = 1
_APPLICATION_ID = int.from_bytes(b"BPLB")
_LOCK_TIMEOUT_SECONDS = 30
_SCHEMA = (
    "CREATE TABLE metadata (task TEXT NOT NULL, period_choices TEXT NOT NULL)",
    """CREATE TABLE bookings (
        reference TEXT PRIMARY KEY,
        domain TEXT NOT NULL,
        name TEXT NOT NULL,
        slots TEXT NOT NULL,  -- JSON
        status TEXT NOT NULL DEFAULT 'confirmed' CHECK (status IN ('confirmed', 'cancelled')),
        created_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
    )""",
    """CREATE TABLE occupancy (
        domain TEXT, name TEXT, period TEXT, reference TEXT,
        PRIMARY KEY (domain, name, period, reference)
    ) WITHOUT ROWID""",
    "CREATE INDEX occupancy_by_reference ON occupancy (reference)",
    """CREATE TABLE requests (
        idempotency_key TEXT PRIMARY KEY, request TEXT NOT NULL, reference TEXT NOT NULL
    )""",
    # Triggers, so that a booking that is cancelled or deleted with SQL also releases its row.
    """CREATE TRIGGER release_cancelled AFTER UPDATE ON bookings WHEN new.status = 'cancelled'
        BEGIN DELETE FROM occupancy WHERE reference = old.reference; END""",
    """CREATE TRIGGER release_deleted AFTER DELETE ON bookings
        BEGIN DELETE FROM occupancy WHERE reference = old.reference; END""",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
)


class BookingFile:
    """The bookings of `task` at `path`, or in memory if it is None. A new file has mode 0600."""

    def __init__(self, task: Task, path: str | Path | None) -> None:
        self.path = None if path is None else Path(path).expanduser().resolve()
        self._lock, self._memory_connection = threading.Lock(), None
        if not self.path:
            self._memory_connection = sqlite3.connect(":memory:", check_same_thread=False)
            weakref.finalize(self, self._memory_connection.close)
        try:
            if self.path:
                create_directory(self.path.parent)
                with suppress(FileExistsError):
                    self.path.touch(0o600, exist_ok=False)
            with self.open_transaction() as db:
                if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                    self._create_tables(db, task)
                self._check_contents(db, task)
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"cannot use {self.path} for bookings: {error}") from error

    @contextmanager
    def open_transaction(self) -> Iterator[sqlite3.Connection]:
        """Yield a connection with the write lock. It commits on exit, or rolls back on an error."""
        # A connection per transaction is safe after a fork, and fails if the file was deleted.
        memory = self._memory_connection
        with (
            self._lock,
            nullcontext(memory) if memory else closing(self._open_connection()) as db,
            db,
        ):
            db.execute("BEGIN IMMEDIATE")
            yield db

    def _open_connection(self) -> sqlite3.Connection:
        assert self.path
        db = sqlite3.connect(f"{self.path.as_uri()}?mode=rw", _LOCK_TIMEOUT_SECONDS, uri=True)
        # EXTRA also syncs the deletion of the journal, which is the commit.
        db.execute("PRAGMA synchronous = EXTRA")
        return db

    def _create_tables(self, db: sqlite3.Connection, task: Task) -> None:
        if self.path:
            self.path.chmod(0o600)  # the file may have existed, but empty
        for statement in _SCHEMA:
            db.execute(statement)
        db.execute("INSERT INTO metadata VALUES (?, '{}')", [task.name])

    def _check_contents(self, db: sqlite3.Connection, task: Task) -> None:
        query = "SELECT * FROM pragma_application_id, pragma_user_version"
        [[application_id, version]] = db.execute(query)
        if application_id != _APPLICATION_ID:
            raise InputError(f"{self.path} is a SQLite database, but not a bookings file")
        check_format(self.path, version, FORMAT)
        [[task_name]] = db.execute("SELECT task FROM metadata")
        rows = db.execute("SELECT DISTINCT domain FROM bookings WHERE status = 'confirmed'")
        domains = sorted(domain for [domain] in rows)
        if task_name != task.name or not set(domains) <= set(task.ontology.domains):
            raise InputError(
                f"{self.path} has the bookings of the task {task_name!r} in the domains {domains}, "
                f"got the task {task.name!r} with the domains {list(task.ontology.domains)}. "
                "Use another file"
            )
