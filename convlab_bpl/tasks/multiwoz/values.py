"""Encodes MultiWOZ slot values in the spellings of the corpus, ConvLab-2's trackers and users."""

import re
from collections.abc import Iterable

from convlab_bpl.goals import Ontology
from convlab_bpl.goals.text import normalize_text
from convlab_bpl.simulation.multi_domain.schema import DONT_CARE, OUT_OF_VOCABULARY
from convlab_bpl.tasks.act_names import DONTCARE_SYNONYMS
from convlab_bpl.tasks.multiwoz.schema import (
    DAY,
    DOMAINS,
    INTERNET,
    PARKING,
    PEOPLE,
    SLOTS,
    STARS,
    STAY,
    WEEK,
)

ALIASES = dict.fromkeys(DONTCARE_SYNONYMS, "dontcare") | {
    "not mentioned": "",
    "center": "centre",
    "guest house": "guesthouse",
}
_NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_ABBREVIATIONS = {
    r"\bb ?(&|and) ?b\b": "bed and breakfast",
    "&": " and ",
    r"\bst\b": "saint",
    r"^the ": "",
    r"(?<=\w) (restaurant|hotel|guest ?house)$": "",
}
# A shorter key is within one edit of unrelated words, as "north" is of "worth".
_MIN_FUZZY_LENGTH, _LETTERS_PER_TYPO = 8, 12


def split_alternatives(text: str) -> list[str]:
    """Split a corpus value: `cheap|moderate` means either, and `cheap>moderate` a preference."""
    return re.split(r"[|>]", text)


class ValueEncoder:
    """Encodes slot values, allowing for abbreviations, number words and typos.

    `known_values` has the (domain, slot, value) triples that approximate matches resolve to.
    """

    def __init__(self, ontology: Ontology, known_values: Iterable[tuple[str, str, str]]) -> None:
        self._ontology = ontology
        self._values_by_key: dict[tuple[int, int], dict[str, str]] = {}
        for domain, slot, value in known_values:
            values = self._values_by_key.setdefault((DOMAINS.index(domain), SLOTS.index(slot)), {})
            values.setdefault(_make_lookup_key(value), value)

    def encode_value(self, domain: int, slot: int, text: str) -> int:
        """Return the code of the value that `text` denotes, or OUT_OF_VOCABULARY."""
        vocabulary = self._ontology.vocabulary
        # In the corpus's acts, an amenity without a value means "yes".
        if slot in (PARKING, INTERNET) and normalize_text(text) in ("none", "free"):
            text = "yes"
        code = vocabulary.get(self._ontology.normalize_value(SLOTS[slot], text), OUT_OF_VOCABULARY)
        if code == OUT_OF_VOCABULARY and (
            canonical_value := self._find_canonical_value(domain, slot, normalize_text(text))
        ):
            return vocabulary.get(canonical_value, OUT_OF_VOCABULARY)
        return code

    def is_literal(self, domain: int, slot: int, text: str) -> bool:
        """Return whether `text` is a known value, and not a reference such as "the same day"."""
        code = self.encode_value(domain, slot, text)
        return code == DONT_CARE or code >= self._ontology.vocabulary.get("00:00", 0)

    def _find_canonical_value(self, domain: int, slot: int, text: str) -> str | None:
        if slot in (PEOPLE, STAY, STARS):
            count = re.sub(r"[ -](people|persons?|nights?|days?|stars?)$", "", text)
            return str(_NUMBERS.index(count)) if count in _NUMBERS else count
        if slot == DAY:
            return next((day for day in WEEK if len(text) > 2 and day.startswith(text)), None)
        values, key = self._values_by_key.get((domain, slot), {}), _make_lookup_key(text)
        if key in values or len(key) < _MIN_FUZZY_LENGTH:
            return values.get(key)
        from rapidfuzz import distance, process

        max_edits = 1 + len(key) // _LETTERS_PER_TYPO
        matches = process.extract(
            key, list(values), scorer=distance.OSA.distance, score_cutoff=max_edits
        )
        return values[matches[0][0]] if len(matches) == 1 else None


def _make_lookup_key(text: str) -> str:
    """Return a key that is equal for `The Alexander B&B` and `alexander bed and breakfast`."""
    text = normalize_text(text)
    for pattern, replacement in _ABBREVIATIONS.items():
        text = re.sub(pattern, replacement, text)
    return re.sub(r"\W", "", text)
