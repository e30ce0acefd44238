"""Converts between a simulator's records and the acts and contexts of an NLU."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from convlab_bpl.dialogues import Act
from convlab_bpl.envs.text.written_sentences import DomainSlots
from convlab_bpl.goals import ABSENT, REQUESTED
from convlab_bpl.goals.text import normalize_slot_name, normalize_text
from convlab_bpl.language.booking import Booking
from convlab_bpl.language.constraints import parse_constraint
from convlab_bpl.language.nlu.base import DialogueContext
from convlab_bpl.simulation.bitsets import list_bits
from convlab_bpl.simulation.multi_domain.acts import (
    USER_ACTS,
    CodedAct,
    read_coded_acts,
    write_coded_acts,
)
from convlab_bpl.simulation.multi_domain.schema import NO_SLOT, OUT_OF_VOCABULARY
from convlab_bpl.simulation.records import Record, allocate_records
from convlab_bpl.simulation.single_domain import schema as single
from convlab_bpl.simulation.single_domain.act_list import read_turn, write_turn
from convlab_bpl.tasks.act_names import SPECIAL_SLOTS, OntologyDecoder, encode_acts
from convlab_bpl.tasks.base import Task
from convlab_bpl.tasks.multi_domain import MultiDomain
from convlab_bpl.tasks.own.ranges import parse_interval


class TurnCodec(ABC):
    """Reads and writes the `system_state` record of one episode. It never sees the goal."""

    domains: dict[str, DomainSlots]

    @abstractmethod
    def read_user_turn(self, state: Record) -> list[CodedAct]:
        """Return the acts in `user_turn`."""

    @abstractmethod
    def write_user_turn(self, state: Record, acts: Sequence[CodedAct]) -> None:
        """Overwrite `user_turn`."""

    @abstractmethod
    def decode_acts(self, acts: Sequence[CodedAct]) -> list[Act]:
        """Return coded user acts with an NLU's names."""

    @abstractmethod
    def encode_acts(self, acts: Sequence[Act], context: DialogueContext) -> list[CodedAct]:
        """Return the codes of an NLU's acts. A value that the task lacks matches no entity."""

    @abstractmethod
    def read_context(self, state: Record) -> DialogueContext:
        """Return the tracker's state and the last system turn."""

    @abstractmethod
    def read_proposal(self, state: Record, domain: int) -> Booking:
        """Return the booking that a read-back in `domain` states."""


def create_codec(task: Task) -> TurnCodec:
    """Return the codec for the simulator of `task`."""
    return _MultiDomainCodec(task) if isinstance(task, MultiDomain) else _SingleDomainCodec(task)


