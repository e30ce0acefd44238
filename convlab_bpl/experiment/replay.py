"""The `replay` entry point: scores system responses to the user turns of a corpus.

The users responded to the corpus's system, so this measures single turns, not task success.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from convlab_bpl.dialogues import Act
from convlab_bpl.errors import InputError
from convlab_bpl.evaluation.policy_loading import load_named_policy
from convlab_bpl.experiment.comparison import open_environment
from convlab_bpl.policies.network_names import NamedNetworks
from convlab_bpl.simulation.multi_domain.schema import MAX_SLOTS, REFERENCE
from convlab_bpl.tasks.multiwoz.act_codec import encode_slot
from convlab_bpl.tasks.multiwoz.agent import MultiWOZAgent
from convlab_bpl.tasks.multiwoz.corpus import Dialogue, read_corpus
from convlab_bpl.tasks.multiwoz.schema import DOMAINS, MULTIWOZ, SLOTS
from convlab_bpl.tasks.multiwoz.task import MultiWOZ

# Each score is the ratio of two counts.
REPLAY_SCORES = {
    "bookings_lacking_a_detail": "bookings made while the state lacked a detail",
    "bookings_for_each_wanted": "booking acts for each booking wanted",
    "asks_for_missing_detail": "asks for a missing detail after a partial request",
    "answers": "answers the questions about a place or train in the same turn",
    "idle": "says nothing of any domain, where the user spoke of one",
}
# An act without its value: (intent, domain, slot index).
_ActKey: TypeAlias = tuple[str, str, int]
_DOMAINS = dict(zip(DOMAINS, MULTIWOZ.domains, strict=True))
_BOOKING_DOMAINS = ("hotel", "restaurant")
_INFORMING_INTENTS = ("inform", "recommend", "select", "offerbook", "offerbooked", "book")


def replay(
    policies: Sequence[str | Path],
    corpus: str | Path,
    network: NamedNetworks = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """Return the scores of the system turns in `corpus`, followed by those of each policy."""
    agents = [_create_agent(str(name), network, options) for name in policies]
    dialogues = read_corpus(Path(corpus).expanduser())
    corpus_replies = (
        [turn_pair.system for turn_pair in dialogue.turn_pairs] for dialogue in dialogues
    )
    results = [{"policy": "corpus"} | _score_replies(dialogues, corpus_replies)]
    for name, agent in zip(policies, agents, strict=True):
        replies = (_generate_replies(agent, dialogue) for dialogue in dialogues)
        results.append({"policy": str(name)} | _score_replies(dialogues, replies))
    return results


def _create_agent(name: str, network: NamedNetworks, options: dict[str, Any]) -> MultiWOZAgent:
    task = open_environment([name], **options).task
    if not isinstance(task, MultiWOZ):
        raise InputError(
            f"replay requires a policy of the task multiwoz, got {name} of {task.name}"
        )
    return task.agent(load_named_policy(name, task, network))


def _generate_replies(agent: MultiWOZAgent, dialogue: Dialogue) -> list[list[Act]]:
    """Return the reply to each user turn. The agent's history has its replies, not the corpus's."""
    agent.reset()
    replies: list[list[Act]] = [[]]
    for user, belief, *_ in dialogue.turn_pairs:
        state = {"belief_state": belief, "user_action": user, "system_action": replies[-1]}
        try:
            replies.append(agent.respond(state))
        except InputError as error:
            raise InputError(f"dialogue {dialogue.name}: {error}") from None
    return replies[1:]


def _score_replies(dialogues: list[Dialogue], replies: Iterator[list[list[Act]]]) -> dict[str, Any]:
    counts, totals = Counter[str](), Counter[str]()
    for dialogue, dialogue_replies in zip(dialogues, replies, strict=True):
        totals["bookings_for_each_wanted"] += sum(
            last.booking_count for last in dialogue.turn_pairs[-1:]
        )
        booking_domain = _BOOKING_DOMAINS[0]
        for turn_pair, reply in zip(dialogue.turn_pairs, dialogue_replies, strict=True):
            user_keys, booking_domain = _encode_acts(turn_pair.user, booking_domain)
            for name, is_counted in _score_turn(
                turn_pair.belief, user_keys, _encode_acts(reply, booking_domain)[0]
            ):
                counts[name] += is_counted
                totals[name] += 1
    counts["bookings_for_each_wanted"] = totals["bookings_lacking_a_detail"]
    return {
        "dialogues": len(dialogues),
        "turns": sum(len(dialogue.turn_pairs) for dialogue in dialogues),
        **{
            name: {
                "count": counts[name],
                "of": totals[name],
                "ratio": counts[name] / totals[name] if totals[name] else None,
            }
            for name in REPLAY_SCORES
        },
    }


def _encode_acts(acts: list[Act], booking_domain: str) -> tuple[set[_ActKey], str]:
    """Return the keys of the domain-specific `acts`, and the domain that `Booking` then denotes."""
    keys = set()
    for intent, domain, slot, _ in acts:
        booking_domain = domain.lower() if domain.lower() in _BOOKING_DOMAINS else booking_domain
        domain = booking_domain if domain.lower() == "booking" else domain.lower()
        if domain in DOMAINS:
            keys.add((intent.lower(), domain, encode_slot(DOMAINS.index(domain), slot)))
    return keys, booking_domain


def _score_turn(
    belief: dict[str, dict[str, str]], user_keys: set[_ActKey], reply: set[_ActKey]
) -> Iterator[tuple[str, bool]]:
    """Yield the name of each score that applies to this turn, and whether the turn counts."""
    for intent, domain, slot in reply:
        if intent in ("book", "offerbooked") and slot == REFERENCE:
            yield "bookings_lacking_a_detail", bool(_find_missing_booking_slots(belief, domain))
    expected_requests = {
        ("request", domain, missing_slot)
        for intent, domain, slot in user_keys
        if intent == "inform"
        and domain in _BOOKING_DOMAINS
        and slot in _find_missing_booking_slots({}, domain)
        for missing_slot in _find_missing_booking_slots(belief, domain)
    }
    if expected_requests:
        yield "asks_for_missing_detail", bool(expected_requests & reply)
    requested_slots = {
        (domain, slot)
        for intent, domain, slot in user_keys
        if intent == "request" and slot < MAX_SLOTS and not _DOMAINS[domain].is_taxi
    }
    if requested_slots:
        yield (
            "answers",
            any(key[0] in _INFORMING_INTENTS and key[1:] in requested_slots for key in reply),
        )
    if user_keys:
        yield "idle", not reply


def _find_missing_booking_slots(belief: dict[str, dict[str, str]], domain: str) -> set[int]:
    """Return the indices of the booking slots of `domain` that are empty or dontcare."""
    values, slots = belief.get(domain, {}), _DOMAINS[domain].booking_slots
    return {SLOTS.index(slot) for slot in slots if values.get(slot, "dontcare") == "dontcare"}
