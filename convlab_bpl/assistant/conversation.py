"""A text conversation between one user and a policy, for the chat and the studies."""

import re
import secrets
from collections.abc import Iterable
from typing import Any, NamedTuple

from convlab_bpl.assistant.acts import has_value, make_act
from convlab_bpl.assistant.backends import BookingBackend, SQLiteBookingBackend
from convlab_bpl.assistant.confirmation import Transaction
from convlab_bpl.assistant.dialogue_manager import DialogueManager
from convlab_bpl.core.act_format import parse_acts
from convlab_bpl.dialogues import Act, Actor
from convlab_bpl.errors import InputError, make_unknown_name_error
from convlab_bpl.language.approval import has_farewell, has_leading_yes, is_approval, is_refusal
from convlab_bpl.language.booking import Booking
from convlab_bpl.language.context import ACT_SLOTS
from convlab_bpl.language.interface import EnglishInterface
from convlab_bpl.language.nlu.base import DOMAIN_INTENTS, GENERAL_INTENTS

MAX_MESSAGE_LENGTH = 500
# The single-domain platform's own intents are accepted too.
_GENERAL_INTENTS, _DOMAIN_INTENTS = (*GENERAL_INTENTS, "thanks"), (*DOMAIN_INTENTS, "deny")
# These may have the domain `general`, which stands for the active domain.
_UNDIRECTED_INTENTS = ("cancel", "status", "options", "select", "forget", "unclear", "unsupported")
_INFORM_SYNONYMS = ("recommend", "offerbook")
# In an answer to the read-back of a change, these request a second booking.
_KEEP_BOTH = re.compile(r"\b(both|in addition|as well|additional|separate)\b", re.IGNORECASE)


class Reply(NamedTuple):
    """The result of one message."""

    user_acts: list[Act]
    """The acts parsed from the message."""
    system_acts: list[Act]
    """The acts of the reply, with the task's slot names."""
    text: str
    paraphrase: str
    """`user_acts` in English."""
    bookings: list[Booking]
    """The standing bookings after the reply."""
    pending: Transaction | None
    """The transaction that the reply reads back."""
    is_approved: bool
    """Whether the message was a yes to the previous read-back."""
    ended: bool
    """Whether the message was a goodbye. A further message continues the conversation."""

    def to_json(self) -> dict[str, Any]:
        """Return the object that `chat --json` prints."""
        pending = self.pending
        return {
            "text": self.text,
            "user_acts": [[*act[:3], act[3].lower()] for act in self.user_acts],
            "system_acts": self.system_acts,
            "pending": pending and {"action": pending.action} | _encode_booking(pending.booking),
            "bookings": [
                _encode_booking(booking) | {"reference": booking.reference}
                for booking in self.bookings
            ],
            "ended": self.ended,
        }


def _encode_booking(booking: Booking) -> dict[str, Any]:
    return {"domain": booking.domain, "name": booking.name, "slots": booking.slots}


