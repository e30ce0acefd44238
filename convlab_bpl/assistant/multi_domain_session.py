"""The policy session of a multi-domain task."""

from collections.abc import Iterator, Mapping
from copy import copy, deepcopy
from typing import Any

import numpy as np

from convlab_bpl.assistant.acts import (
    FACT_INTENTS,
    get_domains,
    has_value,
    make_act,
)
from convlab_bpl.assistant.backends import BookingBackend
from convlab_bpl.assistant.policy_session import PolicySession
from convlab_bpl.assistant.proposals import (
    find_rows,
    get_entity,
    is_taxi_order,
    make_row_booking,
    make_taxi_booking,
)
from convlab_bpl.assistant.search import Search
from convlab_bpl.assistant.tracker_editor import TrackerEditor
from convlab_bpl.dialogues import Act, Actor, View
from convlab_bpl.language.booking import Booking
from convlab_bpl.language.context import Context
from convlab_bpl.simulation.multi_domain.schema import Domain
from convlab_bpl.tasks.multi_domain import MultiDomain
from convlab_bpl.tasks.multi_domain_agent import MultiDomainAgent

# The name in such an act is a constraint, and not an entity to describe.
_CONSTRAINT_INTENTS = ("nooffer", "full", "cannot_apply", "unclear", "values")


