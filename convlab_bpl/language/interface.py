"""Selects the English NLU and NLG for a task."""

from functools import cached_property

from convlab_bpl.dialogues import Act
from convlab_bpl.goals import Goal
from convlab_bpl.language.booking import Booking
from convlab_bpl.language.context import Context
from convlab_bpl.language.nlg.instructions import iter_instructions
from convlab_bpl.language.nlg.system import SystemNLG
from convlab_bpl.language.nlg.user import UserNLG
from convlab_bpl.language.nlu.base import NLU
from convlab_bpl.language.nlu.clarification import merge_deferred_acts
from convlab_bpl.language.nlu.loading import load_nlu
from convlab_bpl.tasks.base import Task

DEFAULT_NLU = "encoder"


class EnglishInterface:
    """A task's `nlu`, and its `nlg` for each speaker. Conversations can share an instance."""

    def __init__(self, task: Task, nlu: str | NLU = DEFAULT_NLU) -> None:
        """`nlu` is an NLU, or a name for `load_nlu`."""
        self.task, self._nlu = task, nlu
        system_nlg = SystemNLG(task)
        self._phrases, self._user_nlg = system_nlg.phrases, UserNLG(system_nlg.phrases)
        self.nlg: dict[str, SystemNLG | UserNLG] = {"system": system_nlg, "user": self._user_nlg}

    @cached_property
    def nlu(self) -> NLU:
        """The NLU. It is loaded on first use, since a simulated dialogue needs none."""
        return load_nlu(self.task, self._nlu) if isinstance(self._nlu, str) else self._nlu

    def parse_utterance(self, text: str, context: Context) -> list[Act]:
        """Return the user acts in `text`, merged with those that awaited a clarification."""
        [acts] = self.nlu.parse_utterances([text], [context])
        return merge_deferred_acts(context.deferred_acts, text, acts)

    def describe_user_acts(self, user_acts: list[Act]) -> str:
        """Return an English paraphrase of `user_acts`, or "" if there are none."""
        return self._user_nlg.generate_paraphrase(user_acts)

    def describe_goal(self, goal: Goal) -> list[str]:
        """Return `goal` as instructions, with one paragraph per domain."""
        return [" ".join(iter_instructions(goal, domain, self._phrases)) for domain in goal.domains]

    def describe_booking(self, booking: Booking) -> str:
        """Return the entity and the slots of `booking` as a phrase, without its reference."""
        return self._phrases.format_entity(booking.domain, {"name": booking.name} | booking.slots)
