"""The acts that list a slot's values, a page at a time."""

import math

from convlab_bpl.assistant.acts import make_act
from convlab_bpl.assistant.constraint_set import to_number
from convlab_bpl.dialogues import Act

MAX_LISTED_VALUES = 10


def describe_values(domain: str, slot: str, values: list[str], page: int = 0) -> list[Act]:
    """Return the acts that list one `page` of `values`, which are sorted if they have a scale."""
    if all(math.isfinite(to_number(value)) for value in values):
        values = sorted(values, key=to_number)
    if not values:
        return [make_act("no_values", domain, slot)]
    values = values[page % math.ceil(len(values) / MAX_LISTED_VALUES) * MAX_LISTED_VALUES :]
    acts = [make_act("values", domain, slot, "|".join(values[:MAX_LISTED_VALUES]))]
    hidden_count = len(values) - MAX_LISTED_VALUES
    return acts + [make_act("more_values", domain, "none", str(hidden_count))] * (hidden_count > 0)
