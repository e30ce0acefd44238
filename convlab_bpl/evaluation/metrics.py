"""The evaluation metrics: their keys in results, and their display format."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np


class Score(NamedTuple):
    """The label and the number of decimal places of a score in tables and figures."""

    label: str
    digits: int = 3


# The means of the episode result fields with these names.
EPISODE_SCORES = {
    "success": Score("success"),
    "strict_success": Score("strict success"),
    "complete": Score("complete"),
    "inform_precision": Score("inform precision"),
    "inform_recall": Score("inform recall"),
    "inform_f1": Score("inform F1"),
    "book_rate": Score("book rate"),
}
SCORES = EPISODE_SCORES | {
    "turns": Score("turns", 1),
    "reward": Score("reward", 1),
    "ceiling": Score("solvable goals"),
}
# The scores in each row of a learning curve, and in reports.
CURVE_SCORES = {
    name: SCORES[name] for name in ("success", "strict_success", "inform_f1", "reward", "turns")
}

# The fields of CHANNEL_STATE that a result's `text` has as totals, and the labels of those shown.
CHANNEL_COUNTS = {
    "user_turns": "",
    "misread_turns": "",
    "messages": "",
    "corpus_messages": "",
    "clarifications": "clarifying questions",
    "transactions": "approved transactions",
    "rejected_transactions": "rejected read-backs",
    "wrong_bookings": "wrong bookings",
}
CHANNEL_RATES = {"misread_rate": "misread turns", "corpus_rate": "messages with a corpus sentence"}


def has_channel_counts(results: np.ndarray) -> bool:
    """Return whether episode `results` have the fields in CHANNEL_COUNTS."""
    return CHANNEL_COUNTS.keys() <= set(results.dtype.names or ())


def summarize_channel(counts: Mapping[str, int]) -> dict[str, Any]:
    """Return a result's `text` entry from the totals `counts`. It is empty without messages."""
    if not counts.get("messages"):
        return {}
    rates = {
        "misread_rate": counts["misread_turns"] / counts["user_turns"],
        "corpus_rate": counts["corpus_messages"] / counts["messages"],
    }
    return {"text": rates | dict(counts)}
