"""The definition of a single-domain task, and its encoding as a record for the kernels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from convlab_bpl.goals import REQUESTED, Ontology, SlotRole, Vocabulary
from convlab_bpl.simulation.bitsets import to_bitset
from convlab_bpl.simulation.records import allocate_records, define_record

# fmt: off
INTENTS = (
    "request", "inform", "confirm_question", "confirm_answer", "greeting", "closing",
    "multiple_choice", "thanks", "welcome", "deny", "not_sure",
)
# fmt: on
INTENT_COUNT = len(INTENTS)
REQUEST, INFORM, CONFIRM_QUESTION, CONFIRM_ANSWER, _, CLOSING, _, THANKS, _, DENY, _ = range(
    INTENT_COUNT
)
TASK_COMPLETE = "taskcomplete"

# The vocabulary starts with these values, so that their codes are constants.
SPECIAL_VALUES = ("I do not care", "NO VALUE MATCHES!!!", "Ticket Available", "PLACEHOLDER")
DONT_CARE, NO_MATCH, AVAILABLE, PLACEHOLDER = range(REQUESTED + 1, REQUESTED + 5)

# A set of slots is a bitset in one int64.
MAX_SLOTS = 62
_MAX_ACTIONS = 2 * MAX_SLOTS + 4
VALUE_TYPE = np.int32
SLOT_VALUES = (VALUE_TYPE, MAX_SLOTS)

# A turn of the user or the system. `values` is defined only for `informed_slots`.
TURN = define_record(
    intent=np.int64, informed_slots=np.int64, requested_slots=np.int64, values=SLOT_VALUES
)

_SLOT_SETS = ("opening", "unsearched", "uncounted", "echoed", "unspoken")
_FLAGS = ("drops_questions_if_refused", "drops_questions_if_booked")
RULES = define_record(
    **dict.fromkeys(("slot_count", "booking", "task_complete", "max_turns", *_SLOT_SETS), np.int64),
    **dict.fromkeys(_FLAGS, np.bool_),
    action_intents=(np.int8, _MAX_ACTIONS),
    action_slots=(np.int8, _MAX_ACTIONS),
)


@dataclass(frozen=True)
class Schema:
    """The slots, actions and rules of a single-domain task. Each tuple lists slot names."""

    name: str
    slots: tuple[str, ...]
    booking: str
    """The slot that every goal requests. Informing `taskcomplete` answers it."""
    informs: tuple[str, ...]
    """The slots that have an inform action."""
    requests: tuple[str, ...]
    """The slots that have a request action."""
    scripted_requests: tuple[str, ...]
    scripted_informs: tuple[str, ...]
    """The rule agent requests and informs these, then sends `taskcomplete` and `thanks`."""
    max_turns: int
    opening: tuple[str, ...] = ()
    """The constraints that the user always informs in its first turn."""
    unsearched: tuple[str, ...] = ()
    """The slots that a database search ignores."""
    uncounted: tuple[str, ...] = ()
    """The slots that the match count features ignore."""
    echoed: tuple[str, ...] = ()
    """The slots that are not in the database. The system can only repeat the user's value."""
    unspoken: tuple[str, ...] = ()
    """The slots whose inform action generates a turn with no slot."""
    drops_questions_if_refused: bool = False
    """Whether the user clears its turn's requests if `taskcomplete` reports no match."""
    drops_questions_if_booked: bool = False
    """Whether the user clears its turn's requests if `taskcomplete` reports a booking."""

    @cached_property
    def _acts(self) -> list[tuple[int, str]]:
        """The (intent, slot name) pair of each action."""
        return [
            *((intent, "") for intent in (CONFIRM_QUESTION, CONFIRM_ANSWER, THANKS, DENY)),
            *((INFORM, slot) for slot in self.informs),
            *((REQUEST, slot) for slot in self.requests),
        ]

    @property
    def actions(self) -> tuple[str, ...]:
        """The action names."""
        return tuple(INTENTS[intent] + (slot and f"_{slot}") for intent, slot in self._acts)

    @property
    def expert_actions(self) -> np.ndarray:
        """The rule agent's one-hot action at each step, shape (step_count, action_count)."""
        acts = [(REQUEST, slot) for slot in self.scripted_requests]
        acts += [(INFORM, slot) for slot in (*self.scripted_informs, TASK_COMPLETE)]
        indices = [self._acts.index(act) for act in (*acts, (THANKS, ""))]
        return np.eye(len(self._acts), dtype=bool)[indices]

    def to_record(self) -> np.ndarray:
        """Encode the schema as an array of one RULES record."""
        rules, get_index = allocate_records(1, RULES), self.slots.index
        rules["slot_count"], rules["max_turns"] = len(self.slots), self.max_turns
        rules["booking"], rules["task_complete"] = map(get_index, (self.booking, TASK_COMPLETE))
        for name in _SLOT_SETS:
            rules[name] = to_bitset(*map(get_index, set(getattr(self, name)) & set(self.slots)))
        for name in _FLAGS:
            rules[name] = getattr(self, name)
        for action, (intent, slot) in enumerate(self._acts):
            rules["action_intents"][0, action] = intent
            rules["action_slots"][0, action] = get_index(slot) if slot else 0
        return rules

    def build_ontology(self, vocabulary: Vocabulary, clock_slots: frozenset[str]) -> Ontology:
        """Return the ontology, in which the booking slot is required."""
        slots = np.array([self.slots])
        no_slots, is_booking = np.zeros(slots.shape, bool), slots == self.booking
        roles = dict.fromkeys(SlotRole, no_slots) | {
            SlotRole.CONSTRAINT: (slots != TASK_COMPLETE) & ~is_booking,
            SlotRole.REQUEST: np.isin(slots, self.informs) & (slots != TASK_COMPLETE) | is_booking,
        }
        return Ontology(
            (self.name,), self.slots, vocabulary, roles, no_slots, is_booking, clock_slots
        )
