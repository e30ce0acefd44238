"""Splits a message into clauses of tokens, in which a symbol stands for each value and noun."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, takewhile

from convlab_bpl.language.nlu.base import DialogueContext
from convlab_bpl.language.nlu.concepts import CONCEPTS, WORD_LISTS, ConceptMap, Noun, split_list
from convlab_bpl.language.nlu.values import (
    Candidate,
    Mention,
    PhraseIndex,
    SlotType,
    ValueFinder,
    normalize_text,
)
from convlab_bpl.language.nlu.values.phrases import Speller, select_disjoint_spans

# The words that the classifier reads for each symbol, so that its input is task-independent.
STAND_INS = {
    "VALUE": "purple",
    "NAME": "acme",
    "FLAG": "wifi",
    "DAY": "monday",
    "TIME": "10:30",
    "NUMBER": "3",
    "AMOUNT": "3 units",
    "DOMAIN": "venue",
    "REFERENCE": "x12",
}
# The default role of a slot noun, by the clause's intent.
SLOT_ROLES = {"request": "asked", "dontcare": "dontcare"}
_STARTS = WORD_LISTS["subjects"] | WORD_LISTS["clause_starts"]
_SEPARATORS = {",", *WORD_LISTS["conjunctions"]}
_EXPANSIONS = {
    word: expansion.split()
    for expansion, words in CONCEPTS["expansions"].items()
    for word in split_list(words)
}
_REFERENCE = re.compile(
    r"(?i)\b(?:(?=[a-z]*\d)(?=\d*[a-z])(?!\d+[a-z]*[aeiou][a-z]*\b)[a-z\d]{10}|\d{8})\b|"
    r"(?:(?<=booking )|(?<=reference )|(?<=ref ))(?=[a-z]+-?\d|\d{5})[\w-]{5,}"
)
_WORD = re.compile(r"[^\W_]+|[.?!;,:\u2013\u2014]|(?<!\w)-(?!\w)")
_OBJECT_PRONOUN = re.compile(r"(?i) (?:me|us)\b(?! and)")
_NOUN_PRIORITY = ("DOMAIN", "FLAG", "SLOT", "VALUE", "CUE", "FOREIGN")
_MAX_CLAUSE_LENGTH = 40


@dataclass
class Token:
    """A word, or a phrase with a `symbol`: SLOT or a key of STAND_INS."""

    text: str
    symbol: str = ""
    nouns: Sequence[Noun] = ()
    mention: Mention | None = None
    is_paraphrase: bool = False
    labels: dict[str, str] = field(default_factory=dict)
    """The `role` of a symbol, and the concept of the `slot` that its neighbours indicate."""

    @property
    def word(self) -> str:
        return STAND_INS.get(self.symbol, self.text)

    @property
    def role(self) -> str:
        return self.labels.get("role", "inform" if self.symbol in STAND_INS else "incidental")

    @property
    def concept(self) -> str:
        return next((n.concept for n in self.nouns if n.concept and n.symbol == "SLOT"), "")


@dataclass
class Clause:
    """A clause, and the `labels` for its `intent`, `concept` and `domain`."""

    tokens: list[Token]
    labels: dict[str, str] = field(default_factory=dict)
    is_fragment: bool = False
    """Whether it has no subject, and its sentence continues."""
    similar_slots: dict[str, str] = field(default_factory=dict)
    """By domain, the slot whose label is most similar to the clause, if that is a question."""


def expand_contractions(text: str) -> str:
    """Return `text` with one spelling of each contraction, also of the tokenized "do n't"."""
    for pattern, replacement in CONCEPTS["rewrites"].items():
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE)
    return text


def split_words(text: str) -> list[str]:
    """Return the folded words of `text`, with "," for a pause and "." for a sentence's end."""
    words = _WORD.findall(normalize_text(re.sub(r"'s\b", "", text).replace("\n", ".")))
    words = ["." if word in ".?!;" else word if word[0].isalnum() else "," for word in words]
    return [part for word in words for part in _EXPANSIONS.get(word, [word])]


