"""The entity search of all domains, around one turn of the tracker and the policy."""

import re

from convlab_bpl.assistant.acts import (
    FACT_INTENTS,
    PROMPT_INTENTS,
    UNCONSTRAINED_VALUES,
    has_value,
    make_act,
)
from convlab_bpl.assistant.backends import BookingBackend
from convlab_bpl.assistant.entity_selector import EntitySelector
from convlab_bpl.assistant.linked_constraints import LinkedConstraintSet
from convlab_bpl.assistant.tracker_editor import TrackerEditor
from convlab_bpl.dialogues import Act
from convlab_bpl.language.context import ACT_SLOTS
from convlab_bpl.tasks.multi_domain import MultiDomain


class Search:
    """Holds an `EntitySelector` per domain.

    A turn calls `begin_turn` before the tracker, `update_entities` between the tracker and the
    policy, and `complete_reply` after the policy.
    """

    def __init__(self, task: MultiDomain, editor: TrackerEditor, backend: BookingBackend) -> None:
        self._task, self._editor, self._backend = task, editor, backend
        self.selectors: dict[str, EntitySelector] = {}
        self._constraint_sets: dict[str, LinkedConstraintSet] = {}
        for domain in task.ontology.domains:
            self.reset_domain(domain)
        # The current turn's acts, and the results of `EntitySelector.update_entity` by domain.
        self._user_acts: list[Act] = []
        self._selections: dict[str, tuple[list[Act], bool]] = {}

    def reset_domain(self, domain: str) -> None:
        """Forget the constraints and the offers of `domain`."""
        self._editor.set_row_mask(domain, None)
        task, definition = self._task, self._task.get_domain(domain)
        constraints = LinkedConstraintSet(task, definition, self._constraint_sets)
        self._constraint_sets[domain] = constraints
        self.selectors[domain] = EntitySelector(
            task, definition, constraints, self._editor, self._backend
        )

    def find_owner(self, domain: str, slot: str) -> str:
        """Return `domain`, or the linked domain that the tracker passes an inform of `slot` to."""
        definition = self._task.get_domain(domain)
        if slot not in definition.constraints + definition.booking_slots:
            for owner in (self.find_owner(parent, slot) for parent in definition.links.values()):
                if slot in self._task.get_domain(owner).constraints:
                    return owner
        return domain

    def get_selector(self, domain: str, slot: str) -> EntitySelector:
        """Return the selector that applies `slot` when the user informs it in `domain`."""
        return self.selectors[self.find_owner(domain, slot)]

    def validate_inform(self, act: Act, is_required: bool) -> tuple[list[Act], list[Act]]:
        """Implement `PolicySession.validate_inform`. A required slot needs exactly one value."""
        _, domain, slot, value = act
        schema, definition = self._task.task_data.schema, self._task.get_domain(domain)
        constraints = self.get_selector(domain, slot).constraints
        # This keeps the earlier value from being booked, and makes the policy request the slot.
        invalid_act = [*act[:3], "" if slot in definition.prerequisites else "unknown"]
        if value == "unknown":
            is_binding = is_required or slot in (schema.start, schema.end)
            return [invalid_act if is_binding else make_act("inform", domain)], []
        if slot == schema.start and constraints.is_column(slot):
            # A timetable's day begins at midnight, although MultiWOZ writes 00:40 as 24:40.
            value = re.sub(r"^(>=?)?24:", r"\g<1>00:", value)
        if value in UNCONSTRAINED_VALUES or constraints.can_apply(slot, value):
            if definition.is_taxi and value:
                value = constraints.to_tracker_value(slot, [value])
            return [[*act[:3], value]], []
        if is_required:
            return [invalid_act], [["needs_one_value", *act[1:]]]
        return [make_act("inform", domain)], [["cannot_apply", *act[1:]]]

    def begin_turn(self, user_acts: list[Act]) -> list[Act]:
        """Pass the constraints to the selectors. Return the acts that the tracker can process."""
        self._user_acts, self._selections = user_acts, {}
        values: dict[str, dict[str, list[str]]] = {}
        for _, domain, slot, value in filter(has_value, user_acts):
            values.setdefault(self.find_owner(domain, slot), {}).setdefault(slot, []).append(value)
        tracker_values = {
            name: self.selectors[name].add_constraints(values[name]) for name in values
        }

        def convert_act(act: Act) -> Act:
            intent, domain, slot, _ = act
            if has_value(act):
                value = tracker_values[self.find_owner(domain, slot)].get(slot)
                return make_act("inform", domain) if value is None else [*act[:3], value]
            is_for_selector = intent in ("options", "select") or (
                intent == "reqalts" and self.selectors[domain].can_reschedule(act)
            )
            return make_act("inform", domain) if is_for_selector else act

        # The tracker takes a value that is informed twice as confirmed, so duplicates are dropped.
        return list(map(list, dict.fromkeys(tuple(convert_act(act)) for act in user_acts)))

    def update_entities(self) -> None:
        """Select an available entity in each domain that the reply may concern."""
        for domain in self._editor.get_response_domains():
            if not self._task.get_domain(domain).is_taxi:
                acts = [act for act in self._user_acts if act[1] == domain]
                self._selections[domain] = self.selectors[domain].update_entity(acts)

    def complete_reply(self, domain: str, acts: list[Act], has_proposal: bool) -> list[Act]:
        """Return the policy's `acts` with the offer, the list or the reason for no match."""
        editor, selector = self._editor, self.selectors[domain]
        notices, needs_offer = self._selections.get(domain, ([], False))
        if (row := editor.get_row(domain)) is None:
            return self._explain_no_match(domain, acts, notices)
        needs_options = ["options", domain] in (act[:2] for act in self._user_acts)
        if needs_options and editor.can_offer(domain) and (options := selector.list_options()):
            if not has_proposal:
                editor.withdraw_offer(domain)
            return [a for a in acts if a[1] != domain and a[0] not in PROMPT_INTENTS] + options
        stated_slots = {act[2] for act in acts if act[0] in FACT_INTENTS and act[1] == domain}
        if (needs_offer or needs_options) and editor.can_offer(domain):
            offer = [
                act for act in selector.describe_row("inform", row) if act[2] not in stated_slots
            ]
            stated_slots.update(act[2] for act in offer)
            editor.mark_informed(domain, (act[2] for act in offer))
            acts = offer + [act for act in acts if act[0] != "reqmore"]
        if has_proposal or stated_slots.difference(ACT_SLOTS):
            selector.record_offer(row)
        return notices + acts

    def _explain_no_match(self, domain: str, acts: list[Act], notices: list[Act]) -> list[Act]:
        """Replace the policy's `nooffer` by all constraints and the values that would match."""
        selector = self.selectors[domain]
        other_acts = [act for act in acts if act[:2] != ["nooffer", domain]]
        if other_acts == acts:
            return notices + acts
        if not any(map(has_value, self._user_acts)):
            # A question after a failed search is about the entity that was offered before.
            slots = [act[2] for act in self._user_acts if act[:2] == ["request", domain]]
            if facts := selector.describe_last_offer(slots):
                return facts + other_acts
        notices = notices or selector.describe_constraints("nooffer")
        return notices + selector.describe_relaxations() + other_acts