class _MultiDomainCodec(TurnCodec):
    def __init__(self, task: MultiDomain) -> None:
        self._task, self._ontology, self._schema = task, task.ontology, task.task_data.schema
        self._id_to_value = task.ontology.vocabulary.id_to_value
        self._decoder = OntologyDecoder(task.ontology, self._id_to_value)
        self.domains = {
            domain.name: DomainSlots(domain.booking_slots, domain.ranges)
            for domain in self._schema.domains
        }
        self._domain_codes = {name.lower(): code for code, name in enumerate(self.domains)}
        self._slot_codes = {
            normalize_slot_name(name): code
            for code, name in (*SPECIAL_SLOTS.items(), *enumerate(task.ontology.slots))
        }
        self._known_values = defaultdict[tuple[str, str], set[str]](set)
        self._range_codes = {}
        for domain, slot, value in task.iter_known_values():
            self._known_values[domain, slot].add(normalize_text(value))
            if slot in self.domains[domain].ranges:
                code = task.ontology.vocabulary.get(value, ABSENT)
                self._range_codes[domain, slot, parse_interval(value)] = code

    def read_user_turn(self, state: Record) -> list[CodedAct]:
        return read_coded_acts(state["user_turn"])

    def write_user_turn(self, state: Record, acts: Sequence[CodedAct]) -> None:
        write_coded_acts(state["user_turn"], acts)

    def decode_acts(self, acts: Sequence[CodedAct], by_system: bool = False) -> list[Act]:
        decoded = [self._decoder(act, by_system) for act in acts]
        for act, (_, _, slot, _) in zip(decoded, acts, strict=True):
            act[0], act[2] = act[0].lower(), act[2].lower() if slot in SPECIAL_SLOTS else act[2]
        return decoded

    def encode_acts(self, acts: Sequence[Act], context: DialogueContext) -> list[CodedAct]:
        tracker_acts = []
        for intent, domain, slot, value in acts:
            if intent == "status" and domain in context.bookings:
                intent, slot = "request", "ref"
            elif intent == "forget" and slot != "none":
                intent, value = "inform", "dontcare"
            tracker_acts.append([intent, domain, slot, value])
        return encode_acts(
            tracker_acts, self._domain_codes, self._encode_slot, self._encode_value, False
        )

    def _encode_slot(self, domain: int | None, name: str) -> int:
        return self._slot_codes.get(normalize_slot_name(name), NO_SLOT)

    def _encode_value(self, domain: int, slot: int, text: str) -> int:
        ontology = self._ontology
        key = ontology.domains[domain], ontology.slots[slot]
        if key[1] in self.domains[key[0]].ranges:
            # "<=30" and "<=30 euros" are one constraint.
            if code := self._range_codes.get((*key, parse_interval(text))):
                return code
        elif normalize_text(text) not in self._known_values.get(key, ()):
            # The simulator's tracker holds one value for each slot.
            operator, operands = parse_constraint(normalize_text(text))
            if operator == "!=":
                remaining_values = self._known_values.get(key, set()) - {*operands}
                text = min(remaining_values) if len(remaining_values) == 1 else text
            elif operator == "=" or key[1] in (self._schema.start, self._schema.end):
                text = operands[0]
        return ontology.vocabulary.get(ontology.normalize_value(key[1], text), OUT_OF_VOCABULARY)

    def read_context(self, state: Record) -> DialogueContext:
        tracker, names = state["tracker"], self._ontology.domains
        system_acts = self.decode_acts(read_coded_acts(state["system_turn"]), by_system=True)
        context = DialogueContext(system_acts=system_acts, bookings=(bookings := {}))
        active_domain = int(tracker["active_domain"])
        for domain in sorted(list_bits(tracker["visited"]), key=active_domain.__eq__):
            context.domain, domain_state = names[domain], tracker["domains"][domain]
            context.constraints[context.domain] = self._decode_values(
                tracker["resolved_belief"][domain], domain_state["filled_slots"]
            )
            if domain_state["informed_slots"] and domain_state["matches"]:
                context.offers[context.domain] = self._decode_values(
                    self._get_row(domain, domain_state["entity"]), domain_state["informed_slots"]
                )
            if domain_state["has_booking"]:
                booking = self._make_booking(
                    domain, domain_state["booked_row"], domain_state["booked_values"]
                )
                bookings[context.domain] = booking._replace(
                    reference=f"{domain_state['booked_row']:08}"
                )
        context.requested_slots = [
            act[2] for act in system_acts if act[:2] == ["request", context.domain]
        ]
        return context

    def read_proposal(self, state: Record, domain: int) -> Booking:
        tracker = state["tracker"]
        row = tracker["domains"][domain]["entity"]
        return self._make_booking(domain, row, tracker["resolved_belief"][domain])

    def _make_booking(self, domain: int, row: int, values: np.ndarray) -> Booking:
        """A row without a name, such as a train, is identified by its searchable slots."""
        schema = self._task.database.schema
        searched, name_bit = int(schema["searched"][domain]), 1 << int(schema["name"])
        entity = self._decode_values(self._get_row(domain, row), searched & name_bit or searched)
        slots = self._decode_values(values, int(schema["user_informable"][domain]) & ~searched)
        return Booking(
            self._ontology.domains[domain], entity.pop(self._schema.name, ""), entity | slots
        )

    def _get_row(self, domain: int, row: int) -> np.ndarray:
        database = self._task.database
        return database.cells[database.schema["first_row"][domain] + row]

    def _decode_values(self, codes: np.ndarray, slots: int) -> dict[str, str]:
        names = self._ontology.slots
        return {
            names[slot]: self._id_to_value[codes[slot]]
            for slot in list_bits(int(slots))
            if slot < len(names) and codes[slot] != ABSENT
        }