def remove_fillers(tokens: list[Token]) -> list[Token]:
    """Return `tokens` without fillers and outer commas. "Not really" is "no"."""
    kept = [token for token in tokens if token.symbol or token.text not in WORD_LISTS["fillers"]]
    kept = [Token("no")] if [token.text for token in kept] == ["not"] else kept
    while kept and kept[0].text in _SEPARATORS:
        kept.pop(0)
    while kept and kept[-1].text in _SEPARATORS:
        kept.pop()
    return kept


class Tokenizer:
    """Finds a task's values and nouns, and corrects typos of the words in `vocabulary`."""

    def __init__(self, concepts: ConceptMap, vocabulary: Collection[str]) -> None:
        self._concepts, self._finder = concepts, ValueFinder(concepts.lexicon)
        self._known_words = frozenset(vocabulary)
        self._nouns = PhraseIndex(concepts.iter_nouns(self._known_words))
        self._speller = Speller(vocabulary, rivals=frozenset())

    def tokenize_message(self, text: str, context: DialogueContext) -> list[Token]:
        """Return the tokens of a message. Of overlapping phrases, the longest is kept."""
        text = expand_contractions(text)
        spans = {match.span(): Token(match[0], "REFERENCE") for match in _REFERENCE.finditer(text)}
        for mention in self._finder.find_mentions(text, context):
            phrase = text[mention.start : mention.stop]
            spans.setdefault(
                mention[:2], Token(phrase, self._get_symbol(mention, phrase), (), mention)
            )
        value_spans = list(spans)
        for start, stop, nouns, is_fuzzy in self._nouns.find_phrases(text):
            # In "show me", the name of a domain is a verb.
            if (is_fuzzy and stop - start < 5) or _OBJECT_PRONOUN.match(text, stop):
                continue
            # "4 star rating" keeps its value.
            if any(first < start < last or first < stop < last for first, last in value_spans):
                continue
            token = spans.setdefault((start, stop), Token(normalize_text(text[start:stop])))
            self._apply_nouns(token, nouns)
        priority = sorted(spans, key=lambda span: (not spans[span].symbol, span[0] - span[1]))
        tokens, offset = list[Token](), 0
        for start, stop in [*select_disjoint_spans(priority), (len(text), len(text))]:
            tokens += map(Token, map(self._speller.correct_word, split_words(text[offset:start])))
            if (start, stop) in spans:
                token = spans[start, stop]
                if token.mention and (operator := token.mention.operator[0]) in "<>":
                    is_time = token.symbol in ("TIME", "DAY")
                    words = ("before", "after") if is_time else ("under", "over")
                    tokens.append(Token(words[operator == ">"]))
                tokens.append(token)
            offset = stop
        return tokens

    def _apply_nouns(self, token: Token, nouns: Sequence[Noun]) -> None:
        """Give `token` the meanings `nouns`. Only a domain's name takes precedence over a value."""
        if token.mention:
            nouns = [noun for noun in nouns if noun.symbol != "DOMAIN" or not noun.concept]
        token.nouns = nouns
        symbol = min((noun.symbol for noun in nouns), key=_NOUN_PRIORITY.index, default="")
        if symbol == "DOMAIN" or (symbol == "SLOT" and not token.symbol):
            token.symbol = symbol
        elif symbol in ("VALUE", "FLAG") and token.symbol in ("", "VALUE"):
            candidates = [*token.mention.candidates] if token.mention else []
            for noun in (noun for noun in nouns if noun.value):
                if noun.slot:
                    candidates.append(Candidate(noun.domain, noun.slot, (noun.value,)))
                elif not token.mention:
                    candidates += self._concepts.find_candidates(noun.concept, noun.value)
            token.symbol, token.mention = symbol, make_mention(tuple(candidates))

    def mark_unknown_values(self, tokens: list[Token]) -> None:
        """Make a value of the unknown word in "martian food", so that nothing else is offered."""
        stated = {c.slot for token in tokens if token.mention for c in token.mention.candidates}
        for token, noun in pairwise(tokens):
            is_unknown = not token.symbol and token.text not in self._known_words
            if is_unknown and noun.concept == "food" and stated.isdisjoint(("food", "cuisine")):
                self._apply_nouns(token, [Noun("VALUE", noun.concept, value=token.text)])

    def _get_symbol(self, mention: Mention, phrase: str) -> str:
        entries = [self._concepts.lexicon.slots[c.domain, c.slot] for c in mention.candidates]
        if mention.value_type in (SlotType.NUMBER, SlotType.COUNT):
            is_decimal = re.search(r"\d\.\d\d\b", phrase) and not any(e.currency for e in entries)
            is_time = any(entry.value_type == SlotType.TIME for entry in entries) and (
                is_decimal or phrase.lower().startswith(("after", "before", "by"))
            )
            return "AMOUNT" if mention.unit else "TIME" if is_time else "NUMBER"
        if mention.value_type in (SlotType.TIME, SlotType.DAY):
            return mention.value_type.upper()
        is_name = [
            e.value_type == SlotType.NAME or e.role in ("origin", "destination") for e in entries
        ]
        return (
            "FLAG"
            if mention.value_type == SlotType.BOOLEAN
            else "NAME"
            if all(is_name)
            else "VALUE"
        )


