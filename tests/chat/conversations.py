"""Helpers for tests of whole conversations."""

from convlab_bpl.assistant.backends import BookingBackend, SQLiteBookingBackend
from convlab_bpl.assistant.conversation import Conversation
from convlab_bpl.envs.rollouts import get_expert_actions


def create_conversation(interface, booking_backend=None, **options):
    """Return a conversation with the rule policy."""
    return Conversation(interface, get_expert_actions, booking_backend=booking_backend, **options)


def send_messages(conversation, messages):
    """Send the slash-separated `messages`, and return the last reply."""
    return [conversation.send_message(text) for text in messages.split(" / ")][-1]


def get_acts(reply, intent):
    """Return the [slot, value] of each system act of `intent`."""
    return [act[2:] for act in reply.system_acts if act[0] == intent]


def get_names(reply):
    """Return the names of the entities that `reply` offers or lists."""
    intents = ("inform", "recommend", "option")
    return [act[3] for act in reply.system_acts if act[0] in intents and act[2] == "name"]


class FaultyBackend(SQLiteBookingBackend):
    """Raises `errors[method]`: before the method runs, or after it if `raises_after_commit`."""

    def __init__(self, task):
        super().__init__(task)
        self.errors, self.raises_after_commit = {}, False

    def __getattribute__(self, name):
        attribute = super().__getattribute__(name)
        if name not in vars(BookingBackend) or name[0] == "_" or name not in self.errors:
            return attribute

        def raise_error(*arguments):
            if self.raises_after_commit:
                attribute(*arguments)
            raise self.errors[name]

        return raise_error