class MultiDomainSession(PolicySession):
    """Runs the policy on the entities of a `Search`, and turns its bookings into proposals."""

    def __init__(
        self, task: MultiDomain, actor: Actor, context: Context, backend: BookingBackend
    ) -> None:
        super().__init__(context)
        # A policy with options has episode state, so each session needs a copy.
        self._task, self._actor = task, copy(actor)
        self._agent = task.agent(self._select_actions)
        assert isinstance(self._agent, MultiDomainAgent)
        self._editor = TrackerEditor(self._agent)
        self._domains = {name: task.get_domain(name) for name in task.ontology.domains}
        self._initial_states = {name: self._editor.save_domain(name) for name in self._domains}
        self._search = Search(task, self._editor, backend)

    def validate_inform(self, act: Act) -> tuple[list[Act], list[Act]]:
        return self._search.validate_inform(act, act[2] in self.get_required_slots(act[1]))

    def reply(
        self, acts: list[Act], revisions: Mapping[str, Booking | None]
    ) -> tuple[list[Act], list[Booking]]:
        editor, search = self._editor, self._search
        previous_states = editor.copy_states()
        requests = [make_act("book", domain) for domain in revisions]
        for revised_booking in filter(None, revisions.values()):
            acts = self._get_kept_links(revised_booking, acts) + acts
        # A booking slot implies a booking request, so a refusal must be tracked after it.
        turn = sorted(requests + search.begin_turn(acts), key=lambda act: act[2] == "notbook")
        system_acts = list(self._context.canonicalize_acts(self._agent.reply(turn)))
        rows: dict[str, int | None] = dict(editor.revert_bookings(previous_states))
        for name, domain in self._domains.items():
            if name in revisions or any(is_taxi_order(act, domain) for act in system_acts):
                row = rows.setdefault(name, editor.get_row(name))
                if row is not None and (base := revisions.get(name)):
                    base_row = self._find_row(base)
                    rows[name] = (
                        base_row if self._search.selectors[name].is_match(base_row) else row
                    )
        # The convlab2 spaces can announce a booking or a reference where there is none.
        system_acts = [act for act in system_acts if act[0] != "book" and act[2] != "ref"]
        proposals = []
        for name, row in rows.items():
            system_acts, booking = self._make_proposal(self._domains[name], row, system_acts)
            proposals += [booking] if booking else []
        for name in get_domains(acts + system_acts):
            has_proposal = any(booking.domain == name for booking in proposals)
            if not self._domains[name].is_taxi:
                system_acts = search.complete_reply(name, system_acts, has_proposal)
            elif name not in self._context.bookings and ["request", name] in (a[:2] for a in acts):
                system_acts.append(make_act("not_ordered", name))
        return system_acts, proposals

    def set_booking(self, domain: str, booking: Booking | None) -> list[Act]:
        if not booking:
            self._editor.clear_booking(domain)
            return []
        self.restore_proposal(booking)
        schema, row = self._domains[domain], self._find_row(booking)
        facts = self._get_cells(booking) if schema.is_taxi else {}
        self._editor.set_booking(domain, row, [*facts, *get_entity(self._task, booking)])
        self.save_proposal(booking)
        return [["inform", domain, *pair] for pair in facts.items()]

    def reset_domain(self, domain: str) -> None:
        self._search.reset_domain(domain)
        self._editor.restore_domain(domain, self._initial_states[domain])

    def get_search_slots(self, domain: str) -> tuple[str, ...]:
        return self._domains[domain].constraints

    def list_values(self, domain: str, slot: str) -> list[str]:
        selector = self._search.get_selector(domain, slot)
        if selector.constraints.is_column(slot):
            return selector.list_values(slot)
        is_booking_slot = slot in self._domains[domain].booking_slots
        return list(self._task.task_data.schema.choices.get(slot, ())) * is_booking_slot

    def start_additional_booking(self, domain: str, draft: Booking | None) -> None:
        super().start_additional_booking(domain, draft)
        self._editor.clear_booking(domain)
        if not draft:
            schema = self._domains[domain]
            slots = schema.constraints if schema.is_taxi else schema.booking_slots
            self._editor.set_values(domain, dict.fromkeys(slots, ""))
            if schema.has_capacity:
                # The booked row may be full, which is checked only for a row that is not offered.
                self._editor.withdraw_offer(domain)
            for slot in slots:
                self._context.constraints.get(domain, {}).pop(slot, None)

    def find_alternatives(self, booking: Booking) -> Iterator[Booking]:
        if not (domain := self._domains[booking.domain]).is_taxi:
            for row in self._search.selectors[domain.name].find_similar_rows(
                self._find_row(booking)
            ):
                yield make_row_booking(self._task, domain, row, booking.slots)

    def select_proposal(self, booking: Booking) -> None:
        selector, row = self._search.selectors[booking.domain], self._find_row(booking)
        selector.move_to_row(row)
        selector.record_offer(row)
        self._editor.mark_informed(booking.domain, get_entity(self._task, booking))
        self._context.offers[booking.domain] = get_entity(self._task, booking)
        super().select_proposal(booking)

    def matches_booking(self, booking: Booking, act: Act) -> bool:
        _, domain, slot, value = act
        owner, links = self._search.find_owner(domain, slot), self._domains[booking.domain].links
        constraints = self._search.selectors[owner].constraints
        if not (constraints.is_column(slot) and constraints.can_apply(slot, value)):
            return super().matches_booking(booking, act)
        entity, cells = get_entity(self._task, booking), self._get_cells(booking)
        for link_slot in (other for other in links if links[other] == owner):
            entity = {"name": cells.get(link_slot, "")}
        rows = find_rows(self._task.task_data, owner, entity)
        return bool(constraints.match_value(slot, value)[rows].any())

    def add_offer_slots(self, acts: list[Act]) -> list[Act]:
        result = []
        for act in acts:
            intent, domain, slot, name = act
            result.append(act)
            if slot != "name" or intent in _CONSTRAINT_INTENTS or not self._domains[domain].offer:
                continue
            cells = self._get_cells(Booking(domain, name, {}))
            slots = (other for other in self._domains[domain].offer if other in cells)
            new_acts = ([intent, domain, other, cells[other]] for other in slots if other != slot)
            result += [new for new in new_acts if intent not in FACT_INTENTS or new not in acts]
        return result

    def get_required_slots(self, domain: str) -> tuple[str, ...]:
        schema = self._domains[domain]
        return schema.constraints if schema.is_taxi else schema.booking_slots + schema.prerequisites

    def find_booking_domain(self, domain: str) -> str | None:
        names = [name for name, item in self._domains.items() if item.booking_slots or item.is_taxi]
        children = [name for name in names if domain in self.get_linked_domains(name)]
        return domain if domain in names else children[0] if len(children) == 1 else None

    def get_linked_domains(self, domain: str) -> set[str]:
        return set(self._domains[domain].links.values())

    def get_schedule_slots(self, domain: str) -> set[str]:
        return set(self._search.selectors[domain].get_schedule_slots())

    def is_entity_change(self, booking: Booking, slot: str, value: str) -> bool:
        values = self._get_snapshot(booking).constraints | get_entity(self._task, booking)
        constraints = self._search.get_selector(booking.domain, slot).constraints
        return constraints.is_column(slot) and values.get(slot, "").lower() != value.lower()

    def _get_kept_links(self, booking: Booking, acts: list[Act]) -> list[Act]:
        """Return the informs by which a change keeps the linked entities, such as a doctor."""
        name, links = booking.domain, self._domains[booking.domain].links
        if not booking.reference or any(
            act[1] != name or act[2] in links or self._search.find_owner(name, act[2]) != name
            for act in filter(has_value, acts)
        ):
            return []
        cells = self._get_cells(booking)
        return [["inform", name, slot, cells[slot]] for slot in links if slot in cells]

    def _select_actions(self, observations: View) -> np.ndarray:
        """Update the entities after the tracker's search. `observations` is computed lazily."""
        self._search.update_entities()
        return self._actor(observations)

    def _make_proposal(
        self, domain: Domain, row: int | None, acts: list[Act]
    ) -> tuple[list[Act], Booking | None]:
        """Return `acts` with any question that a booking of `row` requires, and that booking."""
        editor, name = self._editor, domain.name
        missing_slots = editor.get_missing_slots(name)
        booking = None if row is None or missing_slots else self._make_booking(domain, row)
        is_standing = booking and booking.is_equivalent(self._context.bookings.get(name))
        if domain.is_taxi and not is_standing:
            editor.withdraw_offer(name)
        acts = [
            act
            for act in acts
            if act[1] != name
            or act[0] not in FACT_INTENTS
            # Keep only facts about the proposed row, and about a taxi that is ordered.
            or (is_standing and is_taxi_order(act, domain))
            or (not domain.is_taxi and row == editor.get_row(name))
        ]
        if editor.is_declined(name):
            return acts, None
        if booking and row is not None:
            editor.set_row(name, row)
        elif not any(act[0] in ("request", "nooffer") for act in acts):
            questions = [["request", name, slot, "?"] for slot in reversed(missing_slots)]
            acts += questions if row is not None or domain.is_taxi else [make_act("nooffer", name)]
        return acts, booking

    def _make_booking(self, domain: Domain, row: int) -> Booking:
        if domain.is_taxi:
            return make_taxi_booking(domain, self._context.constraints.get(domain.name, {}))
        booking_slots = self._editor.get_booking_slots(domain.name)
        return make_row_booking(self._task, domain, row, booking_slots)

    def _get_cells(self, booking: Booking) -> dict[str, str]:
        """Return the cells of the booked row, or none if the table no longer has it."""
        rows = find_rows(self._task.task_data, booking.domain, get_entity(self._task, booking))
        return self._task.get_table(booking.domain).get_row(rows[0]) if rows else {}

    def _find_row(self, booking: Booking) -> int:
        return self._editor.find_row(booking.domain, get_entity(self._task, booking))

    def _save_tracker(self, domain: str) -> Any:
        constraints = self._search.selectors[domain].constraints.values
        return self._editor.save_domain(domain), deepcopy(constraints)

    def _restore_tracker(self, booking: Booking, tracker_state: Any) -> None:
        name = booking.domain
        domain_state, constraints = tracker_state or (self._initial_states[name], {})
        self._search.selectors[name].reset_constraints(deepcopy(constraints))
        self._editor.restore_domain(name, domain_state)
        if not tracker_state:
            # Another session made the booking.
            slots = (slot for slot in self.get_required_slots(name) if slot in booking.slots)
            self._editor.set_values(name, {slot: booking.slots[slot] for slot in slots})
            self._editor.search(name)
            self._editor.set_row(name, self._find_row(booking))
