"""A batch of goals, encoded as integer arrays."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from convlab_bpl.errors import InputError, make_unknown_name_error
from convlab_bpl.goals.goal import Goal, Slot, SlotRole
from convlab_bpl.goals.ontology import ABSENT, REQUESTED, Ontology
from convlab_bpl.goals.text import is_clock_time, normalize_slot_name

NO_DOMAIN = -1
_INTEGER_BOOKING_SLOTS = ("people", "stay")


@dataclass(frozen=True, eq=False)
class GoalPool:
    """A batch of encoded goals. `pool[index]` decodes one `Goal`.

    A slot mask, such as a batch of subgoals, is a bool array of shape (goal, domain, slot).
    """

    ontology: Ontology
    values: np.ndarray
    """ABSENT, REQUESTED or the code of a value, shape (goal, domain, slot)."""
    fail_info: np.ndarray
    """ABSENT or the code of a `fail_info` constraint, shape (goal, domain, slot)."""
    order: np.ndarray
    """Domain indices padded with NO_DOMAIN, shape (goal, position). Empty domains are skipped."""

    @classmethod
    def allocate_goals(cls, ontology: Ontology, size: int) -> Self:
        """Return a pool of `size` empty goals."""
        shape = (size, len(ontology.domains), len(ontology.slots))
        # Allocate values and fail_info as one array. With two, the allocator releases the memory
        # to the OS after each batch, and reallocation is slow.
        values, fail_info = np.zeros((2, *shape), ontology.vocabulary.code_type)
        return cls(ontology, values, fail_info, np.full(shape[:2], NO_DOMAIN, np.int8))

    @classmethod
    def from_goals(cls, ontology: Ontology, goals: Sequence[Goal]) -> Self:
        """Encode `goals`. Raise InputError for an unknown domain or slot, or an invalid value."""
        pool = cls.allocate_goals(ontology, len(goals))
        slot_indices = {
            (ontology.domains[domain], role, normalize_slot_name(ontology.slots[slot])): slot
            for role, mask in ontology.roles.items()
            for domain, slot in np.argwhere(mask).tolist()
        }
        for index, goal in enumerate(goals):
            try:
                pool._encode_goal(index, goal, slot_indices)
            except InputError as error:
                raise InputError(f"goal {goal.name or index + 1}: {error}") from None
        pool.values[:, ontology.required] = REQUESTED
        return pool

    def _encode_goal(
        self, index: int, goal: Goal, slot_indices: Mapping[tuple[str, SlotRole, str], int]
    ) -> None:
        ontology = self.ontology
        for position, domain in enumerate(goal.domains):
            if domain not in ontology.domains:
                raise make_unknown_name_error("domain", domain, ontology.domains)
            self.order[index, position] = ontology.domains.index(domain)
        for slot in goal.slots:
            domain, role, name, _ = slot
            domain_index = ontology.domains.index(domain)
            if (slot_index := slot_indices.get((domain, role, normalize_slot_name(name)))) is None:
                valid_names = np.array(ontology.slots)[ontology.roles[role][domain_index]]
                raise make_unknown_name_error(f"{domain}.{role} slot", name, valid_names)
            code = _encode_value(ontology, ontology.slots[slot_index], slot)
            codes = self.fail_info if role == SlotRole.FAIL_INFO else self.values
            if codes[index, domain_index, slot_index] not in (ABSENT, code):
                raise InputError(f"{domain}.{name} occurs twice, with different values or roles")
            codes[index, domain_index, slot_index] = code

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Goal]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Goal:
        ontology, id_to_value = self.ontology, self.ontology.vocabulary.id_to_value
        values, fail_info = self.values[index].tolist(), self.fail_info[index].tolist()
        domains = [d for d in self.order[index].tolist() if d != NO_DOMAIN and any(values[d])]
        slots = []
        for domain in domains:
            name, is_booking = ontology.domains[domain], ontology.roles[SlotRole.BOOKING][domain]
            for slot, code in enumerate(values[domain]):
                if code != ABSENT:
                    value_role = SlotRole.BOOKING if is_booking[slot] else SlotRole.CONSTRAINT
                    role = SlotRole.REQUEST if code == REQUESTED else value_role
                    slots.append(Slot(name, role, ontology.slots[slot], id_to_value[code]))
            slots += [
                Slot(name, SlotRole.FAIL_INFO, ontology.slots[slot], id_to_value[code])
                for slot, code in enumerate(fail_info[domain])
                if code != ABSENT
            ]
        return Goal(tuple(ontology.domains[domain] for domain in domains), tuple(slots))

    def take(self, indices: np.ndarray | slice) -> Self:
        """Return the pool of the goals at `indices`."""
        return type(self)(self.ontology, *(array[indices] for array in self.arrays))

    def mask_slots(self, slots: np.ndarray) -> Self:
        """Return the subgoals that the slot mask `slots` selects."""
        removed_slots = self.slots & ~slots
        fail_info = self.fail_info * (~removed_slots & slots.any(axis=2, keepdims=True))
        return type(self)(self.ontology, self.values * slots, fail_info, self.order)

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The pool's arrays, in the order of the constructor's arguments."""
        return self.values, self.fail_info, self.order

    @property
    def slots(self) -> np.ndarray:
        """The slot mask of all constraints, requests and booking slots."""
        return self.values > ABSENT

    @property
    def requests(self) -> np.ndarray:
        """The slot mask of the requests."""
        return np.equal(self.values, REQUESTED)

    @property
    def bookings(self) -> np.ndarray:
        """The slot mask of the booking slots."""
        return (self.values > REQUESTED) & self.ontology.roles[SlotRole.BOOKING]

    @property
    def constraints(self) -> np.ndarray:
        """The slot mask of the search constraints."""
        return (self.values > REQUESTED) & ~self.ontology.roles[SlotRole.BOOKING]

    @property
    def slot_counts(self) -> np.ndarray:
        """The number of slots of each goal, as in `Goal.difficulty`, shape (goal,)."""
        return count_slots(self.slots)


def count_slots(slots: np.ndarray) -> np.ndarray:
    """Return the number of slots in each row of a slot mask, shape (goal,)."""
    return slots.sum(axis=(1, 2))


def _encode_value(ontology: Ontology, canonical_name: str, slot: Slot) -> int:
    """Validate the value of `slot`, and return its code. A new value enters the vocabulary."""
    if slot.role == SlotRole.REQUEST:
        return REQUESTED
    value = ontology.normalize_value(canonical_name, slot.value)
    # A single-domain table may have a word such as "closed" in a column of times.
    is_in_table = len(ontology.domains) == 1 and ontology.vocabulary.get(value, ABSENT)
    is_time = canonical_name in ontology.clock_slots
    is_integer = slot.role == SlotRole.BOOKING and canonical_name in _INTEGER_BOOKING_SLOTS
    if (code := ontology.vocabulary.add(value)) <= REQUESTED:
        expected = "a value"
    elif is_time and not (is_clock_time(value) or value == "dontcare" or is_in_table):
        expected = "a time of day"
    elif is_integer and not re.fullmatch(r"0*[1-9]\d*|dontcare", value.strip()):
        expected = "a positive integer"
    else:
        return code
    raise InputError(
        f"{slot.domain}.{slot.role}.{slot.name} must be {expected}, got {slot.value!r}"
    )
