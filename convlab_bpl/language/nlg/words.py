"""English grammar, and the words for domains and slots."""

import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from convlab_bpl.goals.text import normalize_slot_name


def load_toml(name: str) -> dict[str, Any]:
    """Return the content of this package's file `name`."""
    return tomllib.loads(Path(__file__).with_name(name).read_text(encoding="utf-8"))


class SlotWording(NamedTuple):
    """An entry of `slots.toml`, which documents the fields."""

    names: list[str] = []  # noqa: RUF012
    label: str = ""
    constraint: str = ""
    fact: str = ""
    question: str = ""
    unit: str = ""
    style: str = ""


_DATA = load_toml("slots.toml")
SLOT_WORDINGS = [SlotWording(**entry) for entry in _DATA["slots"]]
_WORDING_BY_NAME = {name: wording for wording in SLOT_WORDINGS for name in wording.names}


def _split_words(name: str) -> str:
    """Return a column's name as words, without a unit in parentheses."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|_|(?<=.)\(.*\)", " ", name).lower()
    return " ".join(words.split()).removeprefix("has ").removeprefix("is ")


def get_wording(slot: str) -> SlotWording:
    """Return the entry for `slot`, or an empty one."""
    return _WORDING_BY_NAME.get(normalize_slot_name(_split_words(slot)), SlotWording())


def format_slot(slot: str) -> str:
    """Return the English label of `slot`: "departure time" for `leaveAt`."""
    return get_wording(slot).label or _split_words(slot)


def format_noun(name: str) -> str:
    """Return a domain's name or a type as a noun: "swimming pool" for `swimmingpool`."""
    return _DATA["nouns"].get(name, name.replace("_", " "))


def format_domain(domain: str) -> str:
    """Return the noun for one entity of `domain`."""
    return make_singular(format_noun(domain))


def is_person(domain: str) -> bool:
    """Return whether the entities of `domain` are people, as for `doctor`."""
    return "doctor" in get_wording(format_domain(domain)).names


def is_plural(phrase: str) -> bool:
    """Return whether a noun phrase has a regular plural ending."""
    return " of " not in phrase and bool(re.search(r"..(?<![sui])(?<!ic|ew)s$", phrase))


def make_singular(phrase: str) -> str:
    """Return the singular of a regular plural, and any other phrase unchanged."""
    if not is_plural(phrase):
        return phrase
    return re.sub(r"(?<=[^v])ies$", "ys", re.sub(r"(ss|x|ch|sh)es$", r"\1s", phrase))[:-1]


def format_count(count: str, noun: str) -> str:
    """Return "1 night" or "2 nights"."""
    stem = re.sub(r"(?<=[^aeiou])y$", "ie", re.sub(r"(s|x|ch|sh)$", r"\1e", noun))
    plural = _DATA["plurals"].get(noun, f"{stem}s")
    return f"{count} {noun if count == '1' else plural}"


def add_article(phrase: str) -> str:
    """Return `phrase` with its indefinite article: "a hotel" or "an attraction"."""
    has_vowel_sound = re.match("(?!eu|uni|uro|us|one)[aeiou]|hour", phrase.lower())
    return f"{'an' if has_vowel_sound else 'a'} {phrase}"


def capitalize_name(name: str) -> str:
    """Return `name` as a proper noun: "The Man on the Moon"."""
    words = name.replace(" ,", ",").strip(",").split()
    return " ".join(
        word if index and word in _DATA["particles"] else word[0].upper() + word[1:]
        for index, word in enumerate(words)
    )


def join_phrases(phrases: Iterable[str], conjunction: str = "and") -> str:
    """Return `phrases` as an enumeration: "a, b and c"."""
    *leading, last = list(phrases) or [""]
    return f"{', '.join(leading)} {conjunction} {last}" if leading else last


def format_sentence(text: str) -> str:
    """Return `text` with an initial capital and final punctuation."""
    return text[0].upper() + text[1:] + ("" if text[-1] in ".?!" else ".")
