"""A study's SQLite file, with one row per trial, committed after each request."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from convlab_bpl.errors import InputError, check_format
from convlab_bpl.migrations.study import recover_pairs, upgrade_answer

# By goal index and policy index: the dialogue of the first policy, and that of the indexed one.
Pairs: TypeAlias = Mapping[tuple[int, int], list[Any]]

FORMAT = 3
FILE_NAME = "study.sqlite"
# The number of participants who compare each pair of dialogues.
VOTES_PER_PAIR = 3
_SCHEMA = """
CREATE TABLE IF NOT EXISTS study (design TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS trials (
    id TEXT PRIMARY KEY,
    participant TEXT NOT NULL,
    touched REAL NOT NULL,  -- the time of the assignment, the last message or the answer
    goal INTEGER NOT NULL,
    domains INTEGER NOT NULL,
    policy INTEGER NOT NULL,  -- in a comparison, the one that the first is set against
    swapped INTEGER NOT NULL DEFAULT 0,
    content TEXT NOT NULL,  -- JSON: the goal in words, and the turns
    answer TEXT  -- JSON
);
CREATE INDEX IF NOT EXISTS by_participant ON trials (participant);
CREATE TABLE IF NOT EXISTS pairs (
    goal INTEGER NOT NULL,
    policy INTEGER NOT NULL,
    dialogues TEXT NOT NULL,  -- JSON
    PRIMARY KEY (goal, policy)
);
"""


class StudyFile:
    """A stored study: its `design` (mode, methods, goals and provenance), pairs and trials."""

    def __init__(self, path: Path, design: dict[str, Any] | None = None) -> None:
        """Open `path`. With `design`, first create or upgrade the file and store that design."""
        self.path, self._mode = path, "rwc" if design else "rw"
        with self.open_transaction() as db:
            [[version]] = db.execute("PRAGMA user_version")
            check_format(path, version or FORMAT, FORMAT)  # a new file has 0
            self.format: int = FORMAT if design else version
            if design:
                pairs = _read_pairs(db) if version else {}
                db.executescript(f"BEGIN; {_SCHEMA} PRAGMA user_version = {FORMAT};")
                db.execute("DELETE FROM study")
                db.execute("INSERT INTO study VALUES (?)", [json.dumps(design)])
                _insert_pairs(db, pairs)
            self.design: dict[str, Any] = json.loads(
                db.execute("SELECT * FROM study").fetchone()[0]
            )

    @contextmanager
    def open_transaction(self) -> Iterator[sqlite3.Connection]:
        """Yield a connection that commits on exit, or rolls back after an exception."""
        uri = f"{self.path.resolve().as_uri()}?mode={self._mode}"
        try:
            with closing(sqlite3.connect(uri, timeout=30, uri=True)) as db, db:
                db.row_factory = sqlite3.Row
                yield db
        except sqlite3.Error as error:
            raise InputError(f"cannot use the study {self.path}: {error}") from error

    def add_pairs(self, pairs: Pairs) -> None:
        """Store the dialogues of each pair. A pair that is already stored is unchanged."""
        with self.open_transaction() as db:
            _insert_pairs(db, pairs)

    def get_pairs(self) -> Pairs:
        """Return the simulated dialogues of each pair. A `talk` study has none."""
        with self.open_transaction() as db:
            return _read_pairs(db)

    def get_identical_pairs(self) -> list[dict[str, Any]]:
        """Return the `goal` and `method` of each pair of equal dialogues, which is a draw."""
        return [
            {"goal": goal, "method": self.design["methods"][policy]}
            for (goal, policy), (first, second) in self.get_pairs().items()
            if first == second
        ]

    def get_answers(self) -> list[dict[str, Any]]:
        """Return each answered trial with its method and turns, in order of submission.

        In a comparison, `counted` marks the first VOTES_PER_PAIR votes on a non-identical pair.
        """
        with self.open_transaction() as db:
            query = "SELECT * FROM trials WHERE answer IS NOT NULL ORDER BY touched, rowid"
            rows = db.execute(query).fetchall()
        answers = [
            {key: row[key] for key in ("participant", "goal", "domains", "swapped")}
            | {"method": self.design["methods"][row["policy"]]}
            | upgrade_answer(json.loads(row["answer"]))
            | json.loads(row["content"])
            for row in rows
        ]
        if self.design["mode"] == "compare":
            identical = {(pair["goal"], pair["method"]) for pair in self.get_identical_pairs()}
            vote_counts = Counter[tuple[int, str]]()
            for answer in answers:
                pair = answer["goal"], answer["method"]
                vote_counts[pair] += 1
                answer["counted"] = vote_counts[pair] <= VOTES_PER_PAIR and pair not in identical
        return answers


def _read_pairs(db: sqlite3.Connection) -> Pairs:
    if (pairs := recover_pairs(db)) is not None:
        return pairs
    rows = db.execute("SELECT goal, policy, dialogues FROM pairs")
    return {(goal, policy): json.loads(dialogues) for goal, policy, dialogues in rows}


def _insert_pairs(db: sqlite3.Connection, pairs: Pairs) -> None:
    rows = ((*pair, json.dumps(dialogues)) for pair, dialogues in pairs.items())
    db.executemany("INSERT OR IGNORE INTO pairs VALUES (?, ?, ?)", rows)
