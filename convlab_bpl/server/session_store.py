"""The text server's sessions. Each is saved after every message, so it survives a restart."""

import hashlib
import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary

from convlab_bpl.assistant.assistant import Assistant
from convlab_bpl.assistant.session import Reply, Session
from convlab_bpl.core.atomic import write_atomically
from convlab_bpl.errors import InputError

MAX_MESSAGES = 200
_CLEANUP_INTERVAL_SECONDS = 60
# A live session's memory grows with the tables, so only the most recent ones stay loaded.
_MAX_CACHED_SESSIONS = 100


class SessionNotFoundError(Exception):
    """The session does not exist, has expired or cannot be restored."""


class SessionLimitError(Exception):
    """The store has `max_sessions` sessions, or a session has MAX_MESSAGES messages."""


class SessionStore:
    """Keeps each session as a JSON file in `directory`, whose mtime is its last activity."""

    def __init__(
        self, assistant: Assistant, directory: Path, max_sessions: int, timeout_seconds: float
    ) -> None:
        self._assistant, self._directory = assistant, directory
        self._max_sessions, self._timeout_seconds = max_sessions, timeout_seconds
        # By file content, so a session that another server has continued is restored again.
        self._cache: dict[bytes, Session] = {}
        self._session_locks: WeakValueDictionary[Path, threading.Lock] = WeakValueDictionary()
        self._lock = threading.Lock()
        try:
            directory.mkdir(0o700, parents=True, exist_ok=True)
            directory.chmod(0o700)
            self._delete_expired_sessions()
        except OSError as error:
            raise InputError(f"cannot use {directory} for sessions: {error.strerror}") from error

    def create_session(self) -> str:
        """Return the ID of a new session."""
        session = self._assistant.create_session()
        with self._lock:
            if self._session_count >= self._max_sessions or time.monotonic() > self._next_cleanup:
                self._delete_expired_sessions()
            if self._session_count >= self._max_sessions:
                raise SessionLimitError(f"the limit is {self._max_sessions:,} open sessions")
            _save_session(self._get_path(session.id), session)
            self._session_count += 1
        return session.id

    def send_message(self, session_id: str, text: str, turn: int) -> Reply:
        """Answer a message, and save the session before returning the reply.

        If the process dies before the save, a retry repeats the back end's idempotency key.
        """
        with self._lock_session(session_id) as path:
            session = self._load_session(path)
            if turn == session.turn_count >= MAX_MESSAGES:
                raise SessionLimitError(f"the limit is {MAX_MESSAGES} messages in a session")
            reply = session.send_message(text, turn)
            content = _save_session(path, session)
            with self._lock:
                self._cache[content] = session
                if len(self._cache) > _MAX_CACHED_SESSIONS:
                    del self._cache[next(iter(self._cache))]
            return reply

    def delete_session(self, session_id: str) -> None:
        """Delete a session. Its bookings stand."""
        with self._lock_session(session_id) as path:
            path.unlink(missing_ok=True)

    def _get_path(self, session_id: str) -> Path:
        return self._directory / f"{hashlib.sha256(session_id.encode()).hexdigest()}.json"

    @contextmanager
    def _lock_session(self, session_id: str) -> Iterator[Path]:
        """Yield the session's path. Renew its timeout first, so it cannot expire meanwhile."""
        path, session_lock = self._get_path(session_id), None
        with self._lock, suppress(FileNotFoundError):
            if not self._is_expired(path):
                os.utime(path)
                session_lock = self._session_locks.setdefault(path, threading.Lock())
        if not session_lock:
            raise SessionNotFoundError("the session does not exist or has expired")
        with session_lock:
            yield path

    def _load_session(self, path: Path) -> Session:
        """Take the session out of the cache, to which it returns only after it is saved."""
        try:
            content = path.read_bytes()
            with self._lock:
                session = self._cache.pop(content, None)
            return session or self._assistant.restore_session(json.loads(content))
        except (FileNotFoundError, ValueError) as error:
            raise SessionNotFoundError("the session can no longer be restored") from error

    def _is_expired(self, path: Path) -> bool:
        return time.time() - path.stat().st_mtime > self._timeout_seconds

    def _delete_expired_sessions(self) -> None:
        """Also recount the sessions, including those of other servers on this directory."""
        self._session_count = 0
        # The pattern also matches the temporary file of an interrupted save.
        for path in self._directory.glob(f"*{'[0-9a-f]' * 64}.json*"):
            with suppress(FileNotFoundError):
                if self._is_expired(path):
                    path.unlink()
                elif path.suffix == ".json":
                    self._session_count += 1
        self._next_cleanup = time.monotonic() + _CLEANUP_INTERVAL_SECONDS


def _save_session(path: Path, session: Session) -> bytes:
    """Write `session` to `path`, and return the content."""
    content = json.dumps(session.get_state()).encode()
    try:
        write_atomically(path, content)
    except InputError as error:  # the server's fault, so it must not become status 400
        raise OSError(str(error)) from error
    return content
