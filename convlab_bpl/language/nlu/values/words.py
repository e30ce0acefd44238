"""Loads the English word lists."""

import tomllib
from functools import cache
from pathlib import Path

from spellchecker import SpellChecker

WORDS, GRAMMAR = (
    tomllib.loads(Path(__file__).with_name(name).read_text(encoding="utf-8"))
    for name in ("words.toml", "grammar.toml")
)


def get_words(table: str, key: str | None = None) -> list[str]:
    """Return a list of `words.toml`: the entry `table`, or its entry `key`."""
    text = WORDS[table] if key is None else WORDS[table].get(key)
    return text.split(", ") if text else []


def invert_table(table: str) -> dict[str, str]:
    """Map each key of a table of `words.toml`, and each word of its list, to the key."""
    return {word: key for key in WORDS[table] for word in (key, *get_words(table, key))}


def get_base_unit(unit: str) -> tuple[str, float]:
    """Return the unit that `unit` converts to, and the factor."""
    base, size = WORDS["conversions"].get(unit, (unit, 1))
    return base, size


@cache
def load_word_counts() -> dict[str, int]:
    """Return the corpus count of each English word."""
    return SpellChecker().word_frequency.dictionary


COMMON_WORDS = frozenset(get_words("common"))
CURRENCIES, UNITS = invert_table("currencies"), invert_table("units")
