"""The channel that passes each user turn through a sentence and an NLU."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from random import Random

import numpy as np

from convlab_bpl.dialogues import Act
from convlab_bpl.envs.text.codecs import TurnCodec
from convlab_bpl.envs.text.speaker import Message, Speaker
from convlab_bpl.envs.text.written_sentences import NUMBER_WORDS
from convlab_bpl.goals.text import normalize_text
from convlab_bpl.language.approval import is_approval, is_refusal
from convlab_bpl.language.nlu.base import NLU, DialogueContext
from convlab_bpl.language.nlu.clarification import merge_deferred_acts
from convlab_bpl.simulation.base import Channel, Simulator, Turn
from convlab_bpl.simulation.bitsets import list_bits, to_bitset
from convlab_bpl.simulation.records import Record
from convlab_bpl.simulation.rng import RNG_MODULUS, sample_uniform

# The number of messages after which the system stops asking what the user meant.
MAX_ATTEMPTS = 3
_ORDINALS = ("first", "second", "third")
_NEGATE, _NOT_UNDERSTOOD = (
    [intent, "general", "none", "none"] for intent in ("negate", "not_understood")
)


@dataclass
class _Exchange:
    """One user turn, from its first message until the tracker gets it."""

    env_index: int
    record: Record
    """The episode's CHANNEL_STATE."""
    rng: Random
    true_acts: list[Act]
    context: DialogueContext
    known_domain: str = ""
    rejected_read_backs: list[tuple[str, str]] = field(default_factory=list)
    """The action and the domain of each transaction that the turn refuses."""
    understood_acts: list[Act] = field(default_factory=list)
    choice: str = ""
    """The ordinal of the true value among those that the system's question offers, if any."""
    turns: list[Turn] = field(default_factory=list)


@dataclass(frozen=True)
class TextChannel(Channel):
    """Runs the exchanges that the assistant has without its policy, too.

    These are the read-back of a transaction, and the question after an unclear or unintelligible
    message. They count as turns of the episode, but not towards `max_turns`.
    """

    speaker: Speaker
    nlu: NLU
    codec: TurnCodec

    confirms_transactions = True

    def transmit_turns(self, simulator: Simulator, env_indices: np.ndarray) -> None:
        exchanges = [self._start_exchange(simulator, index) for index in env_indices.tolist()]
        pending = exchanges
        for attempt in range(1, MAX_ATTEMPTS + 1):
            self._exchange_messages(pending)
            pending = [e for e in pending if attempt < MAX_ATTEMPTS and _ask_for_clarification(e)]
        for exchange in exchanges:
            self._finish_exchange(simulator, exchange)

    def _start_exchange(self, simulator: Simulator, env_index: int) -> _Exchange:
        """Read the true turn and its context, and run the read-backs that precede it."""
        state, record = simulator.system_state[env_index], simulator.channel_state[env_index]
        rng = Random(int(sample_uniform(simulator.user_state[env_index]) * RNG_MODULUS))
        true_acts = self.codec.decode_acts(self.codec.read_user_turn(state))
        context, names = self.codec.read_context(state), list(self.codec.domains)
        exchange = _Exchange(env_index, record, rng, true_acts, context)
        for domain in list_bits(record["accepted_domains"] | record["rejected_domains"]):
            action = "cancel" if record["cancelled_domains"] >> domain & 1 else "book"
            read_back = self.codec.read_proposal(state, domain).to_acts(f"confirm_{action}")
            if record["accepted_domains"] >> domain & 1:
                self._approve_transaction(exchange, action, read_back)
            else:
                exchange.rejected_read_backs.append((action, names[domain]))
                context.system_acts += read_back
                context.domain, context.requested_slots = names[domain], []
        if state["steps"]:
            exchange.turns.append(("system", context.system_acts))
        # The user relies on the system's last turn for the domain, or else on its own.
        domains = {act[1] for act in context.system_acts} - {"general"}
        domains = domains or {names[domain] for domain in list_bits(record["last_domain"])}
        if len(names) == 1 or len(domains) == 1:
            [exchange.known_domain] = domains or names
        return exchange

    def _approve_transaction(self, exchange: _Exchange, action: str, read_back: list[Act]) -> None:
        """Answer `read_back` with a yes, and with a plainer one if that is no approval."""
        yes = [["affirm", "general", "none", "none"]]
        for key in ("approve", "approve_plainly"):
            text = self.speaker.written.sample_general(key, exchange.rng)
            is_approved = is_approval(text, action, read_back[0][1])
            details = {"text": text, "true_acts": yes}
            exchange.turns += [("system", read_back), ("user", yes * is_approved, details)]
            if is_approved:
                return
            exchange.record["extra_turns"] += 1

    def _exchange_messages(self, exchanges: Sequence[_Exchange]) -> None:
        """Generate a message for each of `exchanges`, and parse them as one batch."""
        texts = []
        for exchange in exchanges:
            questions = [act for act in exchange.context.system_acts if act[0] == "request"]
            message = self.speaker.sample_message(
                exchange.true_acts, exchange.known_domain, questions, exchange.rng
            )
            if exchange.choice:
                text = self.speaker.written.sample_general("choice", exchange.rng)
                message = Message(text.format(ordinal=exchange.choice), False)
            texts.append(message.text)
            exchange.record["messages"] += 1
            exchange.record["corpus_messages"] += message.has_corpus_sentence
        contexts = [exchange.context for exchange in exchanges]
        readings = self.nlu.parse_utterances(texts, contexts) if texts else []
        for exchange, text, acts in zip(exchanges, texts, readings, strict=True):
            for read_back in exchange.rejected_read_backs:
                exchange.record["wrong_bookings"] += is_approval(text, *read_back)
                acts = [_NEGATE] if is_refusal(text) else acts
            acts = merge_deferred_acts(exchange.understood_acts, text, acts)
            exchange.understood_acts = acts = _unify_synonyms(acts, exchange)
            exchange.turns.append(("user", acts, {"text": text, "true_acts": exchange.true_acts}))

    def _finish_exchange(self, simulator: Simulator, exchange: _Exchange) -> None:
        """Write the understood acts for the tracker, and count the errors."""
        codec, record, context = self.codec, exchange.record, exchange.context
        state = simulator.system_state[exchange.env_index]
        acts = [act for act in exchange.understood_acts if act[0] != "unclear"]
        coded_acts = codec.encode_acts(acts, context)
        codec.write_user_turn(state, coded_acts)
        errors = find_errors(exchange.true_acts, codec.decode_acts(coded_acts))
        names = list(codec.domains)
        domains = [names.index(act[1]) for act in exchange.true_acts if act[1] in names]
        if domains:
            record["last_domain"] = to_bitset(domains[-1])
        record["user_turns"] += 1
        if errors:
            record["misread_turns"] += 1
            domains += [names.index(act[1]) for act in errors if act[1] in names]
            record["misread_domains"] |= to_bitset(*set(domains)) or record["last_domain"]
        if simulator.recorded_turns is not None:
            simulator.recorded_turns[exchange.env_index] += exchange.turns


