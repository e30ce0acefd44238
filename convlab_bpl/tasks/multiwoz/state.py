"""Converts the dialogue states of any ConvLab tracker and NLU to MultiWOZ user acts."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from convlab_bpl.dialogues import Act
from convlab_bpl.errors import InputError, make_unknown_name_error
from convlab_bpl.simulation.multi_domain.schema import MAX_SLOTS
from convlab_bpl.tasks.multiwoz import cues
from convlab_bpl.tasks.multiwoz.act_codec import encode_slot
from convlab_bpl.tasks.multiwoz.schema import DOMAINS, MULTIWOZ, SLOTS
from convlab_bpl.tasks.multiwoz.values import ValueEncoder, split_alternatives
from convlab_bpl.tasks.states import (
    NO_VALUES,
    iter_belief_values,
    parse_act_list,
    read_requested_slots,
)

# A domain index and a slot index.
SlotKey: TypeAlias = tuple[int, int]

_BOOKING_PATTERN = (
    r"(?<!n't )(?<!not )(?<!need to )(book|reserve|make (a|the) (booking|reservation))"
)


class TrackerState(NamedTuple):
    """The fields of an external tracker's state that the agent uses."""

    belief: dict[SlotKey, str]
    requests: list[tuple[str, str]]
    """The (domain, slot) of each request, with the tracker's names."""
    user_turn: list[Act] | str
    """The user's acts, or the lower-case utterance if the tracker is word-level."""
    has_system_action: bool


def read_state(state: Mapping[str, Any]) -> TrackerState:
    """Parse a ConvLab-2 or ConvLab-3 dialogue state. Raise InputError if it is malformed."""
    action = state.get("user_action") or ""
    user_turn = action.lower() if isinstance(action, str) else list(parse_act_list(action))
    if not state.get("belief_state") and isinstance(user_turn, str):
        raise InputError("the state has neither a belief_state nor a list of acts in user_action")
    requests = read_requested_slots(state.get("request_state"))
    belief = dict(_iter_belief(state.get("belief_state")))
    return TrackerState(belief, requests, user_turn, bool(state.get("system_action")))


