"""Derives the structure of the relational network from the names of features and actions.

For each active domain there is a context node and a node for each slot of its acts. A link adds
the embedding of a relation to a node, and a head reads an act's score from its slot's node.
Relations and act classes omit the domain, so that all domains share their weights.
"""

import re
from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from convlab_bpl.errors import InputError
from convlab_bpl.policies.relational_kernels import ALWAYS, IF_NONZERO, IF_ZERO

# A node's index within its domain.
CONTEXT_NODE = 0

_ACT_NAME = re.compile(r"([A-Za-z]+)-([A-Za-z]+)-([A-Za-z]+)-(\d|\?|none)")
_GENERAL, _BOOKING, _NO_SLOT = "general", "booking", "none"
# Slots that have no type but their name.
_SPECIAL_SLOTS = ("name", "ref", "choice", _NO_SLOT)
# ConvLab-2 names a booking's acts differently for trains.
_INTENT_SYNONYMS = {("booking", "Book"): "OfferBooked", ("booking", "Inform"): "OfferBook"}
# The system's other acts are not context: while it explores, they are mostly noise.
_CONTEXT_SYSTEM_ROLES = ("system Request", "system NoOffer")
# The factor on a same-slot embedding. Adam moves all weights at one rate, and an act has about one
# such link but ten others, so without it the noise of the others would dominate.
_SAME_SLOT_GAIN = 6

Relation: TypeAlias = tuple[str, ...]


class Token(NamedTuple):
    """A parsed feature or act. `role` is an act's intent, or what a feature says about its slot."""

    domain: str
    role: str
    slot: str = _NO_SLOT


class Graph(NamedTuple):
    """The index tables of the kernels. Domain d owns rows `offsets[d]:offsets[d + 1]` of each."""

    node_counts: np.ndarray
    """Shape (domain,)."""
    links: np.ndarray
    """Rows of (feature, condition, node, relation, gain)."""
    link_offsets: np.ndarray
    heads: np.ndarray
    """Rows of (node, act class)."""
    head_offsets: np.ndarray
    terms: np.ndarray
    """Rows of (action, head), the head counted within its domain. A score is a sum of terms."""
    term_offsets: np.ndarray
    action_domains: np.ndarray
    """Shape (action,): the one domain in which the action is valid, or 0 if there are several."""


class Relations(NamedTuple):
    """A `Graph`, with the names of its indices. Domain 0 applies until the user mentions one."""

    graph: Graph
    domains: tuple[str, ...]
    relations: tuple[Relation, ...]
    act_classes: tuple[Relation, ...]


@lru_cache(maxsize=4)
def build_relations(features: tuple[str, ...], actions: tuple[str, ...]) -> Relations:
    """Build the network's structure. Raise `InputError` unless the names are ConvLab-2's."""
    action_acts = [[_parse_act(name) for name in action.split(";")] for action in actions]
    acts = dict.fromkeys(act for action in action_acts for act in action)
    tokens = {
        i: _parse_feature(name, [*acts]) for i, name in enumerate(features) if ";" not in name
    }
    domains = (_GENERAL, *sorted({act.domain for act in acts} - {_GENERAL, _BOOKING}))
    has_combinations = any(len(action) > 1 for action in action_acts)
    relations, act_classes = _Indexer(), _Indexer()
    node_counts, links, heads, terms = [], [], [], []
    for name in domains:
        domain, domain_heads = _Domain(name, [*acts], tokens), _Indexer()
        node_counts.append(1 + len(domain.nodes))
        links.append(
            [
                (*link, relations[relation], _SAME_SLOT_GAIN if relation[0] == "same slot" else 1)
                for *link, relation in domain.iterate_links()
            ]
        )
        terms.append(
            [
                (index, domain_heads[node, act_classes[act_class]])
                for index, action in enumerate(action_acts)
                if all(act.domain in domain.scope for act in action)
                for node, act_class in domain.iterate_heads(action, has_combinations)
            ]
        )
        heads.append([*domain_heads])
    action_domains = [
        max(domains.index(act.domain) if act.domain in domains else 0 for act in action)
        for action in action_acts
    ]
    tables = (
        node_counts,
        *_stack_tables(links),
        *_stack_tables(heads),
        *_stack_tables(terms),
        action_domains,
    )
    # Numba checks whether a signed index is negative, which prevents vectorization of a loop.
    graph = Graph(*(np.array(table, np.uint32) for table in tables))
    return Relations(graph, domains, tuple(relations), tuple(act_classes))


class _Indexer(dict[Any, int]):
    """Assigns consecutive indices to keys, in the order of their first use."""

    def __missing__(self, key: Hashable) -> int:
        return self.setdefault(key, len(self))


