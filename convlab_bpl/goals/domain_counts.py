"""Parses the `domains` setting, which selects goals by their number of domains or by name."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from convlab_bpl.errors import InputError, make_unknown_name_error
from convlab_bpl.goals.text import normalize_text

NAMED_SPLITS = {"easy": "1", "medium": "3", "hard": "7"}


def canonicalize_split(split: str) -> str:
    """Return one spelling of a split: `7` for `Hard`, and `hotel,train` for `Train + hotel`."""
    text = normalize_text(split)
    return NAMED_SPLITS.get(text) or ",".join(sorted(set(re.split(" ?[,+] ?", text))))


def parse_domain_names(split: str, domains: Sequence[str]) -> np.ndarray | None:
    """Return the mask of the domains that `split` names, or None if it is a count or `all`."""
    names = canonicalize_split(split).split(",")
    if len(names) == 1 and names[0] not in map(normalize_text, domains):
        return None
    return get_domain_mask(names, domains)


def get_domain_mask(names: Iterable[str], domains: Sequence[str]) -> np.ndarray:
    """Mark the `domains` that are in `names`. Raise InputError for an unknown name."""
    keys, selected_keys = list(map(normalize_text, domains)), set(map(normalize_text, names))
    for name in sorted(selected_keys.difference(keys)):
        raise make_unknown_name_error("domain", name, domains)
    return np.array([key in selected_keys for key in keys])


def parse_domain_counts(split: str | int, domains: Sequence[str]) -> range | None:
    """Return the domain counts that `split` selects, or None for `all`, the task's default mix."""
    if (text := canonicalize_split(str(split))) == "all":
        return None
    match = re.fullmatch(r"(\d+)(?: *- *(\d+))?", text)
    if match and 1 <= int(match[1]) <= int(match[2] or match[1]) <= len(domains):
        return range(int(match[1]), int(match[2] or match[1]) + 1)
    if len(domains) == 1:
        raise InputError(f"domains must be 1 or all for a task with one domain, got {split!r}")
    raise InputError(
        f"domains must be a number from 1 to {len(domains)}, a range such as 1-{len(domains)}, "
        f"one of (all, {', '.join(NAMED_SPLITS)}), or names from ({', '.join(domains)}), "
        f"got {split!r}"
    )
