"""Counts user behaviors in MultiWOZ's dialogues, and in simulated ones on the same goals.

python benchmarks/habits.py ConvLab-2/data/multiwoz/val.json.zip
"""

import sys
from collections import Counter
from pathlib import Path

from convlab_bpl.experiment.comparison import compare
from convlab_bpl.tasks.multiwoz.corpus import read_corpus

BOOKING_SLOTS = {"Hotel": {"Day", "People", "Stay"}, "Restaurant": {"Day", "People", "Time"}}


def detect_behaviors(turns):
    """Yield (behavior, is_present) pairs from the labelled user acts of one dialogue."""
    values, booking_domains = {}, set()
    for index, acts in enumerate(turns):
        intents = {intent for intent, *_ in acts}
        informs = {(d, slot): value.lower() for i, d, slot, value in acts if i == "Inform"}
        for domain in BOOKING_SLOTS.keys() - booking_domains:
            if booking_slots := BOOKING_SLOTS[domain] & {
                slot for d, slot in informs if d == domain
            }:
                booking_domains.add(domain)
                yield "partial_details", booking_slots != BOOKING_SLOTS[domain]
        yield "changes_mind", any(values.get(key, value) != value for key, value in informs.items())
        yield "informs_and_asks", {"Inform", "Request"} <= intents
        yield "two_domains", len({domain for _, domain, *_ in acts} - {"general"}) > 1
        yield "bare_domain", any(slot == "none" for _, slot in informs)
        yield "asks_reference", any(slot == "Ref" for _, _, slot, _ in acts)
        yield "no_act", not acts
        continues = any(act[1] != "general" for later in turns[index + 1 :] for act in later)
        yield "thanks", "thank" in intents and continues
        yield "dont_care", any("care" in value for value in informs.values())
        values |= informs


if __name__ == "__main__":
    dialogues, counts = read_corpus(Path(sys.argv[1])), Counter()
    for dialogue in dialogues:
        turns = [turn_pair.user for turn_pair in dialogue.turn_pairs]
        counts.update({behavior for behavior, is_present in detect_behaviors(turns) if is_present})
    [result] = compare("rule", 20 * len(dialogues), goals=sys.argv[1], user="people")
    print(f"{'dialogue fraction':20} corpus simulated")
    for behavior, count in counts.most_common():
        simulated = result["by_habit"][behavior]["dialogues"] / result["dialogues"]
        print(f"{behavior:20} {count / len(dialogues):6.2f} {simulated:9.2f}")
