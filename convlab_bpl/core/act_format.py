"""The text notation of dialogue acts: `hotel-inform(area=north), hotel-request(phone)`."""

import re
from collections.abc import Iterable, Sequence

from convlab_bpl.dialogues import Act

# Groups: the optional domain, the intent, and the arguments.
_ACT_PATTERN = re.compile(r"\s*(?:([^\s(),;-]+)-)?(\w+)\(((?:[^()]|\([^()]*\))*)\)\s*[,;]?\s*")
# A comma before the next `slot=` or `slot<`. Other commas are part of a value.
_PAIR_SEPARATOR = re.compile(r",(?=[^,=<>]+[=<>])")


def format_acts(acts: Iterable[Sequence[str]]) -> str:
    """Return `acts` as one line of text, which `parse_acts` accepts."""

    def format_argument(slot: str, value: str) -> str:
        if slot == "none":
            return "" if value in ("?", "none") else value
        return slot if value in ("?", "none") else f"{slot}={value}"

    return ", ".join(
        f"{domain}-{intent}({format_argument(slot, value)})" for intent, domain, slot, value in acts
    )


def parse_acts(text: str, domain: str) -> list[Act] | None:
    """Return the acts in `text`, or None if it contains anything else.

    An act without a domain prefix has the domain of the previous act, or initially `domain`.
    """
    acts, position = [], 0
    while match := _ACT_PATTERN.match(text, position):
        domain, intent, position = match[1] or domain, match[2].lower(), match.end()
        for pair in match[3].split(",") if intent == "request" else _PAIR_SEPARATOR.split(match[3]):
            slot, _, value = (part.strip() for part in pair.partition("="))
            default_value = "?" if intent == "request" else "none"
            acts.append([intent, domain.lower(), slot or "none", value or default_value])
    return acts if acts and position == len(text) else None
