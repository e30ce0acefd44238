"""Runs a `PythonUser` in the multi-domain simulator, and records what the evaluator needs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from convlab_bpl.errors import InputError
from convlab_bpl.goals import REQUESTED, GoalPool
from convlab_bpl.goals.pool import NO_DOMAIN
from convlab_bpl.simulation.bitsets import list_bits
from convlab_bpl.simulation.multi_domain import acts as intents
from convlab_bpl.simulation.multi_domain.acts import CodedAct, read_coded_acts, write_coded_acts
from convlab_bpl.simulation.multi_domain.evaluator import SOLVED, WRONG_BOOKING
from convlab_bpl.simulation.multi_domain.schema import (
    DONT_CARE,
    GENERAL,
    MAX_SLOTS,
    NO_VALUE,
    UNKNOWN,
)
from convlab_bpl.simulation.multi_domain.users.base import User
from convlab_bpl.simulation.multi_domain.users.python_user import PythonUser
from convlab_bpl.simulation.records import Record, define_record
from convlab_bpl.tasks.act_codec import ActCodec

if TYPE_CHECKING:
    from convlab_bpl.tasks.multi_domain import MultiDomain

_ANSWER_INTENTS = (intents.INFORM, intents.RECOMMEND, intents.OFFER_BOOK, intents.BOOKED)


@dataclass
class _Dialogue:
    user: PythonUser
    informed_values: dict[tuple[int, int], int] = field(default_factory=dict)


class PythonUserAdapter(User):
    """Derives the goal's status from the acts, so a user cannot declare its own success."""

    memory_type = define_record(unused=np.int8)

    def __init__(self, user_class: type[PythonUser], settings: Any, task: "MultiDomain") -> None:
        super().__init__(settings, task.database, task.task_data.confusions)
        self._user_class, self._ontology = user_class, task.ontology
        self._codec, self._schema = ActCodec(task), task.database.schema
        self._dialogues: dict[int, _Dialogue] = {}

    def begin(self, user_states: np.ndarray, env_indices: np.ndarray, seeds: np.ndarray) -> None:
        goals = GoalPool.allocate_goals(self._ontology, len(env_indices))
        records = user_states["goal"][env_indices]
        _, domain_count, slot_count = goals.values.shape
        goals.values[:] = records["values"][:, :domain_count, :slot_count]
        goals.fail_info[:] = records["fail_info_values"][:, :domain_count, :slot_count]
        is_used = np.arange(domain_count) < records["length"][:, None]
        goals.order[:] = np.where(is_used, records["order"][:, :domain_count], NO_DOMAIN)
        for index, goal, seed in zip(env_indices.tolist(), goals, seeds.tolist(), strict=True):
            user = self._user_class(self.settings, np.random.default_rng(seed))
            user.start_dialogue(goal.to_dict())
            self._dialogues[index] = _Dialogue(user)

    def reply(
        self, system_states: np.ndarray, user_states: np.ndarray, env_indices: np.ndarray
    ) -> np.ndarray:
        done = [
            self._step_dialogue(self._dialogues[index], system_states[index], user_states[index])
            for index in env_indices.tolist()
        ]
        return np.array(done, bool)

    def _step_dialogue(self, dialogue: _Dialogue, system_state: Record, user_state: Record) -> bool:
        system_acts = read_coded_acts(system_state["system_turn"])
        self._record_answers(system_acts, system_state["tracker"], user_state)
        reply = dialogue.user.reply(self._codec.decode_system_acts(system_acts))
        try:
            user_acts = self._codec.encode_user_acts(reply)
        except InputError as error:
            raise InputError(f"{self._user_class.__name__}.reply: {error}") from None
        write_coded_acts(system_state["user_turn"], user_acts)
        self._record_bookings(dialogue, user_acts, user_state)
        if dialogue.user.is_done():
            return True
        user_state["out_of_turns"] = 2 * system_state["steps"] >= self._schema["max_turns"]
        return bool(user_state["out_of_turns"])

    def _record_answers(
        self, system_acts: Sequence[CodedAct], tracker: Record, user_state: Record
    ) -> None:
        """The last value of a requested slot is its answer. The evaluator checks it."""
        goal, status, schema = user_state["goal"], user_state["goal_status"], self._schema
        for intent, domain, slot, value in system_acts:
            if not (intent in _ANSWER_INTENTS and domain < GENERAL and slot < MAX_SLOTS):
                continue
            # ConvLab-2's acts call a train's duration `Time`, and imply an amenity's "yes".
            if slot == schema["time"] and slot not in list_bits(schema["booking_slots"][domain]):
                slot = int(schema["duration"])
            if value == NO_VALUE and slot in list_bits(schema["amenities"]):
                value = schema["yes"]
            if slot not in list_bits(goal["requests"][domain]):
                continue
            status["answers"][domain, slot] = UNKNOWN if value == REQUESTED else value
            status["unanswered"][domain] &= ~(1 << slot)
            if domain in list_bits(schema["is_taxi"]):  # no table has the route to check
                slots = list_bits(goal["constraints"][domain])
                expected = goal["values"][domain, slots]
                tracked = tracker["resolved_belief"][domain, slots]
                is_wrong = (expected > DONT_CARE) & (expected != tracked)
                status["faults"][domain] = WRONG_BOOKING if is_wrong.any() else SOLVED

    def _record_bookings(
        self, dialogue: _Dialogue, user_acts: Sequence[CodedAct], user_state: Record
    ) -> None:
        """A domain's first booking counts, until the user cancels or changes an informed value."""
        evaluator, goal = user_state["evaluator"], user_state["goal"]
        for intent, domain, slot, value in user_acts:
            is_change = False
            if intent == intents.INFORM and slot < MAX_SLOTS:
                is_change = dialogue.informed_values.get((domain, slot), value) != value
                dialogue.informed_values[domain, slot] = value
            if is_change or intent == intents.CANCEL:
                evaluator["booked"] &= ~(1 << domain)
                evaluator["premature_bookings"] &= ~(1 << domain)
        required = sum(1 << domain for domain in np.flatnonzero(goal["booking_slots"]).tolist())
        user_state["goal_status"]["unbooked"] = required & ~evaluator["booked"]
