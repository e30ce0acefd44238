"""The rule policy of the ConvLab-2 spaces. It reads only the observation and the active domain."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from convlab_bpl.simulation.multi_domain.spaces.convlab2.names import COUNTED_DOMAINS, SYSTEM_ACTS

# Maps name prefixes to a mask of the environments in which any such feature is set.
FeatureQuery: TypeAlias = Callable[..., np.ndarray]

_ACT_INDICES = {act: index for index, act in enumerate(SYSTEM_ACTS)}
_REQUESTABLE_SLOTS = {
    "Attraction": ("Addr", "Area", "Fee", "Phone", "Post", "Type"),
    "Hospital": ("Addr", "Phone", "Post"),
    "Hotel": ("Addr", "Area", "Internet", "Parking", "Phone", "Post", "Price", "Stars", "Type"),
    "Police": ("Addr", "Phone", "Post"),
    "Restaurant": ("Addr", "Area", "Food", "Phone", "Post", "Price"),
    "Train": ("Arrive", "Id", "Leave", "Ticket", "Time"),
}
_VENUE_DOMAINS = ("attraction", "hotel", "restaurant")
# The slots that may have a value such as "the same area as the hotel", with their feature names.
_COREFERENCE_SLOTS = {"Area": "area", "Price": "pricerange"}


class ExpertPolicy:
    """Answer requests, book when booking slots are informed, and refuse if nothing matches."""

    def __init__(self, features: Sequence[str], domains: Sequence[str]) -> None:
        self._feature_names, self._domains = features, [domain.capitalize() for domain in domains]
        self._feature_indices: dict[tuple[str, ...], list[int]] = {}

    def __call__(self, features: np.ndarray, active_domains: np.ndarray) -> np.ndarray:
        """Return the selected acts, boolean with shape `(env_count, len(SYSTEM_ACTS))`."""
        actions = np.zeros((len(features), len(SYSTEM_ACTS)), bool)
        for domain_index, domain in enumerate(self._domains):
            rows = np.flatnonzero(active_domains == domain_index)
            if len(rows):
                for act, selected in _apply_rules(
                    domain, self._make_feature_query(features[rows])
                ).items():
                    actions[rows, _ACT_INDICES[act]] = selected
        actions[:, _ACT_INDICES["general-reqmore-none-none"]] = ~actions.any(axis=1)
        return actions

    def _make_feature_query(self, features: np.ndarray) -> FeatureQuery:
        def has_feature(*prefixes: str) -> np.ndarray:
            if prefixes not in self._feature_indices:
                self._feature_indices[prefixes] = [
                    index
                    for index, name in enumerate(self._feature_names)
                    if name.startswith(prefixes)
                ]
            return np.asarray(features[:, self._feature_indices[prefixes]].any(axis=1))

        return has_feature


def _apply_rules(domain: str, has_feature: FeatureQuery) -> dict[str, np.ndarray]:
    """Map acts of the active `domain` to masks of the environments that select them."""
    if domain == "Taxi":
        # No feature encodes a request for the taxi's phone number, so always inform it.
        return dict.fromkeys(("Taxi-Inform-Car-1", "Taxi-Inform-Phone-1"), ~has_feature())
    domain_key = domain.lower()
    informs = {
        f"{domain}-Inform-{slot}-1": has_feature(f"user_{domain}-Request-{slot}-")
        for slot in _REQUESTABLE_SLOTS[domain]
    }
    if domain_key not in COUNTED_DOMAINS:
        return informs
    if domain_key in _VENUE_DOMAINS:
        # A request for the name has no feature either: it is a user turn that sets none.
        informs[f"{domain}-Inform-Name-1"] = ~has_feature("user_")
    if domain != "Attraction":
        booking_features = (f"user_{domain}-Inform-{slot}-" for slot in ("People", "Stay", "Time"))
        booking_act = "Train-OfferBooked-Ref-1" if domain == "Train" else "Booking-Book-Ref-1"
        informs[booking_act] = has_feature(*booking_features)
    has_no_match = has_feature(f"matches_{domain_key}_0")
    requests = (
        _request_train_day(has_feature, has_no_match)
        if domain == "Train"
        else _request_coreference_slots(domain, has_feature, has_no_match)
    )
    has_request = np.logical_or.reduce(list(requests.values()))
    informs = {act: selected & ~has_request & ~has_no_match for act, selected in informs.items()}
    # Trains have no `NoOffer` act, but the user treats a `Choice` of 0 as one.
    refusal = "Train-Inform-Choice-1" if domain == "Train" else f"{domain}-NoOffer-none-none"
    return informs | requests | {refusal: has_no_match & ~has_request}


def _request_coreference_slots(
    domain: str, has_feature: FeatureQuery, has_no_match: np.ndarray
) -> dict[str, np.ndarray]:
    """Request slots whose value may be a reference such as "the same area".

    Such a value matches nothing, and the user terminates after an incorrect refusal.
    """
    domain_key, requests, was_requested = domain.lower(), {}, has_feature()
    # With one action per turn the requests go in order, so a later one implies the earlier ones.
    for slot, name in reversed(_COREFERENCE_SLOTS.items()):
        act = f"{domain}-Request-{slot}-?"
        was_requested = was_requested | has_feature(f"system_{act}")
        has_referent = has_feature(
            *(f"known_{other}_{name}" for other in _VENUE_DOMAINS if other != domain_key)
        )
        requests[act] = (
            has_no_match & has_feature(f"known_{domain_key}_{name}") & has_referent & ~was_requested
        )
    return requests


def _request_train_day(
    has_feature: FeatureQuery, has_no_match: np.ndarray
) -> dict[str, np.ndarray]:
    """Request the day with the departure: the user never answers a request for the day alone."""
    may_refer = has_feature("known_hotel", "known_restaurant") & ~has_feature(
        "system_Train-Request-Day"
    )
    needs_day = ~has_feature("known_train_day") | has_no_match & may_refer
    return dict.fromkeys(("Train-Request-Day-?", "Train-Request-Depart-?"), needs_day)