def make_mention(candidates: tuple[Candidate, ...]) -> Mention:
    """Return the mention of a value that is implied or paraphrased, and so has no span."""
    return Mention(0, 0, SlotType.CATEGORICAL, "", candidates)


def split_clauses(tokens: list[Token]) -> list[Clause]:
    """Split at the end of a sentence, and wherever a new statement or question starts."""
    return [clause for clause in _iter_clauses([*tokens, Token(".")]) if clause.tokens]


def _iter_clauses(tokens: list[Token]) -> Iterator[Clause]:
    start = 0
    for index, token in enumerate(tokens):
        before = tokens[start:index]
        is_full = len(before) >= _MAX_CLAUSE_LENGTH
        if (
            token.text == "."
            or is_full
            or (before and _is_boundary(before, tokens[index : index + 12]))
        ):
            is_fragment = token.text == "," and not any(t.text in _STARTS for t in before)
            yield Clause(remove_fillers(before), is_fragment=is_fragment)
            start = index + (token.text == ".")


def _is_boundary(before: list[Token], after: list[Token]) -> bool:
    word, subjects = after[0].text, WORD_LISTS["subjects"]
    if word in _SEPARATORS:
        segment = list(takewhile(lambda t: t.text not in (",", "."), remove_fillers(after[1:])))
        first = segment[0] if segment else Token("i")
        if first.text in (subjects if word in WORD_LISTS["fillers"] else _STARTS):
            # "Me and my wife" and "my wife and I" are one phrase.
            is_party = before[-1].text in ("me", "myself") or (
                before[0].text == "my" and len(before) == 2
            )
            return not (word == "and" and is_party)
        if word == "but":
            # "Any area but the north" and "wifi but no parking" are one statement.
            is_exception = before[-1].symbol or before[-1].text.startswith(
                ("any", "every", "no", "all")
            )
            return not (is_exception or first.symbol)
        if word == "," and not (any(t.symbol for t in before) and any(t.symbol for t in segment)):
            return True
        return first.text in ("a", "an") and any(t.symbol == "DOMAIN" for t in segment[:4])
    if all(token.text in WORD_LISTS["interjections"] for token in before):
        return word in _STARTS - {"thanks", "thank", "please", "need", "do", "there"}
    # Without punctuation, a subject after a value starts a clause.
    if len(after) < 4 or before[-1].symbol in ("", "SLOT", "DOMAIN", "NUMBER"):
        return False
    is_fallback = word == "if" and after[1].text in ("not", "that")
    return is_fallback or (word in subjects and after[1].text not in WORD_LISTS["determiners"])
