"""Regular expressions for the English keywords of MultiWOZ's domains and slots."""

import re

# These take precedence over a venue in the same utterance, as in "a taxi to the hotel".
_TRANSPORT_PATTERNS = {"taxi": r"taxis?|cab", "train": r"trains?"}
_VENUE_PATTERNS = {
    "hotel": r"hotels?|guest ?houses?|places? to stay|lodgings?|accommodations?|rooms?",
    "restaurant": r"restaurants?|(to|and) (eat|dine)|dining|dinner|lunch|table|food|cuisine",
    "attraction": r"attractions?|places? to (go|visit)|things? to (do|see)|sightseeing",
    "hospital": r"hospital|injured",
    "police": r"police|robbed|accident",
}
# Any mention of one of these slots is a request.
REQUEST_PATTERNS = {
    "address": r"address(es)?|where is it",
    "postcode": r"post ?codes?|postal|zip",
    "phone": r"(tele)?phone|contact number",
    "entrance fee": r"entrance|entry|admission|fees?|how much",
    "trainID": r"train (id|number)|id|which train",
    "duration": r"travel time|duration|how long",
    "price": r"price|cost|fare|how much",
    "car type": r"car type|(type|kind|sort|make) of (the )?(car|vehicle)|what car",
    "leaveAt": r"departure time|(when|what time) (does|will) (it|the train|that) (leave|depart)",
    "arriveBy": r"arrival time|(when|what time) (does|will) (it|the train|that) (arrive|get)",
}
# A mention of one of these slots may be a request, an inform or a `dontcare`.
SLOT_PATTERNS = {
    "area": r"area|part of (the )?town|location",
    "pricerange": r"price|pricing",
    "type": r"(type|kind|sort)(?! of (food|cuisine))",
    "food": r"(type|kind|sort) of (food|cuisine)|food type|what food|cuisine",
    "stars": r"stars?|rating",
    "name": r"the name(?! of \w+ _| of _| _)|called$",
    "parking": r"parking",
    "internet": r"internet|wi ?fi",
}
GOODBYE_PATTERN = r"(good ?)?bye|that ?'?s (all|everything)|that (is|will be) (all|everything)"


def find_mention(pattern: str, text: str) -> re.Match[str] | None:
    """Return the first match of `pattern` between word boundaries in the lower-case `text`."""
    return re.search(rf"\b(?:{pattern})\b", text)


def detect_domain(text: str, active_domain: str) -> str | None:
    """Return the domain that the lower-case `text` mentions, or None.

    While `active_domain` is taxi, a venue that is an endpoint ("to the hotel") is ignored.
    """
    for domain, pattern in _TRANSPORT_PATTERNS.items():
        if find_mention(pattern, text):
            return domain
    if active_domain == "taxi":
        text = re.sub(r"\b(from|to|at|leave|leaving) (the|my|our) \w+", "", text)
    mentions = [
        (match.start(), domain)
        for domain, pattern in _VENUE_PATTERNS.items()
        if (match := find_mention(pattern, text))
    ]
    return min(mentions)[1] if mentions else None
