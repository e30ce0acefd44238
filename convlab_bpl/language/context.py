"""The dialogue state that the NLU and the assistant share, with values as text."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from convlab_bpl.dialogues import Act
from convlab_bpl.errors import InputError
from convlab_bpl.language.booking import Booking
from convlab_bpl.language.nlu.base import DialogueContext
from convlab_bpl.tasks.base import Task
from convlab_bpl.tasks.multi_domain import MultiDomain

# Slots that occur in acts, but never in goals.
ACT_SLOTS = ("none", "ref", "choice", "notbook", "other", "later", "earlier")


class Context(DialogueContext):
    """Tracks both speakers' acts, in canonical form: lower case, with the task's slot names."""

    def __init__(self, task: Task, bookings: Mapping[str, Booking] = {}) -> None:
        domains = task.ontology.domains
        super().__init__(domain=domains[0] if len(domains) == 1 else "", bookings=bookings)
        self._task = task
        self._schema = task.task_data.schema if isinstance(task, MultiDomain) else None
        self._latest_values: dict[str, str] = {}
        self.deferred_acts: list[Act] = []
        """A user turn that awaits the clarification of an `unclear` act."""

    def queue_unclear_turn(self, acts: list[Act]) -> bool:
        """Set `deferred_acts` to `acts` if one of them is `unclear`. Return whether one is."""
        unclear_acts = [act for act in acts if act[0] == "unclear"]
        self.deferred_acts = acts if unclear_acts else []
        if unclear_acts:
            self.system_acts, (_, domain, slots, _) = unclear_acts[:1], unclear_acts[0]
            if domain in self._task.ontology.domains:
                self.domain, self.requested_slots = domain, slots.split("|")
        return bool(unclear_acts)

    def track_user_turn(self, acts: list[Act]) -> None:
        """Record the domain and the constraints of a user turn, with references resolved."""
        references = self._schema.references if self._schema else {}
        for intent, domain, slot, value in self.canonicalize_acts(acts):
            if domain in self._task.ontology.domains:
                self.domain, constraints = domain, self.constraints.setdefault(domain, {})
                # The tracker ignores an inform act without a value.
                if intent == "inform" and slot not in ACT_SLOTS and value not in ("none", "?"):
                    value = (
                        self._latest_values.get(slot, value)
                        if references.get(slot) == value
                        else value
                    )
                    constraints[slot] = value
                    if value != "dontcare":
                        self._latest_values[slot] = value

    def track_system_turn(self, acts: list[Act]) -> None:
        """Record the offers and the questions of a system turn."""
        self.system_acts = list(self.canonicalize_acts(acts))
        self.requested_slots = [
            act[2] for act in self.system_acts if act[:2] == ["request", self.domain]
        ]
        for intent, domain, slot, value in self.system_acts:
            if intent in ("inform", "recommend") and slot not in ACT_SLOTS:
                self.offers.setdefault(domain, {})[slot] = value

    def canonicalize_acts(self, acts: list[Act]) -> Iterator[Act]:
        """Yield `acts` in canonical form. ConvLab's domain `Booking` means the previous domain."""
        domains = {name.lower(): name for name in self._task.ontology.domains}
        last_domain = self.domain
        for intent, domain, slot, value in acts:
            intent, last_domain = intent.lower(), domains.get(domain.lower(), last_domain)
            if domain == "Booking" and (intent, slot) == ("inform", "none"):
                intent = "offerbook"
            domain = "general" if domain.lower() == "general" else last_domain
            if slot.lower() in ACT_SLOTS and slot not in self._task.ontology.slots:
                slot = slot.lower()
            else:
                with suppress(InputError):
                    slot = self._task.resolve_slot_name(domain, slot)
            yield ["book" if intent == "offerbooked" else intent, domain, slot, value]
