"""Reads the labelled example clauses of `examples/*.toml`."""

import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import cycle

from convlab_bpl.language.nlu.clauses import (
    SLOT_ROLES,
    Clause,
    Token,
    expand_contractions,
    remove_fillers,
    split_words,
)
from convlab_bpl.language.nlu.concepts import (
    CONCEPTS,
    EXAMPLE_DIRECTORY,
    WORD_LISTS,
    Noun,
    iter_slot_nouns,
    split_list,
)
from convlab_bpl.language.nlu.values import PhraseIndex

ROLES = ("inform", "negated", "asked", "dontcare", "incidental", "maximum")
_MIN_COMMON_COUNT = 3
_PLACEHOLDER = re.compile(r"([{\[][^}\]]+)[}\]]")


def _iter_texts() -> Iterator[tuple[dict[str, str], str]]:
    for name in ("intents", "requests", "constraints", "domains"):
        sections = tomllib.loads((EXAMPLE_DIRECTORY / f"{name}.toml").read_text(encoding="utf-8"))
        for key, texts in sections.items():
            pairs = (item.split("=") for item in key.split())
            labels = {label: value for label, value in pairs if value != "none"}
            for text in re.split(r"[|\n]", texts.strip()):
                yield labels, expand_contractions(text)


@cache
def count_words() -> dict[str, int]:
    """Return the frequencies of words in the examples that imply no domain, the highest first."""
    texts = (text for labels, text in _iter_texts() if "domain" not in labels)
    words = split_words(_PLACEHOLDER.sub(" ", " ".join(texts)))
    return dict(Counter(words).most_common())


@cache
def read_common_words() -> frozenset[str]:
    """Return the words that are too common to name a value or a slot of some task."""
    counts = count_words()
    return WORD_LISTS["common"] | {word for word in counts if counts[word] >= _MIN_COMMON_COUNT}


def read_examples() -> list[Clause]:
    """Return the examples, with the labels of each clause and each symbol."""
    index = PhraseIndex(iter_slot_nouns())
    slot_nouns, examples = cycle(split_list(CONCEPTS["example_slots"])), []

    def find_nouns(text: str) -> list[Noun]:
        return [noun for match in index.find_phrases(text) for noun in match.payloads]

    for labels, text in _iter_texts():
        tokens: list[Token] = []
        for position, part in enumerate(_PLACEHOLDER.split(text)):
            if position % 2 == 0:
                tokens += map(Token, split_words(part))
                continue
            name, *marks = part[1:].split(":")
            if part[0] == "{":
                token = Token(name, name.upper())
                is_subject = name == "domain" and labels.get("role") != "negated"
                role = "inform" if is_subject else labels.get("role", "inform")
            else:
                noun = next(slot_nouns) if name == "slot" else name
                token = Token(noun, "SLOT", find_nouns(noun))
                role = SLOT_ROLES.get(labels.get("intent", ""), "incidental")
            token.labels = {"role": role}
            token.labels |= {"role" if m in ROLES else "slot": m for m in marks}
            tokens.append(token)
        clause_labels = {name: value for name, value in labels.items() if name != "role"}
        examples.append(Clause(remove_fillers(tokens), clause_labels))
    return [example for example in examples if example.tokens]
