"""Tokenizes text, and finds known phrases in it despite case, accents, plurals and typos."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate
from typing import Generic, NamedTuple, TypeAlias, TypeVar

import regex
from rapidfuzz import process
from rapidfuzz.distance import OSA

from convlab_bpl.language.nlu.values.words import COMMON_WORDS, WORDS, load_word_counts

T = TypeVar("T")
# The cost, the index of the last token, and the stem or key.
_Reading: TypeAlias = tuple[int, int, str]

_WORD_CACHE_SIZE = 2**14
_MIN_TYPO_LENGTH, _MIN_TWO_TYPO_LENGTH = 4, 9
# The cost of a word's reading. A typo that is itself an English word is accepted only in a phrase
# of several words and at least _MIN_CONFIRMING_LENGTH letters.
_EXACT, _TYPO, _REAL_WORD_TYPO = range(3)
_MIN_CONFIRMING_LENGTH = 12
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_TOKEN = regex.compile(
    rf"""(?V1x)
    [apAP]\.[ ]?[mM]\b\.? | [a-zA-Z]{{0,2}}\$ | [<>]=               # p.m., US$ or <=
    | (?:(?<![\w)%]|\d[ ])[-\u2212])?                               # a number's sign,
      (?:\d{{1,3}}(?:[ \xa0\u202f]\d{{3}})+\b | \d+)                # its digits, as in 1 200,
      (?:[.,:'\u2019h]\d+)*                                         # and decimals or minutes
    | [{_UNSPACED}]\p{{M}}*                                         # one unspaced character
    | \p{{L}}(?:[\w--[_{_UNSPACED}]] | ['\u2019](?=\p{{L}}))*[+\#]* # a word, such as C++
    | (?!(?<=\w)-\p{{L}})\S                                         # any symbol but a hyphen
    """
)
# Accents, apostrophes, and the dots of "p.m.".
_IGNORED_MARKS = regex.compile(r"[\u0300-\u036f'\u2019]|(?<=^[ap])\. ?(?=m)|(?<=^[ap]\. ?m)\.")
# "North. Indian" and "north, Indian" are two values, and "Pizza Hut, Fen Ditton" is one.
_BOUNDARY = regex.compile(r"(?i)\w{3}(?<!mrs|prof) ?\. |^\S+ ?, \S+$")
_PLURAL_ENDING = regex.compile(r"(?<=ch|sh|x|ss)es$|(?<=..)ies?$|(?<=.[^s])s$")


class Token(NamedTuple):
    """A folded word, number or symbol, and its character span."""

    word: str
    start: int
    stop: int


class PhraseMatch(NamedTuple, Generic[T]):
    """The character span of a phrase, with the payloads of all phrases that it matches."""

    start: int
    stop: int
    payloads: list[T]
    is_fuzzy: bool


def normalize_text(text: str) -> str:
    """Return `text` case-folded, without accents and apostrophes, and with single spaces."""
    return " ".join(_IGNORED_MARKS.sub("", unicodedata.normalize("NFKD", text).casefold()).split())


_normalize_word = lru_cache(_WORD_CACHE_SIZE)(normalize_text)


def split_tokens(text: str) -> list[Token]:
    """Split `text`. In a script without spaces, each character is a token."""
    return [Token(_normalize_word(match[0]), *match.span()) for match in _TOKEN.finditer(text)]


def select_disjoint_spans(spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return a sorted, disjoint subset of `spans`, which are in order of priority."""
    selected, used_offsets = [], set[int]()
    for span in spans:
        if used_offsets.isdisjoint(range(*span)):
            used_offsets.update(range(*span))
            selected.append(span)
    return sorted(selected)


class Speller:
    """Corrects typos to words of `vocabulary`, unless one of `rivals` is as near."""

    def __init__(self, vocabulary: Iterable[str], rivals: frozenset[str] = COMMON_WORDS) -> None:
        self.vocabulary, self._rivals = set(vocabulary), rivals
        self._buckets = defaultdict(list)  # by first letter and length
        for word in sorted(filter(str.isalpha, self.vocabulary | rivals)):
            self._buckets[word[0], len(word)].append(word)

    def find_corrections(self, word: str) -> list[str]:
        """Return the nearest words with the same first letter as `word`."""
        if len(word) < _MIN_TYPO_LENGTH or word in self.vocabulary or not word.isalpha():
            return []
        limit = 2 if len(word) >= _MIN_TWO_TYPO_LENGTH else 1
        lengths = range(max(len(word) - limit, _MIN_TYPO_LENGTH), len(word) + limit + 1)
        words = [other for length in lengths for other in self._buckets.get((word[0], length), ())]
        matches = process.extract(word, words, scorer=OSA.distance, score_cutoff=limit)
        nearest = [match for match, distance, _ in matches if distance == matches[0][1]]
        return nearest if self._rivals.isdisjoint(nearest) else []

    def correct_word(self, word: str) -> str:
        """Return the nearest word, or else `word`. An English word is never corrected."""
        return word if word in load_word_counts() else next(iter(self.find_corrections(word)), word)


@lru_cache(_WORD_CACHE_SIZE)
def _get_stem(word: str) -> str:
    """Return the part of a phrase's key for `word`. It is empty for articles and punctuation."""
    if word[-1:].isdigit():
        return f"{word} "  # The space keeps "1 2" distinct from "12".
    if word.endswith(("s", "ie")) and word not in COMMON_WORDS:
        word = _PLURAL_ENDING.sub(lambda match: "y" if match[0].startswith("i") else "", word)
    return WORDS["spellings"].get(word, word if word[:1].isalnum() or word in "?!;" else "")


class PhraseIndex(Generic[T]):
    """Maps phrases to payloads. A key has no spaces, so "guest house" equals "guesthouse"."""

    def __init__(self, phrases: Iterable[tuple[str, T]]) -> None:
        # Each prefix of a key is present, so that a search stops at the first unknown word.
        self._payloads: dict[str, list[T]] = {}
        self._keys_with_boundary, vocabulary = set[str](), set[str]()
        for phrase, payload in phrases:
            stems = [_get_stem(token.word) for token in split_tokens(phrase)]
            vocabulary.update(stems)
            for key in accumulate(stems, initial=""):
                self._payloads.setdefault(key, [])
            self._payloads[key].append(payload)
            if _BOUNDARY.search(phrase):
                self._keys_with_boundary.add(key)
        self._speller = Speller(vocabulary)

    def find_phrases(self, text: str) -> list[PhraseMatch[T]]:
        """Return matches from left to right. Of overlapping ones, the longest is kept."""
        tokens = [token for token in split_tokens(text) if _get_stem(token.word)]
        lattice = [list(self._iter_readings(tokens, index)) for index in range(len(tokens))]
        matches: dict[tuple[int, int], PhraseMatch[T]] = {}
        for first, token in enumerate(tokens):
            keys = dict.fromkeys(self._iter_keys(lattice, first, "", _EXACT))
            for cost, last, key in sorted(keys, key=lambda reading: reading[0]):
                span, is_fuzzy = (token.start, tokens[last].stop), cost != _EXACT
                is_confirmed = last > first and len(key) >= _MIN_CONFIRMING_LENGTH
                if key not in self._keys_with_boundary and _BOUNDARY.search(text[slice(*span)]):
                    continue
                if self._payloads[key] and (cost <= _TYPO or is_confirmed):
                    match = matches.setdefault(span, PhraseMatch(*span, [], is_fuzzy))
                    if match.is_fuzzy == is_fuzzy:
                        match.payloads.extend(self._payloads[key])
        spans = sorted(matches, key=lambda span: (span[0] - span[1], matches[span].is_fuzzy))
        return [matches[span] for span in select_disjoint_spans(spans)]

    def _iter_readings(self, tokens: list[Token], index: int) -> Iterator[_Reading]:
        """Yield the stem of `tokens[index]`, its corrections, and its compound with the next."""
        word, stem = tokens[index].word, _get_stem(tokens[index].word)
        yield _EXACT, index, stem
        for correction in self._speller.find_corrections(stem):
            yield _REAL_WORD_TYPO if word in load_word_counts() else _TYPO, index, correction
        if index + 1 < len(tokens) and COMMON_WORDS.isdisjoint((word, tokens[index + 1].word)):
            compound = stem + _get_stem(tokens[index + 1].word)
            if compound in self._speller.vocabulary:
                yield _EXACT, index + 1, compound

    def _iter_keys(
        self, lattice: list[list[_Reading]], index: int, prefix: str, prefix_cost: int
    ) -> Iterator[_Reading]:
        """Yield each key or key prefix that extends `prefix` by the tokens from `index`."""
        for stem_cost, last, stem in lattice[index] if index < len(lattice) else []:
            key, cost = prefix + stem, max(prefix_cost, stem_cost)
            if key in self._payloads:
                yield cost, last, key
                yield from self._iter_keys(lattice, last + 1, key, cost)
