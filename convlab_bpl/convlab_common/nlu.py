"""Adapts the NLU to the `NLU` interface of both ConvLab versions."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

from convlab_bpl.convlab_common.nlg import canonicalize_acts, load_task
from convlab_bpl.convlab_common.system_text import SystemTextParser
from convlab_bpl.convlab_common.user_acts import restrict_acts
from convlab_bpl.dialogues import Act
from convlab_bpl.errors import InputError
from convlab_bpl.language.booking import Booking
from convlab_bpl.language.context import Context
from convlab_bpl.language.nlu.base import NLU
from convlab_bpl.language.nlu.loading import load_nlu
from convlab_bpl.simulation.multi_domain.acts import INFORM
from convlab_bpl.simulation.multi_domain.schema import NO_VALUE
from convlab_bpl.tasks.multiwoz.act_codec import encode_slot
from convlab_bpl.tasks.multiwoz.schema import DOMAINS, MULTIWOZ

# A message, or the acts of an agent that has no NLG.
Turn: TypeAlias = str | Sequence[Sequence[Any]]

_load_parser = cache(SystemTextParser)


@cache
def _load_nlu(data: Path, name: str) -> NLU:
    return load_nlu(load_task(data), name)


class UserParser:
    """A mixin that precedes ConvLab's `NLU` in the list of base classes.

    The result depends only on the arguments of `predict`. Copies share one model in a process.

    Args:
        name: The NLU, as for `--nlu`.
        data: The directory of MultiWOZ's databases and corpus. Default: ConvLab's.
    """

    checkout: ClassVar[Path]
    template_path: ClassVar[Path]

    def __init__(self, name: str = "encoder", data: str | Path | None = None) -> None:
        self.info_dict: dict[str, Any] = {}
        self._name, self._data = name, Path(data or self.checkout).expanduser().resolve()
        # The turns of the last call with their acts, so that the next call parses only new ones.
        self._parsed_turns: list[tuple[Turn, list[Act]]] = []
        _load_nlu(self._data, name)

    def predict(self, utterance: str, context: Sequence[Turn] | None = None) -> list[Act]:
        """Return the acts of `utterance`. The turns of `context` alternate, the system's last."""
        if not isinstance(utterance, str):
            raise InputError(f"utterance must be a string, got {type(utterance).__name__}")
        turns = [*(context or ()), utterance]
        turns = turns if len(turns) % 2 else ["", *turns]  # The system may have spoken first.
        bookings: dict[str, Booking] = {}
        state = Context(load_task(self._data), bookings)
        cached_turns, parsed_turns = self._parsed_turns, []
        for index, turn in enumerate(turns):
            is_user = index % 2 == 0
            if index < len(cached_turns) and cached_turns[index][0] == turn:
                acts = cached_turns[index][1]
            else:
                acts, cached_turns = self._parse_turn(turn, is_user, state), []
            parsed_turns.append((turn, acts))
            if is_user:
                state.track_user_turn(acts)
            else:
                state.track_system_turn(acts)
                _track_bookings(acts, state, bookings)
            if isinstance(turn, str):
                state.utterances.append(turn)
        self._parsed_turns = parsed_turns
        return [self._format_act(act) for act in acts]

    def _format_act(self, act: Act) -> Act:
        """Return a canonical user act in ConvLab-2's format."""
        intent, domain, slot, value = act
        if domain == "general":
            return list(act)
        index = DOMAINS.index(domain)
        coded_act = INFORM, index, encode_slot(index, slot), NO_VALUE
        _, domain, slot, _ = load_task(self._data).task_data.decode_act(coded_act, False)
        return [intent if intent == "reqalts" else intent.capitalize(), domain, slot, value]

    def _parse_turn(self, turn: Turn, is_user: bool, state: Context) -> list[Act]:
        parser = _load_parser(self._data, self.template_path)
        if not isinstance(turn, str):
            return canonicalize_acts(load_task(self._data), turn, state.domain)
        if not is_user:
            return parser.parse_system_text(turn, state)
        [acts] = _load_nlu(self._data, self._name).parse_utterances([turn], [state])
        return restrict_acts(acts, parser.lexicon, turn, state)


def _track_bookings(acts: list[Act], state: Context, bookings: dict[str, Booking]) -> None:
    for intent, domain, slot, value in acts:
        if intent == "cancel":
            bookings.pop(domain, None)
        elif (intent, slot) == ("book", "ref") and domain in DOMAINS:
            constraints = state.constraints.get(domain, {})
            names = [act[3] for act in acts if act[1:3] == [domain, "name"]]
            known_values = constraints | state.offers.get(domain, {})
            name = names[0] if names else known_values.get("name", "")
            booking_slots = MULTIWOZ.domains[DOMAINS.index(domain)].booking_slots
            slots = {slot: constraints[slot] for slot in booking_slots if slot in constraints}
            bookings[domain] = Booking(domain, name, slots, value)
