"""Suggests a correction for a name that is not among a table's values."""

from collections.abc import Sequence

_MIN_SIMILARITY = 60


def format_suggestion(text: str, candidates: Sequence[str]) -> str:
    """Return a space and a sentence with the candidate closest to `text`, or "" if none is close.

    Unlike `make_unknown_name_error`, this suits a million candidates.
    """
    from rapidfuzz import fuzz, process

    match = process.extractOne(
        text, candidates, scorer=fuzz.ratio, processor=str.lower, score_cutoff=_MIN_SIMILARITY
    )
    return f" Did you mean {match[0]!r}?" if match else ""
