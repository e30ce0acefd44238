"""A task's domains, slots and values, and their integer codes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from convlab_bpl.errors import InputError
from convlab_bpl.goals.goal import SlotRole
from convlab_bpl.goals.text import normalize_text, normalize_time

ABSENT, REQUESTED = 0, 1


class Vocabulary:
    """Maps slot values to integer codes, ignoring letter case and whitespace.

    `id_to_value[code]` is the first variant of the value that was added.

    Args:
        values: The initial values, which get consecutive codes from REQUESTED + 1.
        code_type: The dtype of the codes, which limits the number of values.
        exact: Compare values verbatim, and treat "" and "?" as ordinary values.
    """

    def __init__(
        self, values: Iterable[str], code_type: type[np.integer], exact: bool = False
    ) -> None:
        self.code_type = code_type
        self.normalize: Callable[[str], str] = str if exact else normalize_text
        self._max_code = np.iinfo(code_type).max
        self.id_to_value = ["", "?"]
        self._codes = {} if exact else {"": ABSENT, "?": REQUESTED}
        for value in values:
            self.add(value)

    def add(self, value: str) -> int:
        """Return the code of `value`, after assigning the next free code if it is new."""
        code = self._codes.setdefault(self.normalize(value), len(self.id_to_value))
        if code == len(self.id_to_value):
            if code > self._max_code:
                del self._codes[self.normalize(value)]
                raise InputError(
                    f"cannot add {value!r}: the limit is {self._max_code:,} distinct slot values"
                )
            self.id_to_value.append(value)
        return code

    def add_aliases(self, aliases: Mapping[str, str]) -> None:
        """Map each key of `aliases` to the code of its value, which must already have one."""
        self._codes |= {alias: self._codes[value] for alias, value in aliases.items()}

    def get(self, value: str, default: int) -> int:
        """Return the code of `value`, or `default` if it has none."""
        return self._codes.get(self.normalize(value), default)


@dataclass(frozen=True, eq=False)
class Ontology:
    """The domains and slots of a task. Each mask has shape (domain, slot)."""

    domains: tuple[str, ...]
    slots: tuple[str, ...]
    vocabulary: Vocabulary
    roles: Mapping[SlotRole, np.ndarray]
    """For each role, the mask of the slots that can have it."""
    booking_constraint_slots: np.ndarray
    """The mask of the constraints that the evaluator checks a booking against."""
    required: np.ndarray
    """The mask of the requests that every goal and subgoal has."""
    clock_slots: frozenset[str]
    """The names of the slots whose values are times of day."""
    prerequisites: np.ndarray | bool = False
    """The mask of the constraints that an offer requires, such as a train's route."""

    def normalize_value(self, slot: str, value: str) -> str:
        """Return `value` as `HH:MM` if `slot` is in `clock_slots`, and else unchanged."""
        return normalize_time(value) if slot in self.clock_slots else value
