"""Runs a policy in a live dialogue about the task of a task file."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from convlab_bpl.dialogues import Act, Actor
from convlab_bpl.errors import InputError, make_unknown_name_error
from convlab_bpl.goals import ABSENT, REQUESTED
from convlab_bpl.goals.text import normalize_slot_name, normalize_text, normalize_time
from convlab_bpl.simulation.multi_domain.acts import write_coded_acts
from convlab_bpl.simulation.multi_domain.database import replace_intervals
from convlab_bpl.simulation.multi_domain.schema import DONT_CARE, NO_SLOT
from convlab_bpl.tasks.act_names import (
    DONTCARE_SYNONYMS,
    SPECIAL_SLOTS,
    OntologyDecoder,
    encode_acts,
)
from convlab_bpl.tasks.multi_domain import MultiDomain
from convlab_bpl.tasks.multi_domain_agent import MultiDomainAgent
from convlab_bpl.tasks.own.ranges import check_range_length, parse_interval
from convlab_bpl.tasks.own.sampler import ValueChoices
from convlab_bpl.tasks.states import iter_belief_values, parse_act_list, read_requested_slots

# The limit, for one dialogue, on range constraints and other values that are in no table.
MAX_NEW_VALUES = 1_000
_SPECIAL_SLOTS = {
    normalize_slot_name(name): code for code, name in (*SPECIAL_SLOTS.items(), (NO_SLOT, ""))
}


class TableAgent(MultiDomainAgent):
    """Maps a tracker state or user acts to system acts, with the task file's names."""

    def __init__(self, task: MultiDomain, choices: ValueChoices, policy: Actor) -> None:
        self._choices, database = choices, task.live_database
        self._domains = {name: code for code, name in enumerate(task.ontology.domains)}
        # New values get codes after the tables' values, in arrays that are private to this agent.
        self._known_value_count = len(database.canonical_names)
        self._id_to_value = task.ontology.vocabulary.id_to_value[: self._known_value_count]
        self._intervals = np.pad(
            database.value_tables.intervals[: self._known_value_count],
            ((0, MAX_NEW_VALUES), (0, 0)),
        )
        database = replace_intervals(database, self._intervals)
        decoder = OntologyDecoder(task.ontology, self._id_to_value)
        super().__init__(
            task, replace(task.task_data, database=database, decode_act=decoder), policy
        )

    def reset(self) -> None:
        super().reset()
        del self._id_to_value[self._known_value_count :]
        self._new_codes: dict[str, int] = {}
        self._tracked_acts: set[tuple[str, ...]] = set()
        self._has_system_action, self.states_used = False, 0

    def respond(self, state: Mapping[str, Any]) -> list[Act]:
        """Return the system acts for a ConvLab dialogue state. A new episode resets the agent.

        The internal tracker receives the state's changes first, and then the user's turn.
        """
        if self._has_system_action and not state.get("system_action"):
            self.reset()
        action = state.get("user_action") or []
        if not state.get("belief_state") and (
            isinstance(action, str) or "user_action" not in state
        ):
            raise InputError(
                "the state has neither a belief_state nor a list of acts in user_action"
            )
        turn = [] if isinstance(action, str) else list(parse_act_list(action))
        state_acts = [
            *(("inform", *item) for item in iter_belief_values(state.get("belief_state"))),
            *(("request", *key, "?") for key in read_requested_slots(state.get("request_state"))),
        ]
        previous_informs = {act[:3] for act in self._tracked_acts if act[0] == "inform"}
        removed_informs = sorted(previous_informs - {act[:3] for act in state_acts})
        turn_keys = {tuple(map(normalize_slot_name, act[:3])) for act in turn}
        added_acts = [
            list(act)
            for act in state_acts
            if act not in self._tracked_acts
            and tuple(map(normalize_slot_name, act[:3])) not in turn_keys
        ]
        self._tracked_acts = set(state_acts)
        self._has_system_action = bool(state.get("system_action"))
        self.states_used += 1
        return self.reply([*([*act, ""] for act in removed_informs), *added_acts, *turn])

    def reply(self, acts: list[Act]) -> list[Act]:
        if acts and all(act[0].lower() == "bye" for act in acts):
            return [["bye", "general", "none", "none"]]
        return super().reply(acts)

    def _write_user_turn(self, acts: list[Act]) -> None:
        for _, domain, _, _ in acts:
            if domain.lower() not in (*self._domains, "general", ""):
                raise make_unknown_name_error("domain", domain, self._domains)
        coded_acts = encode_acts(acts, self._domains, self._encode_slot, self._encode_value, True)
        write_coded_acts(self._simulator.system_state[0]["user_turn"], coded_acts)

    def _encode_slot(self, domain: int | None, name: str) -> int:
        if domain is None or normalize_slot_name(name) in _SPECIAL_SLOTS:
            return _SPECIAL_SLOTS.get(normalize_slot_name(name), NO_SLOT)
        ontology = self._task.ontology
        return ontology.slots.index(self._task.resolve_slot_name(ontology.domains[domain], name))

    def _encode_value(self, domain: int, slot: int, text: str) -> int:
        schema = self._task.task_data.schema
        if (domain, slot) not in self._choices:
            # The tracker moves this act to the linked domain that has the slot.
            parents = map(self._domains.__getitem__, schema.domains[domain].links.values())
            domain = next((index for index in parents if (index, slot) in self._choices), domain)
        if schema.slots[slot] in schema.domains[domain].ranges:
            check_range_length(schema.slots[slot], text)
        vocabulary = self._task.ontology.vocabulary
        for code in (vocabulary.get(variant, ABSENT) for variant in (text, normalize_time(text))):
            if code in self._choices.get((domain, slot), ()):
                return code
        if (key := normalize_text(text)) in ("", "?", "none"):
            return REQUESTED if text else ABSENT
        if key in ("dontcare", *DONTCARE_SYNONYMS):
            return DONT_CARE
        for synonym in self._task.synonyms:
            if synonym.value and synonym[:3] == (
                key,
                schema.domain_names[domain],
                schema.slots[slot],
            ):
                return vocabulary.get(synonym.value, ABSENT)
        if key not in self._new_codes:
            if len(self._new_codes) == MAX_NEW_VALUES:
                raise InputError(f"a dialogue may have at most {MAX_NEW_VALUES:,} new values")
            self._new_codes[key] = len(self._id_to_value)
            self._intervals[len(self._id_to_value)] = parse_interval(text)
            self._id_to_value.append(text)
        return self._new_codes[key]
