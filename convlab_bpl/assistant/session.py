"""One person's session with the assistant: thread-safe, and saved as a log of its turns.

A session is restored by replaying the parsed messages against the back end's recorded answers.
This needs neither the NLU nor the back end, and stores no value codes, which differ by process.
"""

import reprlib
import secrets
import threading
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import asdict, dataclass
from typing import Annotated, Any, TypeAlias

from pydantic import Field

from convlab_bpl.assistant.backends import BookingBackend
from convlab_bpl.assistant.backends.recording import BackendCall, RecordingBackend
from convlab_bpl.assistant.conversation import Conversation
from convlab_bpl.core.settings import Settings
from convlab_bpl.dialogues import Act
from convlab_bpl.errors import InputError, check_format

FORMAT = 1
# Maps a back end and a session ID to a new conversation.
ConversationFactory: TypeAlias = Callable[[BookingBackend, str], Conversation]


@dataclass(frozen=True)
class Reply:
    """The answer to a message. Its fields are those of the object that `chat --json` prints."""

    text: str
    user_acts: list[Act]
    system_acts: list[Act]
    pending: dict[str, Any] | None
    """The transaction that awaits a yes: `action`, `domain`, `name` and `slots`."""
    bookings: list[dict[str, Any]]
    """The standing bookings: `domain`, `name`, `slots` and `reference`."""
    ended: bool
    """Whether the message was a goodbye. A further message continues the session."""

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON-compatible data."""
        return asdict(self)


class TurnConflictError(InputError):
    """A message's `turn` is neither the session's next turn nor a retry of its last one."""


class _Turn(Settings):
    text: str
    user_acts: list[Annotated[Act, Field(min_length=4, max_length=4)]]
    is_approved: bool
    backend_calls: list[BackendCall]


class _SavedSession(Settings):
    format: int
    task: str
    id: str = Field(min_length=1)
    turns: list[_Turn]
    last_reply: Reply | None


class Session:
    """A conversation with one person. Get one from `Assistant.create_session`."""

    def __init__(
        self, task_name: str, create_conversation: ConversationFactory, backend: BookingBackend
    ) -> None:
        self.id = secrets.token_urlsafe(24)
        """Unguessable, and kept by a restored session."""
        self._task_name, self._create_conversation = task_name, create_conversation
        self._backend, self._lock = RecordingBackend(backend), threading.Lock()
        self._turns: list[_Turn] = []
        self._last_reply: Reply | None = None
        self._conversation: Conversation | None = None

    @property
    def turn_count(self) -> int:
        """The number of messages answered, which is the `turn` of the next one."""
        return len(self._turns)

    @property
    def remaining_turns(self) -> int:
        """The number of further messages that the policy will answer."""
        with self._lock:
            return self._get_conversation().remaining_turns

    def send_message(self, text: str, turn: int | None = None) -> Reply:
        """Answer a message. After an exception, the session is as it was before the call.

        Args:
            text: English, or acts such as `inform(area=north)`.
            turn: The message's index, from 0. With it, a retry of the last message gets the same
                reply again. Without it, a repeated yes would approve the next read-back.
        """
        if not isinstance(text, str) or any("\ud800" <= letter <= "\udfff" for letter in text):
            raise InputError(f"text must be a valid Unicode string, got {reprlib.repr(text)}")
        with self._lock:
            turn_count = len(self._turns)
            if turn in (None, turn_count):
                self._process_message(text)
            elif not (self._turns and (turn, text) == (turn_count - 1, self._turns[-1].text)):
                raise TurnConflictError(
                    f"turn must be {turn_count}, unless it repeats the last message, got {turn!r}"
                )
            assert self._last_reply
            return deepcopy(self._last_reply)

    def get_state(self) -> dict[str, Any]:
        """Return the session as JSON-compatible data for `Assistant.restore_session`."""
        with self._lock:
            saved = _SavedSession(
                format=FORMAT,
                task=self._task_name,
                id=self.id,
                turns=self._turns,
                last_reply=self._last_reply,
            )
            return saved.model_dump(mode="json", exclude_defaults=True)

    def _load_state(self, state: Mapping[str, Any]) -> None:
        """Make this new session a copy of the one whose `get_state` returned `state`."""
        if not (isinstance(state, Mapping) and "format" in state):
            raise InputError(f"expected the result of Session.get_state, got {reprlib.repr(state)}")
        check_format("the saved session", state["format"], FORMAT)
        saved = _SavedSession.parse({str(key): state[key] for key in state}, "state.")
        if saved.task != self._task_name:
            raise InputError(
                f"expected a session of {self._task_name!r}, got one of {saved.task!r}"
            )
        self.id, self._turns, self._last_reply = saved.id, saved.turns, deepcopy(saved.last_reply)
        try:
            self._get_conversation()
        except (LookupError, ValueError) as error:
            raise InputError(f"cannot restore the session: {error}") from error

    def _process_message(self, text: str) -> None:
        conversation = self._get_conversation()
        # An exception may leave it half updated. The next message then rebuilds it from the log.
        self._conversation = None
        self._backend.start_turn()
        reply = conversation.send_message(text) if text.strip() else conversation.process_acts([])
        self._turns.append(
            _Turn(
                text=text,
                user_acts=reply.user_acts,
                is_approved=reply.is_approved,
                backend_calls=self._backend.calls,
            )
        )
        self._conversation, self._last_reply = conversation, Reply(**deepcopy(reply.to_json()))

    def _get_conversation(self) -> Conversation:
        self._conversation = self._conversation or self._replay_turns()
        return self._conversation

    def _replay_turns(self) -> Conversation:
        conversation, replayed = self._create_conversation(self._backend, self.id), {}
        for turn in self._turns:
            self._backend.start_turn(turn.backend_calls)
            reply = conversation.process_acts(deepcopy(turn.user_acts), turn.is_approved)
            conversation.context.utterances += [turn.text, reply.text] if turn.text.strip() else []
            replayed = reply.to_json()
        # A yes must approve exactly what the person was shown.
        for field in ("bookings", "pending", "system_acts"):
            if replayed.get(field) != (expected := getattr(self._last_reply, field, None)):
                raise InputError(
                    f"its replay ends with {field} = {replayed.get(field)}, expected {expected}. "
                    "The policy or the tables have changed since it was saved"
                )
        return conversation