class _SingleDomainCodec(TurnCodec):
    """The platform's `thanks`, `deny` and `closing` are an NLU's `thank`, `negate` and `bye`."""

    _GENERAL_INTENTS = (("thank", single.THANKS), ("negate", single.DENY), ("bye", single.CLOSING))

    def __init__(self, task: Any) -> None:
        self._ontology, self._domain = task.ontology, task.ontology.domains[0]
        self._id_to_value, self._booking_slot = (
            task.ontology.vocabulary.id_to_value,
            task.schema.booking,
        )
        self.domains = {self._domain: DomainSlots(booking_request=self._booking_slot)}

    def read_user_turn(self, state: Record) -> list[CodedAct]:
        # The platform's user may echo the system's "no match", which is not a value.
        return [act for act in self._read_turn(state.user_turn) if act[3] != single.NO_MATCH]

    def _read_turn(self, turn: Record) -> list[CodedAct]:
        [acts] = allocate_records(1, USER_ACTS)
        read_turn(turn, acts)
        return read_coded_acts(acts)

    def write_user_turn(self, state: Record, acts: Sequence[CodedAct]) -> None:
        [record] = allocate_records(1, USER_ACTS)
        write_coded_acts(record, acts)
        write_turn(record, state.user_turn)

    def decode_acts(self, acts: Sequence[CodedAct]) -> list[Act]:
        names = {code: name for name, code in self._GENERAL_INTENTS}
        decoded = []
        for intent, _, slot, value in acts:
            if intent in names:
                decoded.append([names[intent], "general", "none", "none"])
            elif intent in (single.INFORM, single.REQUEST):
                text = "dontcare" if value == single.DONT_CARE else self._id_to_value[value]
                decoded.append(
                    [single.INTENTS[intent], self._domain, self._ontology.slots[slot], text]
                )
        return decoded

    def encode_acts(self, acts: Sequence[Act], context: DialogueContext) -> list[CodedAct]:
        ontology, codes, coded_acts = self._ontology, dict(self._GENERAL_INTENTS), []
        for intent, _, slot, value in acts:
            if intent == "book":
                intent, slot = "request", self._booking_slot
            if intent in codes:
                coded_acts.append((codes[intent], 0, single.MAX_SLOTS, ABSENT))
            elif intent == "request" and slot in ontology.slots:
                coded_acts.append((single.REQUEST, 0, ontology.slots.index(slot), REQUESTED))
            elif intent == "inform" and slot in ontology.slots:
                default = single.DONT_CARE if value == "dontcare" else single.PLACEHOLDER
                code = ontology.vocabulary.get(ontology.normalize_value(slot, value), default)
                coded_acts.append((single.INFORM, 0, ontology.slots.index(slot), code))
        return coded_acts

    def read_context(self, state: Record) -> DialogueContext:
        turn = state.tracker.turn
        acts = self.decode_acts(self._read_turn(turn)) if state["steps"] else []
        return DialogueContext(
            self._domain,
            requested_slots=[act[2] for act in acts if act[0] == "request"],
            system_acts=acts,
            constraints={self._domain: self.read_proposal(state, 0).slots},
        )

    def read_proposal(self, state: Record, domain: int) -> Booking:
        codes = state["tracker"]["belief"]["values"].tolist()
        values = {
            slot: self._id_to_value[code]
            for slot, code in zip(self._ontology.slots, codes, strict=False)
            if code > single.PLACEHOLDER
        }
        return Booking(self._domain, "", values)
