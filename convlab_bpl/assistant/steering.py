"""Answers the acts about the conversation itself: help, values, a person, and forgetting."""

from convlab_bpl.assistant.acts import get_position, make_act
from convlab_bpl.assistant.drafts import DraftQueue
from convlab_bpl.assistant.policy_session import PolicySession
from convlab_bpl.assistant.value_lists import describe_values
from convlab_bpl.dialogues import Act
from convlab_bpl.language.context import ACT_SLOTS, Context


class SteeringHandler:
    """Answers without a turn of the policy."""

    def __init__(
        self, domains: tuple[str, ...], context: Context, policy: PolicySession, queue: DraftQueue
    ) -> None:
        self._domains, self._context, self._policy, self._queue = domains, context, policy, queue
        self._value_page = 0

    def answer_acts(self, user_acts: list[Act]) -> tuple[list[Act], list[Act]]:
        """Return the user acts that remain for the policy, and the answers to the others."""
        remaining_acts, system_acts = [], []
        for act in map(self._apply_to_value_list, user_acts):
            intent, domain, slot, value = act
            if intent == "help" or (intent, domain) == ("options", "general"):
                system_acts += self._describe_task()
            elif intent == "handoff":
                system_acts.append(make_act("handoff"))
            elif intent == "unsupported":
                system_acts.append(make_act(intent, "general", "none", value))
                remaining_acts += [make_act("inform", domain)] * (domain != "general")
            elif intent == "options" and slot not in ("none", "name"):
                system_acts += self._list_values(domain, slot)
            elif intent == "forget" and domain != "general" and slot == "none":
                system_acts += self._reset_domain(domain)
            elif intent == "forget" and domain != "general":
                is_required = slot in self._policy.get_required_slots(domain)
                remaining_acts.append(["inform", domain, slot, "" if is_required else "dontcare"])
                system_acts.append(make_act("forgot_slot", domain, slot))
            else:
                remaining_acts.append(act)
        return remaining_acts, system_acts

    def _get_value_list(self, domain: str) -> tuple[str, list[str], bool]:
        """Return the slot and the values that the last turn listed, and whether more remain."""
        acts = self._context.system_acts
        lists = ((act[2], act[3].split("|")) for act in acts if act[:2] == ["values", domain])
        return *next(lists, ("", [])), any(act[0] == "more_values" for act in acts)

    def _apply_to_value_list(self, act: Act) -> Act:
        """Directly after a list of values, "the second" and "more" refer to that list."""
        intent, domain = act[:2]
        slot, values, has_more = self._get_value_list(domain)
        if intent == "select" and (index := get_position(act, len(values))) is not None:
            return ["inform", domain, slot, values[index]]
        asks_more = has_more and slot and intent in ("options", "reqalts")
        return make_act("options", domain, slot) if asks_more and act[2] in ACT_SLOTS else act

    def _list_values(self, domain: str, slot: str) -> list[Act]:
        listed_slot, _, has_more = self._get_value_list(domain)
        self._value_page = self._value_page + 1 if has_more and listed_slot == slot else 0
        self._context.domain, self._context.requested_slots = domain, [slot]
        values = self._policy.list_values(domain, slot)
        return describe_values(domain, slot, values, self._value_page)

    def _describe_task(self) -> list[Act]:
        """Return the searchable slots of each domain, and an example of a search."""
        acts: list[Act] = []
        examples: list[Act] = []
        for domain in self._domains:
            slots = [slot for slot in self._policy.get_search_slots(domain) if slot != "name"]
            acts += [make_act("help", domain, slot) for slot in slots or ["none"]]
            for slot in slots[:1] if not examples else ():
                values = self._policy.list_values(domain, slot)
                examples = [make_act("example", domain, slot, value) for value in values[:1]]
        has_bookings = any(map(self._policy.find_booking_domain, self._domains))
        commands = [make_act("commands")] + [make_act("booking_commands")] * has_bookings
        return acts + examples + commands

    def _reset_domain(self, domain: str) -> list[Act]:
        """Drop the draft and the search of `domain`. Its bookings stand."""
        has_draft, context = domain in self._queue.drafts, self._context
        self._policy.reset_domain(domain)
        context.constraints.pop(domain, None)
        context.offers.pop(domain, None)
        if self._queue.list_bookings("keep", domain):
            return [*self._queue.discard_drafts([domain]), make_act("can_cancel", domain)]
        acts = self._queue.discard_drafts([domain]) if has_draft else []
        self._policy.reset_domain(domain)
        if len(self._domains) > 1:
            context.domain = next(reversed(context.constraints), "")
        context.requested_slots = []
        return [*acts, make_act("forgot_domain", domain), make_act("reqmore")]
