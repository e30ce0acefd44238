"""Reads studies of formats 1 and 2, which have no `pairs` table, provenance or confirmations."""

import json
from collections.abc import Callable, Mapping
from sqlite3 import Connection
from typing import Any

# Formats 1 and 2 drew their test goals from this version of the goal split.
_SPLIT_VERSION = 1
# The successor of their built-in matcher, which they recorded as None.
_BUILT_IN_NLU = "rules"


def recover_pairs(db: Connection) -> dict[tuple[int, int], list[Any]] | None:
    """Return the dialogues of each pair as first displayed, or None if `db` has a `pairs` table."""
    [[study_format, design]] = db.execute("SELECT * FROM pragma_user_version, study")
    if study_format >= 3:
        return None
    pairs: dict[tuple[int, int], list[Any]] = {}
    if json.loads(design)["mode"] == "compare":
        query = "SELECT goal, policy, content FROM trials ORDER BY rowid"
        for goal, policy, content in db.execute(query):
            pairs.setdefault((goal, policy), json.loads(content)["turns"])
    return pairs


def recover_provenance(
    design: Mapping[str, Any], study_format: int, data_hashes: Mapping[str, str]
) -> dict[str, Any]:
    """Return the provenance that `design` stores, or else the fields that it implies.

    The data files were not hashed, so `data_hashes` of the current files stand in for them. The
    hash of a ConvLab-2 checkpoint was that of its conversion, which differs in each release.
    """
    return design.get("provenance") or {
        "settings": {"nlu": design.get("nlu") or _BUILT_IN_NLU, "user.name": "agenda"},
        "data": dict(data_hashes),
        "weights": {
            f"number {index + 1}": digest
            for index, digest in enumerate(design["policies"])
            if not design["methods"][index].startswith("convlab2:")
        },
        "code": {},
        "packages": [{"version": f"0.{study_format}.0", "source_hash": None}],
        "is_partial": True,
    }


def has_goal_mismatch(
    design: Mapping[str, Any], list_goal_sets: Callable[[int, int], list[Any]]
) -> bool:
    """Return whether a study without provenance has goals that the current inputs cannot produce.

    Its goals are the only record of the task, its tables and `domains`.

    Args:
        list_goal_sets: Maps a split version and a goal count to the possible lists of goals.
    """
    goals = design["goals"]
    return "provenance" not in design and goals not in list_goal_sets(_SPLIT_VERSION, len(goals))


def upgrade_trial(content: Mapping[str, Any], paraphrase: Callable[[Any], str]) -> dict[str, Any]:
    """Return the content of a `talk` trial with every key of format 3.

    Format 1 stored only a reply's text, so its turns get `bookings` = None, and `paraphrase` of
    their user acts. Formats 1 and 2 set `over` after a goodbye too, where format 3 sets `ended`.
    """
    defaults = {"bookings": None, "pending": None, "approved": False}
    turns = [
        turn if "approved" in turn else defaults | {"understood": paraphrase(turn["heard"])} | turn
        for turn in content["turns"]
    ]
    is_over = content.get("left") == 0
    ended = content.get("ended", content.get("over", False) != is_over)
    return {**content, "turns": turns, "left": content.get("left"), "over": is_over, "ended": ended}


def upgrade_answer(answer: dict[str, Any]) -> dict[str, Any]:
    """Return `answer` with a `verdict` if it is a rating. The ratings of format 1 have none."""
    return {"verdict": None} | answer if "score" in answer else answer
