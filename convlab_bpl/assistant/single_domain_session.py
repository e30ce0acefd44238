"""The policy session of a single-domain task."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from convlab_bpl.assistant.acts import UNCONSTRAINED_VALUES, make_act
from convlab_bpl.assistant.constraint_set import (
    get_bounds,
    is_single_value,
    match_bounds,
    to_number,
)
from convlab_bpl.assistant.policy_session import PolicySession
from convlab_bpl.assistant.proposals import find_single_domain_booking
from convlab_bpl.assistant.value_lists import describe_values
from convlab_bpl.dialogues import Act, Actor
from convlab_bpl.language.booking import Booking
from convlab_bpl.language.constraints import parse_constraint
from convlab_bpl.language.context import Context
from convlab_bpl.simulation.single_domain.schema import SPECIAL_VALUES, TASK_COMPLETE
from convlab_bpl.tasks.base import Task

_DONT_CARE = SPECIAL_VALUES[0]
_PLATFORM_INTENTS = {"negate": "deny", "thank": "thanks"}


class SingleDomainSession(PolicySession):
    """The single-domain tracker has only slot values, so inform acts are enough to reset it."""

    def __init__(self, task: Task, actor: Actor, context: Context) -> None:
        super().__init__(context)
        self._task, self._domain, self._agent = task, task.ontology.domains[0], task.agent(actor)
        self._booking_slot = task.ontology.slots[task.ontology.required.argmax()]
        self._tracker_updates: dict[str, str] = {}
        self._has_completed = False

    def validate_inform(self, act: Act) -> tuple[list[Act], list[Act]]:
        """The table is searched by equality, so any other constraint must leave one value."""
        _, domain, slot, value = act
        constraint = parse_constraint(value)
        if value in UNCONSTRAINED_VALUES:
            return [[*act[:3], _DONT_CARE]], []
        if is_single_value(constraint) or value in (values := self.list_values(domain, slot)):
            return [act], []
        if get_bounds(constraint):
            mask = match_bounds(np.array([to_number(text) for text in values]), constraint)
        else:
            mask = np.isin(values, constraint.operands, invert=constraint.operator == "!=")
        matches = [text for text, is_match in zip(values, mask, strict=True) if is_match]
        if len(matches) == 1:
            return [[*act[:3], matches[0]]], []
        return [], [
            ["needs_one_value", *act[1:]],
            *describe_values(domain, slot, matches or values),
            make_act("request", domain, slot, "?"),
        ]

    def reply(
        self, acts: list[Act], revisions: Mapping[str, Booking | None]
    ) -> tuple[list[Act], list[Booking]]:
        if notices := [act for act in acts if act[0] in ("options", "select", "reqalts")]:
            acts = [act for act in acts if act not in notices]
            notices = [make_act("cannot_list")]
        acts = [self._to_platform_act(*act) for act in acts]
        # These policies are trained to complete the task once, and then only say thanks.
        is_revision = bool(revisions) or (
            self._has_completed
            and any(act[0] == "inform" or act[2] == self._booking_slot for act in acts)
        )
        updates, self._tracker_updates = self._make_informs(self._tracker_updates), {}
        system_acts = self._agent.reply(updates + acts)
        if is_revision:
            system_acts = self._rebuild_booking()
        self._has_completed |= any(act[2] == TASK_COMPLETE for act in system_acts)
        booking = find_single_domain_booking(system_acts)
        return (notices, [booking]) if booking else (notices + system_acts, [])

    def set_booking(self, domain: str, booking: Booking | None) -> list[Act]:
        if booking:
            self.restore_proposal(booking)
        return []

    def reset_domain(self, domain: str) -> None:
        self._agent.reset()
        self._tracker_updates, self._has_completed = {}, False

    def get_search_slots(self, domain: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(slot for _, slot, _ in self._task.iter_known_values()))

    def list_values(self, domain: str, slot: str) -> list[str]:
        values = (value for _, name, value in self._task.iter_known_values() if name == slot)
        return [value for value in dict.fromkeys(values) if value not in SPECIAL_VALUES]

    def _to_platform_act(self, intent: str, domain: str, slot: str, value: str) -> Act:
        if intent == "book":
            return ["request", domain, self._booking_slot, "?"]
        return [_PLATFORM_INTENTS.get(intent, intent), domain, slot, value]

    def _rebuild_booking(self) -> list[Act]:
        """Return the task-completion turn for the user's current constraints.

        The values that the system has offered are kept if a row still has them, else looked up.
        """
        offer = self._context.offers.setdefault(self._domain, {})
        user_values = self._context.constraints.get(self._domain, {})
        constraints = {
            slot: value for slot, value in user_values.items() if value not in SPECIAL_VALUES
        }
        offered = {
            slot: value
            for slot, value in offer.items()
            if slot not in constraints and value not in SPECIAL_VALUES
        }
        acts = self._complete_task(offered | constraints, [])
        if not find_single_domain_booking(acts):
            acts = self._complete_task(constraints, list(offered))
        booking = find_single_domain_booking(acts)
        if booking:
            offer |= {slot: booking.slots[slot] for slot in offered if slot in booking.slots}
        values = booking.slots if booking else constraints
        self._tracker_updates = dict.fromkeys(offer, _DONT_CARE) | values
        return acts

    def _complete_task(self, values: Mapping[str, str], lookup_slots: list[str]) -> list[Act]:
        """Run a scripted agent that informs `lookup_slots` and completes the task for `values`."""
        names = [f"inform_{slot}" for slot in (*lookup_slots, TASK_COMPLETE)]
        script = [name for name in names if name in self._task.actions]
        actions = np.array([self._task.actions])
        agent = self._task.agent(lambda observation: actions == script[observation.step])
        return [agent.reply(self._make_informs(values)) for _ in script][-1]

    def _make_informs(self, values: Mapping[str, str]) -> list[Act]:
        return [["inform", self._domain, *pair] for pair in values.items()]

    def _restore_tracker(self, booking: Booking, tracker_state: Any) -> None:
        constraints = self._context.constraints.get(self._domain, {})
        self._tracker_updates = dict.fromkeys(constraints, _DONT_CARE) | booking.slots
