"""The hold-out rule: a hash of a goal's content assigns it to training, validation or test."""

import hashlib
from collections.abc import Iterable
from enum import IntEnum

import numpy as np

from convlab_bpl.core.jit import kernel
from convlab_bpl.goals import ABSENT, GoalPool, Ontology
from convlab_bpl.goals.text import normalize_text


class Partition(IntEnum):
    """The set that a goal belongs to."""

    TRAINING = 0
    VALIDATION = 1
    TEST = 2


_BUCKET_PARTITIONS = np.repeat(list(Partition), [7, 1, 2])


class GoalSplit:
    """Assigns goals to partitions by their domains, slots and values, as text.

    The order of a list, the order of a goal's domains, `fail_info` and the rows of the tables do
    not affect a goal's hash. `overrides` maps the hashes of exceptions to their partitions.
    """

    def __init__(self, ontology: Ontology, overrides: Iterable[tuple[int, int]] = ()) -> None:
        self._vocabulary, self.overrides = ontology.vocabulary, dict(overrides)
        self._slot_hashes = _hash_texts(
            f"{domain}\t{slot}" for domain in ontology.domains for slot in ontology.slots
        )
        self._value_hashes = np.zeros(ABSENT + 1, np.uint64)

    def compute_hashes(self, goals: GoalPool) -> np.ndarray:
        """Return the 32-bit content hash of each goal, shape (goal,)."""
        # A goal file can add values to the vocabulary.
        value_hashes = self._value_hashes
        if new_values := self._vocabulary.id_to_value[len(value_hashes) :]:
            self._value_hashes = value_hashes = np.append(value_hashes, _hash_texts(new_values))
        sums = np.zeros(len(goals), np.uint64)
        values = goals.values.reshape(len(goals), len(self._slot_hashes))
        _sum_products(values, value_hashes, self._slot_hashes, sums)
        return sums >> 32

    def get_partitions(self, hashes: np.ndarray) -> np.ndarray:
        """Return the partition of each hash, shape (goal,)."""
        partitions = _BUCKET_PARTITIONS[hashes % len(_BUCKET_PARTITIONS)]
        for goal_hash, partition in self.overrides.items():
            partitions[hashes == goal_hash] = partition
        return partitions

    def get_mask(self, goals: GoalPool, partition: Partition) -> np.ndarray:
        """Mark the goals that are in `partition`, shape (goal,)."""
        return np.equal(self.get_partitions(self.compute_hashes(goals)), partition)

    def fit_overrides(self, goals: GoalPool) -> None:
        """Move the goals that the hash alone would assign badly, in the order of their hashes.

        Training gets every role of `goals`. Then an empty test or validation partition gets one
        training goal, if the others have all of its roles.
        """
        hashes, inverse = np.unique(self.compute_hashes(goals), return_inverse=True)
        goal_roles = get_role_masks(goals)
        roles = np.zeros((len(hashes), goal_roles.shape[1]), bool)
        goal_indices, role_indices = np.nonzero(goal_roles)
        roles[inverse[goal_indices], role_indices] = True
        partitions = self.get_partitions(hashes)

        def move_first(candidates: np.ndarray, partition: Partition) -> int:
            index = int(candidates.argmax())
            partitions[index] = self.overrides[int(hashes[index])] = int(partition)
            return index

        missing_roles = roles.any(axis=0) & ~roles[partitions == Partition.TRAINING].any(axis=0)
        while missing_roles.any():
            index = move_first((roles & missing_roles).any(axis=1), Partition.TRAINING)
            missing_roles &= ~roles[index]
        for partition in (Partition.TEST, Partition.VALIDATION):
            is_training = partitions == Partition.TRAINING
            unique_roles = roles[is_training].sum(axis=0) == 1
            candidates = is_training & ~roles[:, unique_roles].any(axis=1)
            if partition not in partitions and candidates.any():
                move_first(candidates, partition)

    def contains_test_goals_of(self, other: "GoalSplit") -> bool:
        """Return whether every test goal of `other` is a test goal of this split."""
        hashes = np.array([*self.overrides, *other.overrides], np.uint64)
        is_test = other.get_partitions(hashes) == Partition.TEST
        return bool((self.get_partitions(hashes[is_test]) == Partition.TEST).all())


def get_role_masks(goals: GoalPool) -> np.ndarray:
    """Mark each goal's (role, domain, slot) triples, flattened to shape (goal, triple)."""
    masks = goals.constraints, goals.requests, goals.bookings, goals.fail_info > ABSENT
    return np.concatenate(masks, axis=1).reshape(len(goals), -1)


def _hash_texts(texts: Iterable[str]) -> np.ndarray:
    digests = (
        hashlib.blake2b(normalize_text(text).encode(errors="replace"), digest_size=8).digest()
        for text in texts
    )
    return np.frombuffer(b"".join(digests), "<u8") | np.uint64(1)


@kernel
def _sum_products(
    values: np.ndarray, value_hashes: np.ndarray, slot_hashes: np.ndarray, sums: np.ndarray
) -> None:
    """Compute a multilinear hash of each row of `values`, modulo 2**64."""
    for goal in range(len(values)):
        total = np.uint64(0)
        for slot in range(len(slot_hashes)):
            total += value_hashes[values[goal, slot]] * slot_hashes[slot]
        sums[goal] = total