class _Domain:
    """The nodes, links and heads that apply while the domain `name` is active."""

    def __init__(self, name: str, acts: Sequence[Token], features: dict[int, Token]) -> None:
        self._name, self._features, self._tokens = name, features, set(features.values())
        has_booking_slots = any(self._get_slot_type(act.slot) == "booking" for act in acts)
        has_booking_acts = any(act[:2] == (name, "OfferBooked") for act in acts)
        self.scope = {name, _GENERAL, *[_BOOKING] * (has_booking_slots and not has_booking_acts)}
        slots = dict.fromkeys(act.slot for act in acts if act.domain in self.scope)
        self.nodes = {slot: node for node, slot in enumerate(slots, CONTEXT_NODE + 1)}

    def _get_slot_type(self, slot: str) -> str:
        """Classify `slot` by the features that the domain has for it."""
        if slot in _SPECIAL_SLOTS:
            return slot
        types = {"known": "constraint", "user Inform": "booking", "user Request": "request"}
        return next(
            (t for role, t in types.items() if (self._name, role, slot) in self._tokens), ""
        )

    def iterate_links(self) -> Iterator[tuple[int, int, int, Relation]]:
        """Yield each link's feature, condition, node and relation."""
        yield 0, ALWAYS, CONTEXT_NODE, ("bias",)
        for slot, node in self.nodes.items():
            for description in self._describe_slot(slot):
                yield 0, ALWAYS, node, description
        for index, (domain, role, slot) in self._features.items():
            if domain not in self.scope:
                if role == "known" and slot in self.nodes:
                    yield index, IF_NONZERO, CONTEXT_NODE, ("type", "", "known elsewhere")
                    yield index, IF_NONZERO, self.nodes[slot], ("same slot", "known elsewhere")
                continue
            # A missing constraint is rare. As its own relation, it is learned from those states.
            condition, role = (IF_ZERO, "unknown") if role == "known" else (IF_NONZERO, role)
            if role.startswith("system") and role not in _CONTEXT_SYSTEM_ROLES:
                continue
            for description in self._describe_slot(slot):
                yield index, condition, CONTEXT_NODE, (*description, role)
            if slot in self.nodes:
                yield index, condition, self.nodes[slot], ("same slot", role)

    def _describe_slot(self, slot: str) -> list[Relation]:
        return [
            ("type", self._get_slot_type(slot)),
            *[("slot", slot)] * (slot not in _SPECIAL_SLOTS),
        ]

    def iterate_heads(self, acts: list[Token], has_value: bool) -> Iterator[tuple[int, Relation]]:
        """Yield the node and the class of each act. `has_value` adds the state's value."""
        for _, role, slot in acts:
            is_special = slot in _SPECIAL_SLOTS and not role.endswith("+")
            yield self.nodes[slot], (role, slot if is_special else "")
        if has_value:
            yield self.nodes[_NO_SLOT], ("value", "")


def _parse_act(name: str) -> Token:
    """Parse `Hotel-Inform-Area-2`. A `+` after the intent marks a match other than the first."""
    if not (match := _ACT_NAME.fullmatch(name)):
        raise _make_name_error(name)
    domain, intent, slot, rank = match.groups()
    intent = _INTENT_SYNONYMS.get((domain.lower(), intent), intent)
    return Token(domain.lower(), intent + "+" * (rank.isdigit() and rank != "1"), slot.lower())


def _parse_feature(name: str, acts: Sequence[Token]) -> Token:
    match name.split("_", 2):
        case ["user" | "system" as speaker, act_name]:
            act = _parse_act(act_name)
            return act._replace(role=f"{speaker} {act.role}")
        case ["known", domain, slot]:
            # The belief state has `pricerange` and `leaveAt`, and acts abbreviate those.
            slots = (a.slot for a in acts if a.domain == domain and slot.lower().startswith(a.slot))
            return Token(domain, "known", next(slots, slot.lower()))
        case ["matches", domain, count]:
            return Token(domain, f"matches {count if count in ('0', '1') else 'several'}")
        case ["booked", domain]:
            return Token(domain, "booked")
        case ["terminated"]:
            return Token(_GENERAL, "terminated")
    raise _make_name_error(name)


def _make_name_error(name: str) -> InputError:
    return InputError(
        "learner.network = 'relational' requires space = 'convlab2' on multiwoz, because it reads "
        f"the domain, intent and slot from names such as 'Hotel-Inform-Phone-1'. Got {name!r}"
    )


def _stack_tables(tables: Sequence[Sequence[Hashable]]) -> tuple[list[Hashable], np.ndarray]:
    """Return the rows of all `tables`, and the offset of each table."""
    return [row for table in tables for row in table], np.cumsum([0, *map(len, tables)])