class StateDiffer:
    """Converts each state of one dialogue to the acts that synchronize the internal tracker."""

    def __init__(self, value_encoder: ValueEncoder) -> None:
        self._value_encoder = value_encoder
        self._last_state = TrackerState({}, [], "", False)
        self._active_domain = ""

    def is_new_episode(self, state: TrackerState) -> bool:
        """Detect a new episode, because ConvLab-2's samplers start one without `init_session`."""
        last_state = self._last_state
        if state.has_system_action or last_state.has_system_action:
            return not state.has_system_action
        previous, current = ({domain for domain, _ in s.belief} for s in (last_state, state))
        # A word-level tracker may retract a spurious value. Other trackers never drop a domain.
        is_word_level = isinstance(state.user_turn, str)
        is_reset = previous and not previous & current if is_word_level else previous - current
        return bool(is_reset or set(last_state.requests) - set(state.requests))

    def record_empty_turn(self) -> None:
        """Record an empty system turn, so that the next empty `system_action` implies no reset."""
        self._last_state = self._last_state._replace(has_system_action=False)

    def diff_state(self, state: TrackerState) -> list[Act]:
        """Return informs for the belief changes that the user's turn omits, then that turn."""
        last_state, self._last_state = self._last_state, state
        changes = {
            key: state.belief.get(key, "")
            for key in last_state.belief | state.belief
            if state.belief.get(key) != last_state.belief.get(key)
        }
        requests = [request for request in state.requests if request not in last_state.requests]
        if isinstance(state.user_turn, str):
            turn = self._infer_user_acts(state.user_turn, changes, requests)
        else:
            turn = [self._resolve_value(act) for act in state.user_turn]
        informed = {_find_slot_key(*act[1:3]) for act in turn if act[0].lower() == "inform"}
        acts = [_make_inform(key, v) for key, v in changes.items() if key not in informed] + turn
        domains = (act[1].lower() for act in reversed(acts) if act[1].lower() in DOMAINS)
        self._active_domain = next(domains, self._active_domain)
        return acts

    def _resolve_value(self, act: Act) -> Act:
        """Keep an inform's value if it is a known literal, and else use the belief state's.

        RuleDST corrupts some correct values, such as `multiple sports`, and corrects others.
        """
        belief, key = self._last_state.belief, _find_slot_key(*act[1:3])
        if act[0].lower() != "inform" or not key:
            return act
        if not act[3].strip():
            # ConvLab-3 writes "" for ConvLab-2's "none", which for an amenity means "yes". Its
            # RuleDST matches "" with the slot's first value, such as "no", so the belief is wrong.
            return [*act[:3], "none"]
        if key not in belief:
            # Drop a booking slot's value that the tracker rejected, so that no booking uses it.
            is_rejected = belief and SLOTS[key[1]] in MULTIWOZ.domains[key[0]].booking_slots
            has_value = act[3] not in NO_VALUES
            return ["book", act[1], "none", "none"] if is_rejected and has_value else act
        is_literal = self._value_encoder.is_literal(*key, split_alternatives(act[3])[0])
        return act if is_literal else _make_inform(key, belief[key])

    def _infer_user_acts(
        self, utterance: str, changes: Mapping[SlotKey, str], requests: list[tuple[str, str]]
    ) -> list[Act]:
        """Reconstruct the user's acts from a word-level tracker's state.

        TRADE and SUMBT detect requests by keyword, store each under one fixed, capitalized domain,
        and never store a keyword twice. So the utterance determines the domain and the requests.
        """
        if not (utterance or changes or requests):
            return []
        changed_domains = [DOMAINS[domain] for (domain, _), value in changes.items() if value]
        mentioned_domain = cues.detect_domain(utterance, self._active_domain)
        has_content = changed_domains or mentioned_domain or requests
        if not has_content and cues.find_mention(cues.GOODBYE_PATTERN, utterance):
            return [["bye", "general", "none", "none"]]
        context_domains = (mentioned_domain, self._active_domain)
        candidates = (
            *(domain for domain in context_domains if domain in changed_domains),
            *reversed(changed_domains),
            *context_domains,
            *(domain.lower() for domain, _ in requests if domain.lower() in DOMAINS),
        )
        if (name := next(filter(None, candidates), None)) is None:
            return []
        domain = DOMAINS.index(name)
        schema = MULTIWOZ.domains[domain]
        informs = {slot: value for (d, slot), value in changes.items() if d == domain}
        keywords = [slot for tracker_domain, slot in requests if tracker_domain not in DOMAINS] + [
            slot
            for slot, pattern in (cues.REQUEST_PATTERNS | cues.SLOT_PATTERNS).items()
            if cues.find_mention(pattern, utterance)
        ]
        requested = {encode_slot(domain, keyword) for keyword in keywords} - informs.keys()
        if cues.find_mention(_BOOKING_PATTERN, utterance):
            informs |= {
                slot: value
                for (d, slot), value in self._last_state.belief.items()
                if d == domain and SLOTS[slot] in schema.booking_slots
            }
        return [
            ["inform", name, "none", "none"],
            *(_make_inform((domain, slot), value) for slot, value in informs.items()),
            *(["request", name, s, "?"] for s in schema.requests if SLOTS.index(s) in requested),
            *(["request", *request, "?"] for request in requests if request[0] in DOMAINS),
        ]


def _make_inform(key: SlotKey, value: str) -> Act:
    return ["inform", DOMAINS[key[0]], SLOTS[key[1]], value]


@lru_cache(maxsize=1024)
def _find_slot_key(domain_name: str, slot_name: str) -> SlotKey | None:
    if domain_name.lower() not in DOMAINS:
        return None
    domain = DOMAINS.index(domain_name.lower())
    return (domain, slot) if (slot := encode_slot(domain, slot_name)) < MAX_SLOTS else None


def _iter_belief(belief_state: Any) -> Iterator[tuple[SlotKey, str]]:
    for domain, slot, value in iter_belief_values(belief_state):
        if not (key := _find_slot_key(domain, slot)):
            if domain.lower() in DOMAINS:
                raise make_unknown_name_error(f"slot of the state's {domain}", slot, SLOTS)
            raise make_unknown_name_error("domain in the state", domain, DOMAINS)
        yield key, value
