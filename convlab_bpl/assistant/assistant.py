"""The public text API: a policy, an NLU and a booking back end that sessions share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from convlab_bpl.assistant.backends import BookingBackend, SQLiteBookingBackend
from convlab_bpl.assistant.conversation import Conversation
from convlab_bpl.assistant.session import Session
from convlab_bpl.dialogues import Actor
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.errors import InputError
from convlab_bpl.evaluation.policy_loading import load_named_policy
from convlab_bpl.experiment.comparison import open_environment
from convlab_bpl.language.interface import DEFAULT_NLU, EnglishInterface
from convlab_bpl.language.nlu.base import NLU
from convlab_bpl.policies.network_names import NamedNetworks
from convlab_bpl.simulation.multi_domain.spaces.summary.space import SummarySpace
from convlab_bpl.tasks.base import Task
from convlab_bpl.tasks.multi_domain import MultiDomain


class Assistant:
    """Converses with many people in English. It and its sessions are thread-safe."""

    def __init__(
        self,
        task: Task,
        policy: Actor,
        nlu: str | NLU = DEFAULT_NLU,
        booking_backend: BookingBackend | str | Path | None = None,
        handoff_message: str = "",
    ) -> None:
        if not isinstance(booking_backend, BookingBackend | str | Path | None):
            raise InputError(
                f"booking_backend must be a BookingBackend, a path or None, got {booking_backend!r}"
            )
        self.task, self.policy, self._handoff_message = task, policy, handoff_message
        self.interface = EnglishInterface(task, nlu)
        _ = self.interface.nlu  # fails here for an invalid `nlu`, and not in the first session
        self.booking_backend = (
            booking_backend
            if isinstance(booking_backend, BookingBackend)
            else SQLiteBookingBackend(task, booking_backend)
        )

    @classmethod
    def from_pretrained(
        cls,
        run: str | Path,
        nlu: str | NLU = DEFAULT_NLU,
        booking_backend: BookingBackend | str | Path | None = None,
        *,
        handoff_message: str = "",
        task: str | Path | None = None,
        data: str | Path | None = None,
        network: NamedNetworks = None,
        allow_unguarded: bool = False,
    ) -> Self:
        """Load a policy with its task.

        Args:
            run: A run directory, a policy file or `rule`.
            nlu: `encoder`, `rules`, `llm`, `module:Class` or an NLU.
            booking_backend: A back end, or the path of a SQLite file. Default: SQLite in memory.
            handoff_message: The reply to a request for a person. Default: that there is none.
            task: The task's name or file. Default: the run's.
            data: A directory with the task's tables. Default: the run's.
            network: The `module:Class` of a custom network, which is imported only if named here.
            allow_unguarded: Accept a policy outside the `summary` space.
        """
        options = {name: str(value) for name, value in (("task", task), ("data", data)) if value}
        env = open_environment([str(run)], **options)
        if (warning := get_unguarded_warning(str(run), env)) and not allow_unguarded:
            raise InputError(f"{warning}, or pass allow_unguarded=True")
        policy = load_named_policy(str(run), env.task, network)
        return cls(env.task, policy, nlu, booking_backend, handoff_message)

    def create_session(self) -> Session:
        """Start a session, which shares only the booking back end with the others."""
        return Session(self.task.name, self.create_conversation, self.booking_backend)

    def restore_session(self, state: Mapping[str, Any]) -> Session:
        """Continue the session whose `get_state` returned `state`. No transaction is repeated."""
        session = self.create_session()
        session._load_state(state)
        return session

    def create_conversation(self, backend: BookingBackend, session_id: str = "") -> Conversation:
        """Return the dialogue logic of a session, without its lock and its log."""
        return Conversation(
            self.interface,
            self.policy,
            booking_backend=backend,
            session_id=session_id,
            handoff_message=self._handoff_message,
        )


def get_unguarded_warning(policy_name: str, env: TaskEnvironment) -> str | None:
    """Return why a policy whose actions have no preconditions is unfit for people, or None."""
    if not isinstance(env.task, MultiDomain) or isinstance(env.task.space, SummarySpace):
        return None
    return (
        f"{policy_name} acts in the {env.settings.space} space, which is for research. It has no "
        "guards: it can say what is false, and attempt bookings that nobody asked for. "
        "For people, train a policy in the summary space"
    )
