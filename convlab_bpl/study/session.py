"""A participant's dialogue in `talk` mode: its stored turns and their display."""

from typing import Any

from convlab_bpl.assistant.assistant import Assistant
from convlab_bpl.assistant.backends import SQLiteBookingBackend
from convlab_bpl.assistant.confirmation import Transaction
from convlab_bpl.assistant.conversation import Conversation
from convlab_bpl.errors import InputError
from convlab_bpl.goals import GoalPool
from convlab_bpl.language.booking import Booking
from convlab_bpl.migrations.study import upgrade_trial
from convlab_bpl.study.forms import Message
from convlab_bpl.study.verdict import Verdict, evaluate_dialogue

# The message limit allows stating, correcting and checking each slot of the goal separately.
MESSAGES_PER_SLOT, EXTRA_MESSAGES = 3, 20
# The stored key of each field of `Booking`.
_BOOKING_KEYS = ("domain", "place", "details", "reference")


class StaleMessageError(Exception):
    """The message's turn index is outdated: another page has continued the dialogue."""


class TrialSession:
    """One trial of the `talk` mode. `content` is the trial's JSON, which `send_message` updates.

    Another version may reply differently, so only the policy's state comes from a replay.
    Everything that is displayed or evaluated comes from the stored turns.
    """

    def __init__(self, assistant: Assistant, goal: GoalPool, content: dict[str, Any]) -> None:
        self._assistant, self._interface, self._goal = assistant, assistant.interface, goal
        self.content = upgrade_trial(content, self._interface.describe_user_acts)
        self._turns = self.content["turns"]

    def send_message(self, message: Message) -> None:
        """Append `message` and its reply to `content`, unless it duplicates a stored message."""
        if message.turn not in (None, len(self._turns)):
            if [turn["user"] for turn in self._turns[message.turn :][:1]] != [message.text]:
                raise StaleMessageError("this dialogue has gone on in another tab")
            return
        if self.content["over"]:
            raise InputError("this dialogue is over: it has no messages left")
        conversation = self._replay_turns()
        reply = conversation.send_message(message.text)
        pending = reply.pending
        self._turns.append(
            {
                "user": message.text,
                "heard": reply.user_acts,
                "approved": reply.is_approved,
                "understood": reply.paraphrase,
                "system": reply.text,
                "said": reply.system_acts,
                "pending": pending and [pending.action, _encode_booking(pending.booking)],
                "bookings": list(map(_encode_booking, reply.bookings)),
            }
        )
        # A read-back in reply to the last message may still be answered.
        limit = EXTRA_MESSAGES + MESSAGES_PER_SLOT * len(self._goal[0].slots) + bool(pending)
        remaining_count = max(0, min(limit - len(self._turns), conversation.remaining_turns))
        self.content |= {"left": remaining_count, "over": not remaining_count, "ended": reply.ended}

    def to_json(self) -> dict[str, Any]:
        """Return the fields that the page displays."""
        turns = [
            {key: turn[key] for key in ("user", "system", "understood")} for turn in self._turns
        ]
        bookings = self._get_bookings()
        descriptions = [
            {"words": self._interface.describe_booking(booking), "reference": booking.reference}
            for booking in bookings or ()
        ]
        status = {key: self.content[key] for key in ("left", "over", "ended")}
        return {"turns": turns, "bookings": None if bookings is None else descriptions} | status

    def compute_verdict(self) -> Verdict | None:
        """Return the evaluator's verdict, or None if the bookings are unknown."""
        if (bookings := self._get_bookings()) is None:
            return None
        system_turns = [turn["said"] for turn in self._turns]
        return evaluate_dialogue(self._interface.task, self._goal, system_turns, bookings)

    def _replay_turns(self) -> Conversation:
        """Return the conversation after the stored turns, with a back end of its own."""
        backend = SQLiteBookingBackend(self._assistant.task)
        conversation = self._assistant.create_conversation(backend)
        for turn in self._turns:
            bookings = turn["bookings"] and list(map(_decode_booking, turn["bookings"]))
            pending = turn["pending"]
            transaction = pending and Transaction(pending[0], _decode_booking(pending[1]))
            conversation.replay_turn(turn["heard"], turn["approved"], bookings, transaction)
            conversation.context.utterances += [turn["user"], turn["system"]]
            # The replay has issued new references, but the participant was shown the stored ones.
            backend.replace_bookings(conversation.bookings)
        return conversation

    def _get_bookings(self) -> list[Booking] | None:
        """Return the standing bookings, or None if a turn has not recorded them."""
        if any(turn["bookings"] is None for turn in self._turns):
            return None
        return [_decode_booking(stored) for turn in self._turns[-1:] for stored in turn["bookings"]]


def _encode_booking(booking: Booking) -> dict[str, Any]:
    return dict(zip(_BOOKING_KEYS, booking, strict=True))


def _decode_booking(stored: dict[str, Any]) -> Booking:
    return Booking(*(stored[key] for key in _BOOKING_KEYS))
