"""Maps unknown words to a task's values, slots and domains by the similarity of embeddings."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from cachetools import LRUCache
from rapidfuzz.distance import Prefix

from convlab_bpl.language.nlg.words import format_noun
from convlab_bpl.language.nlu.base import DialogueContext
from convlab_bpl.language.nlu.clauses import Clause, Token, make_mention
from convlab_bpl.language.nlu.concepts import Noun
from convlab_bpl.language.nlu.values import Candidate, Lexicon, SlotType

if TYPE_CHECKING:
    from convlab_bpl.language.nlu.encoder import Encoder

T = TypeVar("T")
# A slot with more values holds names, whose similarity means little.
_MAX_VALUE_COUNT = 150
# A match is accepted if its cosine similarity and its margin over the next one reach such a pair.
_THRESHOLDS = ((0.7, 0.04), (0.6, 0.08), (0.5, 0.12))
# The pairs for an open question, a yes/no question, and an answer to the system's request.
_OPEN_THRESHOLDS, _POLAR_THRESHOLDS, _ANSWER_THRESHOLDS = (0.26, 0.02), (0.4, 0.04), (0.33, 0.05)
# A value that is not accepted but reaches this similarity is a GUESS, which a question may offer.
_MIN_GUESS_SIMILARITY = 0.45
# Added to the similarity of words with one stem, such as "italian" and "italy".
_STEM_BONUS = 0.15


class ParaphraseMatcher:
    """Compares the words that are not `common_words` with the phrases of `lexicon`."""

    def __init__(self, lexicon: Lexicon, encoder: "Encoder", common_words: Collection[str]) -> None:
        self._lexicon, self._encoder, self._common_words = lexicon, encoder, set(common_words)
        self._cache: LRUCache[str, tuple[float, list[Noun]]] = LRUCache(1 << 14)
        self._targets: dict[str, list[Noun]] = {}
        for phrase, noun in _iter_targets(lexicon):
            self._targets.setdefault(phrase.lower(), []).append(noun)
        self._phrases = list(self._targets)
        self._embeddings = encoder.encode_phrases(self._phrases)

    def match_words(self, messages: Sequence[list[Token]]) -> None:
        """Replace each matched word or pair of words in `messages` by a symbol."""
        spans = [
            (span, " ".join(token.text for token in span))
            for tokens in messages
            for start in range(len(tokens))
            for stop in range(start + 1, min(start + 2, len(tokens)) + 1)
            if all(map(self._is_unknown, span := tokens[start:stop]))
        ]
        matches = self._find_matches([phrase for _, phrase in spans])
        for span, phrase in sorted(spans, key=lambda item: -matches[item[1]][0]):
            token, nouns = span[0], matches[phrase][1]
            if nouns and all(map(self._is_unknown, span)):
                token.nouns = nouns
                if nouns[0].symbol != "GUESS":
                    span[-1].text = ""
                    token.text, token.symbol, token.is_paraphrase = phrase, nouns[0].symbol, True
                    candidates = [Candidate(n.domain, n.slot, (n.value,)) for n in nouns if n.value]
                    token.mention = make_mention(tuple(candidates)) if candidates else None
        for tokens in messages:
            tokens[:] = [token for token in tokens if token.text]

    def match_questions(self, clauses: Sequence[Clause]) -> None:
        """Set the `similar_slots` of each question that has no slot noun."""
        questions = [
            clause
            for clause in clauses
            if clause.labels.get("intent") == "request"
            and not any(token.symbol in ("SLOT", "FLAG", "VALUE") for token in clause.tokens)
        ]
        texts = [
            " ".join("it" if token.symbol else token.text for token in clause.tokens)
            for clause in questions
        ]
        for clause, embedding in zip(questions, self._encoder.encode_phrases(texts), strict=True):
            similarities = dict(zip(self._phrases, self._embeddings @ embedding, strict=True))
            is_polar = clause.tokens[0].text in ("is", "are", "do", "does", "has", "can")
            thresholds = _POLAR_THRESHOLDS if is_polar else _OPEN_THRESHOLDS
            for domain in self._lexicon.domains:
                scores = {
                    entry.name: similarities[entry.label.lower()]
                    for entry in self._lexicon.slots.values()
                    if entry.domain == domain and entry.is_requestable and entry.name != "name"
                }
                if slot := _select_best(scores, *thresholds):
                    clause.similar_slots[domain] = slot

    def match_answers(
        self, messages: Sequence[list[Clause]], contexts: Sequence[DialogueContext]
    ) -> None:
        """Guess the value of a requested slot from a whole message that has no symbol or label."""
        for clauses, context in zip(messages, contexts, strict=True):
            tokens = [token for clause in clauses for token in clause.tokens]
            if not tokens or any(t.symbol for t in tokens) or any(c.labels for c in clauses):
                continue
            keys = {(context.domain, slot) for slot in context.requested_slots}
            options = [
                (index, noun)
                for index, nouns in enumerate(self._targets.values())
                for noun in nouns
                if noun.symbol == "VALUE" and (noun.domain, noun.slot) in keys
            ]
            if options:
                [embedding] = self._encoder.encode_phrases([" ".join(t.text for t in tokens)])
                scores = {noun: self._embeddings[index] @ embedding for index, noun in options}
                if best := _select_best(scores, *_ANSWER_THRESHOLDS):
                    tokens[0].nouns = [best._replace(symbol="GUESS")]

    def _is_unknown(self, token: Token) -> bool:
        is_word = token.text.isalpha() and len(token.text) > 2 and not (token.symbol or token.nouns)
        return is_word and self._common_words.isdisjoint((token.text, token.text.removesuffix("s")))

    def _find_matches(self, phrases: list[str]) -> dict[str, tuple[float, list[Noun]]]:
        """Return each phrase's best similarity and its meanings, if it has any."""
        matches = {phrase: self._cache[phrase] for phrase in phrases if phrase in self._cache}
        missing = [phrase for phrase in dict.fromkeys(phrases) if phrase not in matches]
        for phrase, embedding in zip(missing, self._encoder.encode_phrases(missing), strict=True):
            similarities = self._embeddings @ embedding
            scores = {
                (target := self._phrases[index]): float(similarities[index])
                + _STEM_BONUS * _has_same_stem(phrase, target)
                for index in np.argsort(-similarities)[:8]
            }
            best, *others = sorted(scores, key=lambda target: -scores[target])
            nouns = self._targets[best]
            # A value does not compete with its own domain or slot.
            margin = scores[best] - max(
                (
                    scores[other]
                    for other in others
                    if (rival := self._targets[other][0]).domain != nouns[0].domain
                    or rival.symbol == nouns[0].symbol
                ),
                default=0,
            )
            if not any(scores[best] >= score and margin >= gap for score, gap in _THRESHOLDS):
                is_guess = scores[best] >= _MIN_GUESS_SIMILARITY
                nouns = [n._replace(symbol="GUESS") for n in nouns if n.value and is_guess]
            matches[phrase] = self._cache[phrase] = scores[best], nouns
        return matches


def _select_best(scores: Mapping[T, float], min_score: float, min_margin: float) -> T | None:
    best, second = [*sorted(scores.values(), reverse=True), 0, 0][:2]
    is_accepted = best >= min_score and best - second >= min_margin
    return max(scores, key=scores.__getitem__) if is_accepted else None


def _has_same_stem(first: str, second: str) -> bool:
    length = Prefix.similarity(first, second)
    return " " not in first and length >= max(3, min(len(first), len(second)) - 2)


def _iter_targets(lexicon: Lexicon) -> Iterator[tuple[str, Noun]]:
    yield from ((names[0], Noun("DOMAIN", "", domain)) for domain, names in lexicon.domains.items())
    for entry in lexicon.slots.values():
        if entry.value_type == SlotType.BOOLEAN:
            yield entry.label, Noun("FLAG", "", entry.domain, entry.name, "yes")
        else:
            yield entry.label, Noun("SLOT", "", entry.domain, entry.name)
        is_category = entry.value_type == SlotType.CATEGORICAL and not entry.role
        for value in entry.values if is_category and len(entry.values) <= _MAX_VALUE_COUNT else ():
            yield format_noun(value), Noun("VALUE", "", entry.domain, entry.name, value)
