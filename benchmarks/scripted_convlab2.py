"""A scripted policy for `people` that reads only ConvLab-2's 340 features, and has no state.

Its score is a lower bound on what those features and actions permit. It was developed on seed 100.
"""

import numpy as np

from convlab_bpl.simulation.multi_domain.spaces.convlab2.names import (
    COUNTED_DOMAINS,
    SYSTEM_ACTS,
    get_feature_names,
)

FEATURES = np.array(get_feature_names(SYSTEM_ACTS))
DOMAINS = ("Attraction", "Restaurant", "Train", "Hotel", "Taxi", "Hospital", "Police")
BOOKING_SLOTS = {
    "Hotel": {"Day", "People", "Stay"},
    "Restaurant": {"Day", "People", "Time"},
    "Train": {"People"},
}
ROUTE_SLOTS = {
    "Train": {"departure": "Depart", "destination": "Dest", "day": "Day"},
    "Taxi": {"departure": "Depart", "destination": "Dest"},
}


def select_scripted_actions(observations, action_masks):
    acts = (select_acts(set(FEATURES[row > 0].tolist())) for row in observations)
    return np.array([[name in selected for name in SYSTEM_ACTS] for selected in acts])


def get_slots(features, prefix):
    return {name.split("-")[2] for name in features if name.startswith(f"{prefix}-")}


def select_acts(features):
    """A turn without features continues in the domains of the system's last turn."""
    user_domains, system_domains = (
        [d for d in DOMAINS if any(name.startswith(f"{speaker}_{d}-") for name in features)]
        for speaker in ("user", "system")
    )
    is_silent = not any(name.startswith("user_") for name in features)
    # A `Booking` act applies to the last of these domains, whose order the features omit.
    can_book = sum(domain.lower() in COUNTED_DOMAINS for domain in user_domains) == 1
    return {
        act
        for domain in (system_domains if is_silent else user_domains)
        for act in iterate_domain_acts(features, domain, is_silent, can_book or domain == "Train")
    }


def iterate_domain_acts(features, domain, is_silent, can_book):
    key = domain.lower()
    route = ROUTE_SLOTS.get(domain, {})
    missing = [slot for name, slot in route.items() if f"known_{key}_{name}" not in features]
    if domain == "Taxi" and not features & {"known_taxi_leaveAt", "known_taxi_arriveBy"}:
        missing += ["Leave", "Arrive"]
    if missing:
        yield from (f"{domain}-Request-{slot}-?" for slot in missing)
    elif f"matches_{key}_0" in features:
        yield f"{domain}-NoOffer-none-none"
        # The tracker keeps a name that the user has abandoned, until the user says "don't care".
        if f"known_{key}_name" in features:
            yield f"{domain}-Request-Name-?"
    elif is_silent and key in COUNTED_DOMAINS and can_offer_second(features, domain):
        yield "Train-Inform-Leave-2" if domain == "Train" else f"{domain}-Inform-Name-2"
    else:
        # A request for a name or for the taxi's phone has no feature.
        slots = {"Train": {"Id"}, "Taxi": {"Car", "Phone"}, "Hospital": {"Department"}}
        requests = get_slots(features, f"user_{domain}-Request")
        # Nor has an earlier request that could not be answered, so every slot is informed then.
        if any(get_slots(features, f"system_{domain}-{i}") for i in ("NoOffer", "Request")):
            requests = get_slots(FEATURES, f"user_{domain}-Request") - {"Ref"}
        for slot in slots.get(domain, {"Name"}) | requests:
            yield f"{domain}-Inform-{slot}-1"
        if is_silent:
            yield f"{domain}-NoOffer-none-none"
        if can_book and domain in BOOKING_SLOTS:
            yield from iterate_booking_acts(features, domain)


def can_offer_second(features, domain):
    """A request for another option has no feature, so any silent turn is treated as one."""
    has_offered_second = domain == "Train" and "system_Train-Inform-Id-1" not in features
    return not (has_offered_second or f"matches_{domain.lower()}_1" in features)


def iterate_booking_acts(features, domain):
    """No feature has the known booking slots, so the last turn's requests serve as memory."""
    slots = BOOKING_SLOTS[domain]
    informed = get_slots(features, f"user_{domain}-Inform") & slots
    requested = get_slots(features, "system_Booking-Request") & slots
    if missing := (requested or (slots if informed else set())) - informed:
        yield from (f"Booking-Request-{slot}-?" for slot in missing)
    elif informed:
        yield "Train-OfferBooked-Ref-1" if domain == "Train" else "Booking-Book-Ref-1"
