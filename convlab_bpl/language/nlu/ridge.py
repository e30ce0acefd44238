"""Kernel ridge classification on hashed sparse features and dense embeddings."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

_HASH_SIZE = 1 << 18
_RIDGE, _DENSE_WEIGHT, _GAMMA = 0.1, 2.0, 2.0
# A label with a lower score is not predicted.
_MIN_SCORE = 0.2
# The factor of the score of the value "", which least squares favours because it is the majority.
_DEFAULT_WEIGHT = 0.65


@dataclass
class RidgeClassifier:
    """Predicts one value for each label name. The fields are its training set and solution."""

    indices: np.ndarray
    indptr: np.ndarray
    """With `indices`, the hashed features of the training rows in CSR format."""
    embeddings: np.ndarray
    """Shape (row, dim). `dim` is 0 without an encoder."""
    classes: np.ndarray
    """The UTF-8 bytes of the space-separated classes, each `name=value`."""
    coefficients: np.ndarray
    """Shape (row, class)."""

    @classmethod
    def fit_weights(
        cls,
        features: Sequence[Iterable[str]],
        embeddings: np.ndarray,
        labels: Sequence[Mapping[str, str]],
    ) -> "RidgeClassifier":
        """Fit all label names at once. A row that lacks a name has the value "" for it."""
        names = sorted({name for row in labels for name in row})
        pairs = [{f"{name}={row.get(name, '')}" for name in names} for row in labels]
        classes = sorted(set.union(*pairs))
        targets = np.array([[item in row for item in classes] for row in pairs], np.float32)
        encoded_classes = np.frombuffer(" ".join(classes).encode(), np.uint8)
        hashes = _hash_features(features)
        classifier = cls(*hashes, embeddings.astype(np.float16), encoded_classes, targets)
        kernel = classifier._compute_kernel(*hashes, classifier.embeddings)
        kernel[np.diag_indices_from(kernel)] += _RIDGE
        factor = linalg.cho_factor(kernel.T, overwrite_a=True, check_finite=False)
        classifier.coefficients = np.ascontiguousarray(linalg.cho_solve(factor, targets))
        return classifier

    def predict_labels(
        self, features: Sequence[Iterable[str]], embeddings: np.ndarray
    ) -> list[dict[str, str]]:
        """Return each row's best value for each name, omitting "" and uncertain values."""
        scores = self._compute_kernel(*_hash_features(features), embeddings) @ self.coefficients
        pairs = [item.split("=") for item in self.classes.tobytes().decode().split()]
        scores *= [1 if value else _DEFAULT_WEIGHT for _, value in pairs]
        # Classes are in ascending order of score, so each name ends with its best value.
        best = (dict(pairs[i] for i in np.argsort(row) if row[i] >= _MIN_SCORE) for row in scores)
        return [{name: value for name, value in labels.items() if value} for labels in best]

    @cached_property
    def _center(self) -> np.ndarray:
        return self.embeddings.mean(axis=0, dtype=np.float32)

    @cached_property
    def _training_columns(self) -> tuple[sparse.csr_array, np.ndarray]:
        features, embeddings = self._normalize_rows(self.indices, self.indptr, self.embeddings)
        return features.T.tocsr(), embeddings.T

    def _normalize_rows(
        self, indices: np.ndarray, indptr: np.ndarray, embeddings: np.ndarray
    ) -> tuple[sparse.csr_array, np.ndarray]:
        counts, centered = np.diff(indptr), embeddings - self._center
        weights = np.repeat(counts**-0.5, counts).astype(np.float32)
        features = sparse.csr_array((weights, indices, indptr), (len(embeddings), _HASH_SIZE))
        return features, centered / (np.linalg.norm(centered, axis=1, keepdims=True) + 1e-9)

    def _compute_kernel(
        self, indices: np.ndarray, indptr: np.ndarray, embeddings: np.ndarray
    ) -> np.ndarray:
        features, dense = self._normalize_rows(indices, indptr, embeddings)
        training_features, training_dense = self._training_columns
        kernel: np.ndarray = (features @ training_features).toarray()
        if dense.shape[1]:
            kernel += _DENSE_WEIGHT * np.exp(_GAMMA * (dense @ training_dense - 1))
        # The constant is the intercept.
        return kernel + np.float32(0.1)


def _hash_features(rows: Sequence[Iterable[str]]) -> tuple[np.ndarray, np.ndarray]:
    hashes = [sorted({zlib.crc32(name.encode()) % _HASH_SIZE for name in row}) for row in rows]
    indptr = np.cumsum([0, *map(len, hashes)], dtype=np.int32)
    return np.array([value for row in hashes for value in row], np.int32), indptr