def _ask_for_clarification(exchange: _Exchange) -> bool:
    """Return whether the system asks again. If so, the user chooses or restates its turn."""
    questions = [act for act in exchange.understood_acts if act[0] == "unclear"][:1]
    # A user who has nothing to say, or who is leaving, goes on after "I did not understand".
    has_content = any(act[0] not in ("thank", "bye") for act in exchange.true_acts)
    if not (has_content and (questions or not exchange.understood_acts)):
        return False
    if questions:
        exchange.context = replace(exchange.context, system_acts=questions)
        if (domain := questions[0][1]) != "general":
            exchange.context.domain = domain
            exchange.context.requested_slots = questions[0][2].split("|")
    exchange.turns.append(("system", questions or [_NOT_UNDERSTOOD]))
    exchange.known_domain, exchange.choice = "", ""
    for _, domain, slot, values in questions:
        for ordinal, value in zip(_ORDINALS, values.split("|"), strict=False):
            if "|" in values and ["inform", domain, slot, value] in exchange.true_acts:
                exchange.choice = ordinal
    exchange.record["extra_turns"] += 1
    exchange.record["clarifications"] += 1
    return True


def _unify_synonyms(acts: Sequence[Act], exchange: _Exchange) -> list[Act]:
    """Give each act that means the same as a true act that act's value.

    A simulated user compares value codes. To a person, letter case is irrelevant, "two" is 2, and
    "the hotel" is the hotel that the system has offered.
    """
    true_values: dict[tuple[str, ...], str] = {}
    for intent, domain, slot, value in exchange.true_acts:
        true_values[intent, domain, slot, normalize_text(value)] = value
        if value in tuple("0123456789"):
            true_values[intent, domain, slot, NUMBER_WORDS[int(value)]] = value
        offer = exchange.context.offers.get(value.removeprefix("the "), {})
        if value.startswith("the ") and "name" in offer:
            true_values[intent, domain, slot, normalize_text(offer["name"])] = value
    return [[*key, true_values.get((*key, normalize_text(value)), value)] for *key, value in acts]


def find_errors(true_acts: Sequence[Act], understood_acts: Sequence[Act]) -> set[tuple[str, ...]]:
    """Return the acts that only one side has, except those that do not change the dialogue state.

    These are courtesies, a yes or a no to no read-back, and a domain or a booking request that the
    turn's other acts imply.
    """
    true_set, understood_set = (set(map(tuple, acts)) for acts in (true_acts, understood_acts))
    errors = set()
    for act in true_set ^ understood_set:
        other_side = understood_set if act in true_set else true_set
        if act[1] == "general":
            is_error = act in true_set and act[0] in ("affirm", "negate")
        elif act[0] == "book":
            is_error = not any(other[:2] == ("inform", act[1]) for other in other_side)
        else:
            is_domain_only = (act[0], act[2]) == ("inform", "none")
            is_error = not (is_domain_only and any(other[1] == act[1] for other in other_side))
        errors |= {act} if is_error else set()
    return errors
