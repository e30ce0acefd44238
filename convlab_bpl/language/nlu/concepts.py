"""The task-independent concepts of `examples/concepts.toml`, and their meaning in one task."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from convlab_bpl.goals.text import normalize_slot_name
from convlab_bpl.language.nlu.values import Candidate, Lexicon, SlotEntry, SlotType

EXAMPLE_DIRECTORY = Path(__file__).with_name("examples")
_MAX_SCANNED_VALUES = 1000
CONCEPTS = tomllib.loads((EXAMPLE_DIRECTORY / "concepts.toml").read_text(encoding="utf-8"))


def split_list(text: str) -> list[str]:
    """Return the items of a comma-separated list of `concepts.toml`."""
    return text.split(", ") if text else []


WORD_LISTS = {name: frozenset(split_list(text)) for name, text in CONCEPTS["words"].items()}


def get_list(section: str, concept: str, key: str) -> list[str]:
    """Return the list `key` of a concept in the section `slots` or `domains`, or an empty one."""
    return split_list(CONCEPTS[section].get(concept, {}).get(key, ""))


class Noun(NamedTuple):
    """One meaning of a phrase. `domain` and `slot` are the task's names, if it has them."""

    symbol: str
    """A token's symbol; CUE for a hint at a domain, FOREIGN for one that the task lacks; GUESS."""
    concept: str = ""
    domain: str = ""
    slot: str = ""
    value: str = ""


def iter_slot_nouns() -> Iterator[tuple[str, Noun]]:
    """Yield the phrases that name a slot concept in every task."""
    for concept in CONCEPTS["slots"]:
        yield from ((noun, Noun("SLOT", concept)) for noun in get_list("slots", concept, "nouns"))


class ConceptMap:
    """Maps concepts to the domains and slots of `lexicon`."""

    def __init__(self, lexicon: Lexicon) -> None:
        self.lexicon = lexicon
        self.domains = {
            concept: domain
            for concept in CONCEPTS["domains"]
            for domain, names in lexicon.domains.items()
            if names[0] in get_list("domains", concept, "nouns")
        }
        self._slots = {
            (domain, concept): _match_columns(self.get_entries(domain), concept)
            for domain in lexicon.domains
            for concept in CONCEPTS["slots"]
        }

    def get_entries(self, domain: str) -> list[SlotEntry]:
        """Return the slots of `domain`, in the order of the schema."""
        return [entry for entry in self.lexicon.slots.values() if entry.domain == domain]

    def get_slots(self, domain: str, concept: str) -> list[SlotEntry]:
        """Return the slots of `domain` that `concept` may denote, best first."""
        return self._slots.get((domain, concept), [])

    def find_candidates(self, concept: str, value: str) -> tuple[Candidate, ...]:
        """Return the slot of each domain for a concept's value. A numeric slot gets no value."""
        groups = map(split_list, CONCEPTS["slots"][concept].get("values", ()))
        synonyms = next((group for group in groups if group[0] == value), [value])
        candidates = []
        for domain in self.lexicon.domains:
            for entry in [e for e in self.get_slots(domain, concept) if e.is_informable][:1]:
                values = [v for v in entry.values[:_MAX_SCANNED_VALUES] if v.lower() in synonyms]
                if value.isdigit():
                    values = [f">={value}" if entry.is_range else value]
                elif entry.value_type == SlotType.CATEGORICAL:
                    values.append(value)
                candidates.append(Candidate(domain, entry.name, tuple(values[:1])))
        return tuple(candidates)

    def iter_nouns(self, common_words: frozenset[str]) -> Iterator[tuple[str, Noun]]:
        """Yield the phrases for domains, slots and values. No alias is one of `common_words`."""
        yield from iter_slot_nouns()
        for concept, fields in CONCEPTS["slots"].items():
            for group in map(split_list, fields.get("values", ())):
                if self.find_candidates(concept, group[0]):
                    yield from ((word, Noun("VALUE", concept, value=group[0])) for word in group)
            for candidate in self.find_candidates(concept, "yes") if "flags" in fields else ():
                noun = Noun("FLAG", concept, *candidate[:2], "yes")
                yield from ((word, noun) for word in split_list(fields["flags"]))
        cues = set()
        for concept in CONCEPTS["domains"]:
            domain = self.domains.get(concept, "")
            for phrase in get_list("domains", concept, "nouns"):
                yield phrase, Noun("DOMAIN" if domain else "FOREIGN", concept, domain)
            for cue in get_list("domains", concept, "cues") if domain else ():
                cues.add(cue)
                yield cue, Noun("CUE", concept, domain)
        for domain, names in self.lexicon.domains.items():
            yield from ((name, Noun("DOMAIN", domain=domain)) for name in names if name not in cues)
        for entry in self.lexicon.slots.values():
            if entry.value_type == SlotType.BOOLEAN:
                yield f"un{entry.label}", Noun("FLAG", "", entry.domain, entry.name, "no")
            for value in entry.values if "country" in entry.label.lower() else ():
                if adjective := CONCEPTS["nationalities"].get(value.lower()):
                    yield adjective, Noun("VALUE", "", entry.domain, entry.name, value)
            aliases = {entry.name.lower(), *entry.aliases} - common_words
            noun = Noun("SLOT", domain=entry.domain, slot=entry.name)
            yield from ((name, noun) for name in (entry.label, *sorted(aliases)))


def _match_columns(entries: list[SlotEntry], concept: str) -> list[SlotEntry]:
    matches: dict[str, SlotEntry] = {}
    for column in get_list("slots", concept, "columns"):
        for entry in entries:
            names = {normalize_slot_name(entry.name), entry.label.lower(), entry.role, entry.unit}
            names |= {"currency"} if entry.currency else set()
            # The last word is the head of a label: "departure time" is no departure.
            words = entry.label.lower().split()
            is_compound = concept in ("price", "vehicle") or entry.value_type == SlotType.BOOLEAN
            if column in names or column in (words if is_compound else words[-1:]):
                matches.setdefault(entry.name, entry)
    return list(matches.values())
