"""Labels clauses and their symbols with classifiers that are fitted once and cached."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from cachetools import LRUCache
from filelock import FileLock
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from convlab_bpl.core.atomic import create_directory, write_atomically
from convlab_bpl.data.cache import get_cache_root
from convlab_bpl.language.nlu.clauses import Clause, Token
from convlab_bpl.language.nlu.example_reader import read_examples
from convlab_bpl.language.nlu.ridge import RidgeClassifier

if TYPE_CHECKING:
    from convlab_bpl.language.nlu.encoder import Encoder

_SOURCES = ("cl*.py", "encoder.py", "example_reader.py", "ridge.py", "examples/*.toml")
_DECAY = 0.7
_HEADS = ("clause", "symbol")
_COORDINATORS = {"SLOT": ("and", "or", ","), "FLAG": ("and", "or", "nor")}
_Inputs = tuple[list[list[str]], np.ndarray]


class ClauseClassifier:
    """The classifiers of clauses and of symbols. They are the same for every task."""

    def __init__(self, encoder: "Encoder | None") -> None:
        self._encoder = encoder
        self._cache: LRUCache[tuple[object, ...], list[dict[str, str]]] = LRUCache(1 << 16)
        digest = hashlib.sha256(encoder.digest.encode() if encoder else b"")
        for pattern in _SOURCES:
            for path in sorted(Path(__file__).parent.glob(pattern)):
                digest.update(path.read_bytes())
        self.digest = digest.hexdigest()
        path = get_cache_root() / "nlu" / f"{self.digest[:32]}.safetensors"
        create_directory(path.parent)
        with FileLock(path.with_suffix(".lock")):
            try:
                tensors = load_file(path)
            except (FileNotFoundError, SafetensorError):
                write_atomically(path, save(tensors := self._fit_heads(read_examples())))
        self._heads = [
            RidgeClassifier(*(tensors[f"{head}.{field.name}"] for field in fields(RidgeClassifier)))
            for head in _HEADS
        ]

    def label_clauses(self, clauses: Sequence[Clause]) -> None:
        """Set the `labels` of `clauses` and of their symbols."""
        keys = [tuple((t.word, t.symbol, t.concept) for t in clause.tokens) for clause in clauses]
        results = {key: self._cache[key] for key in keys if key in self._cache}
        missing = {key: c for key, c in zip(keys, clauses, strict=True) if key not in results}
        if missing:
            inputs = self._compute_inputs(list(missing.values()))
            clause_labels, symbol_labels = (
                iter(head.predict_labels(*rows) if rows[0] else [])
                for head, rows in zip(self._heads, inputs, strict=True)
            )
            for key, clause in missing.items():
                labels = [next(symbol_labels) if token.symbol else {} for token in clause.tokens]
                results[key] = self._cache[key] = [next(clause_labels), *labels]
        for key, clause in zip(keys, clauses, strict=True):
            clause.labels, *token_labels = map(dict, results[key])
            for token, labels_of_token in zip(clause.tokens, token_labels, strict=True):
                token.labels = labels_of_token

    def _fit_heads(self, examples: list[Clause]) -> dict[str, np.ndarray]:
        labels = (
            [example.labels for example in examples],
            [token.labels for example in examples for token in example.tokens if token.symbol],
        )
        tensors: dict[str, np.ndarray] = {}
        for name, inputs, rows in zip(_HEADS, self._compute_inputs(examples), labels, strict=True):
            head = RidgeClassifier.fit_weights(*inputs, rows)
            tensors |= {f"{name}.{f.name}": getattr(head, f.name) for f in fields(head)}
        return tensors

    def _compute_inputs(self, clauses: list[Clause]) -> tuple[_Inputs, _Inputs]:
        """Return the features and embeddings of each clause, and those of each symbol."""
        if self._encoder:
            states = self._encoder.encode_words([[t.word for t in c.tokens] for c in clauses])
        else:
            states = [np.zeros((1 + len(clause.tokens), 0), np.float32) for clause in clauses]
        symbol_features, symbol_embeddings = [], []
        for clause, state in zip(clauses, states, strict=True):
            for index in (index for index, token in enumerate(clause.tokens) if token.symbol):
                symbol_features.append(list(_iter_symbol_features(clause.tokens, index)))
                symbol_embeddings.append(_embed_symbol(state[1:], index))
        clause_features = [list(_iter_clause_features(clause.tokens)) for clause in clauses]
        clause_embeddings = np.array([state[0] for state in states])
        return (clause_features, clause_embeddings), (symbol_features, np.array(symbol_embeddings))


def _embed_symbol(states: np.ndarray, index: int) -> np.ndarray:
    """Return a symbol's state, followed by the decaying sums of the states on each side of it."""
    parts = [states[index]]
    for side, weight in ((states[:index][::-1], 1.4), (states[index + 1 :], 1)):
        total = _DECAY ** np.arange(len(side), dtype=np.float32) @ side
        parts.append(weight * total / (np.linalg.norm(total) + 1e-9))
    return np.concatenate(parts)


def _get_words(tokens: Sequence[Token]) -> list[str]:
    return [token.symbol or token.text for token in tokens]


def _iter_clause_features(tokens: list[Token]) -> Iterator[str]:
    words = ["^", *_get_words(tokens), "$"]
    for index, word in enumerate(words):
        yield from (" ".join(words[index : index + size]) for size in (1, 2, 3))
        yield f"stem {word[:4]}"
    yield from (f"noun {token.concept}" for token in tokens if token.concept)


def _iter_symbol_features(tokens: list[Token], index: int) -> Iterator[str]:
    """Yield the n-grams around a symbol. Coordinated symbols share their outer context."""
    words, symbol = ["^", *_get_words(tokens), "$"], tokens[index].symbol
    coordinators, first, last = _COORDINATORS.get(symbol, ("or", "nor")), index + 1, index + 1
    while first > 2 and words[first - 1] in coordinators and words[first - 2] == symbol:
        first -= 2
    while words[last + 1] in coordinators and words[last + 2] == symbol:
        last += 2
    left, right = words[first - 1 :: -1], words[last + 1 :]
    group = symbol if symbol in ("SLOT", "DOMAIN") else "VALUE"
    yield from (symbol, f"group {group}", f"noun {tokens[index].concept}")
    for prefix in (symbol, f"group {group}", ""):
        yield from (f"{prefix} left {left[:size]}" for size in (1, 2, 3))
        yield from (f"{prefix} right {right[:size]}" for size in (1, 2))
        yield f"{prefix} between {left[0]} {right[0]}"
        yield f"{prefix} start {words[1:3]}"
    # The words up to the previous value are the scope of a negation or a verb.
    for distance, word in enumerate(left):
        is_in_scope = not {"VALUE", "NAME", "FLAG", "but", symbol} & set(left[:distance])
        yield f"{group} before {word} {is_in_scope}"
        if is_in_scope:
            yield f"{symbol} near {word} {distance < 4}"
            yield f"{group} pair {left[distance : distance + 2]}"
    yield from (f"{group} after {word}" for word in right[:4])