class Conversation:
    """Converts messages to acts for a `DialogueManager`, and its acts to replies.

    Args:
        interface: The task's NLU and NLG.
        actor: The policy.
        domain_count: The number of times that the task's turn limit is allowed. Default: once for
            each domain.
        booking_backend: Executes the transactions. Default: a new store in memory.
        session_id: The prefix of the idempotency keys, unique in the back end. Default: random.
        handoff_message: The answer to a request for a person. Default: that there is none.
    """

    def __init__(
        self,
        interface: EnglishInterface,
        actor: Actor,
        domain_count: int | None = None,
        booking_backend: BookingBackend | None = None,
        session_id: str = "",
        handoff_message: str = "",
    ) -> None:
        task, self._interface, self._handoff_message = interface.task, interface, handoff_message
        max_turns = task.max_turns // 2 * (domain_count or len(task.ontology.domains))
        backend = SQLiteBookingBackend(task) if booking_backend is None else booking_backend
        session_id = session_id or secrets.token_hex()
        self.manager = DialogueManager(task, actor, max_turns, backend, session_id)
        self.context = self.manager.context

    @property
    def bookings(self) -> list[Booking]:
        """The standing bookings that this session has made or looked up."""
        return self.manager.ledger.get_bookings()

    @property
    def remaining_turns(self) -> int:
        """The policy's remaining turns, plus one for the answer to a pending read-back."""
        return self.manager.remaining_turns + (self.manager.ledger.pending is not None)

    def send_message(self, text: str) -> Reply:
        """Answer a message, which is English or acts typed directly.

        Raises `InputError`, without a change of state, if the message is invalid.
        """
        if len(text) > MAX_MESSAGE_LENGTH:
            raise InputError(
                f"a message may have {MAX_MESSAGE_LENGTH} characters at most, got {len(text)}"
            )
        reply = self.process_acts(*self._parse_message(text))
        self.context.utterances += [text, reply.text]
        return reply

    def process_acts(self, user_acts: list[Act], is_approved: bool = False) -> Reply:
        """Answer a parsed message. Policies are deterministic, so this also replays a turn."""
        system_acts = self.manager.process_turn(user_acts, is_approved)
        return Reply(
            user_acts=user_acts,
            system_acts=system_acts,
            text=self._generate_text(system_acts),
            paraphrase=self._interface.describe_user_acts(user_acts),
            bookings=self.bookings,
            pending=self.manager.ledger.pending,
            is_approved=is_approved,
            ended=self.manager.ended,
        )

    def replay_turn(
        self,
        user_acts: list[Act],
        is_approved: bool,
        bookings: Iterable[Booking] | None,
        pending: Transaction | None,
    ) -> None:
        """Process a stored turn, and overwrite its result with the stored one.

        `bookings` is None for a turn of format 1, which executed the policy's proposals at once.
        """
        # Earlier releases stored an external NLU's acts without validation.
        self.manager.process_turn(self._filter_acts(user_acts), is_approved)
        if bookings is not None:
            self.manager.load_state(bookings, pending)
        while bookings is None and self.manager.ledger.pending:
            self.manager.process_turn([], True)

    def _generate_text(self, acts: list[Act]) -> str:
        nlg, handoff = self._interface.nlg["system"], make_act("handoff")
        if not (self._handoff_message and handoff in acts):
            return nlg.generate_utterance(acts)
        other_text = nlg.generate_utterance([act for act in acts if act != handoff])
        return f"{self._handoff_message} {other_text}".strip()

    def _parse_message(self, text: str) -> tuple[list[Act], bool]:
        """Return the user acts, and whether the message approves the pending transaction.

        The approval does not depend on the NLU.
        """
        pending = self.manager.ledger.pending
        if typed_acts := parse_acts(text, self.context.domain):
            acts = [self._validate_act(*act) for act in typed_acts]
            return acts, pending is not None and [act[0] for act in acts] == ["affirm"]
        if pending and is_approval(text, pending.action, pending.booking.domain):
            return [make_act("affirm")] + [make_act("bye")] * has_farewell(text), True
        if is_refusal(text) and (pending or self.context.deferred_acts):
            return [make_act("negate")], False
        if is_refusal(text) and any(act[0] == "required" for act in self.context.system_acts):
            return [make_act("inform", self.context.domain, "notbook")], False
        acts = self._filter_acts(self._interface.parse_utterance(text, self.context))
        is_change = pending is not None and pending.action == "change"
        if pending and is_change and _KEEP_BOTH.search(text) and not any(map(has_value, acts)):
            return [make_act("book", pending.booking.domain, "other")], False
        if pending:
            acts = [act for act in acts if act[0] != "affirm"]
            acts = [make_act("affirm")] * bool(acts and has_leading_yes(text)) + acts
        return acts, False

    def _filter_acts(self, acts: list[Act]) -> list[Act]:
        """Drop an NLU's unknown intents, and mark an unknown domain or slot as unsupported."""
        ontology, valid_acts = self._interface.task.ontology, []
        for raw_intent, domain, slot, value in acts:
            intent = "inform" if raw_intent in _INFORM_SYNONYMS else raw_intent
            is_undirected = domain == "general" and intent in _UNDIRECTED_INTENTS
            if intent in _GENERAL_INTENTS:
                valid_acts.append(make_act(intent))
            elif intent not in _DOMAIN_INTENTS:
                continue
            elif domain not in ontology.domains and not is_undirected:
                valid_acts += [make_act("unsupported", value=domain)] * (domain != "general")
            elif slot in (*ontology.slots, *ACT_SLOTS) or intent in ("unclear", "unsupported"):
                valid_acts.append([intent, domain, slot, value])
            else:
                valid_acts.append(make_act("unsupported", domain, value=slot))
        return valid_acts

    def _validate_act(self, intent: str, domain: str, slot: str, value: str) -> Act:
        """Return a typed act with the task's names. `stars>=3` is short for `stars=>=3`."""
        task, domain = self._interface.task, domain or "general"
        if intent in _GENERAL_INTENTS:
            return make_act(intent)
        if intent not in _DOMAIN_INTENTS:
            raise make_unknown_name_error("intent", intent, [*_DOMAIN_INTENTS, *_GENERAL_INTENTS])
        is_undirected = domain == "general" and intent in _UNDIRECTED_INTENTS
        if domain not in task.ontology.domains and not is_undirected:
            raise make_unknown_name_error("domain", domain, task.ontology.domains)
        if intent in ("select", "unsupported"):
            return make_act(intent, domain, value=slot if value == "none" else value)
        if bound := re.fullmatch(r"(.+?) ?([<>!].*)", slot):
            slot, value = bound[1], bound[2] + f"={value}" * (value != "none")
        slot = slot.lower() if slot.lower() in ACT_SLOTS else task.resolve_slot_name(domain, slot)
        return [intent, domain, slot, value]
