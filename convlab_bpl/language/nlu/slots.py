"""Chooses the slot of a value that several slots of a domain could hold."""

from collections.abc import Sequence
from typing import NamedTuple

from convlab_bpl.language.nlu.base import DialogueContext
from convlab_bpl.language.nlu.clauses import Token
from convlab_bpl.language.nlu.concepts import ConceptMap
from convlab_bpl.language.nlu.domains import ROUTE, find_slots
from convlab_bpl.language.nlu.values import Candidate, SlotEntry, SlotType


class Statement(NamedTuple):
    """A value with its role. It is ambiguous unless it has one entry and one value."""

    entries: tuple[SlotEntry, ...]
    values: tuple[str, ...]
    role: str = "inform"
    is_alternative: bool = False
    """Whether it adds to the slot's previous value in the message, and does not replace it."""


def choose_slots(
    concepts: ConceptMap,
    tokens: Sequence[Token],
    index: int,
    candidates: Sequence[Candidate],
    statements: Sequence[Statement],
    context: DialogueContext,
    is_correction: bool,
) -> tuple[tuple[SlotEntry, ...], tuple[str, ...]]:
    """Return the best slots among `candidates` for `tokens[index]`, and its values in the first."""
    token, domain = tokens[index], candidates[0].domain
    label, is_negated = token.labels.get("slot", ""), token.role == "negated"
    operator = token.mention.operator if token.mention else "="
    current = context.constraints.get(domain, {})
    requested = context.requested_slots if domain == context.domain else []
    resolved = [(s.entries[0], s.role == "negated") for s in statements if len(s.entries) == 1]
    nouns = [t for t in tokens[index + 1 : index + 2] if t.symbol in ("SLOT", "DOMAIN")]
    for other in reversed(tokens[max(0, index - 4) : index]):
        if nouns or (other.mention and other.symbol != "DOMAIN"):
            break
        nouns += [other] * (other.symbol == "SLOT")
    named = [entry for noun in nouns for entry in find_slots(concepts, noun, domain)[:1]]

    def compute_score(candidate: Candidate) -> float:
        entry = concepts.lexicon.slots[candidate[:2]]
        is_current = current.get(entry.name, "").lstrip("<=>") in [
            v.lstrip("<=>") for v in candidate.values
        ]
        score = 3.0 * (entry in named) + 5 * (entry.role == label and label != "")
        score += 4 * any(word in entry.aliases for word in token.text.split()[:-1])  # "taller than"
        if label == "count" and operator == "=":
            score += 2.5 * (entry.value_type == SlotType.COUNT and entry.is_booking)
            score += 0.7 * (entry in concepts.get_slots(domain, "people"))
        elif label in ("time", "start", "end"):
            score += 3 * (entry.value_type == SlotType.TIME)
        else:
            score += 3 * (entry in concepts.get_slots(domain, label)[:1])
        if is_correction or is_negated:
            score += 6 * (is_current and is_negated) + 2 * (entry.name in current)
            score += 1 * (entry.name in requested)
            score += 0.1 * (entry.name == next(reversed(current), "") and not is_negated)
        else:
            score += 2 * (entry.name in requested) + 0.6 * (is_current and not requested)
        # "4 instead of 3" has one slot, and "Ely, Cambridge" has two.
        score += 6 * ((entry, not is_negated) in resolved)
        if (entry, False) in resolved and not is_negated:
            is_repeated = any(s.values == candidate.values for s in statements)
            score += 4 if tokens[index - 1].text == "or" or is_correction or is_repeated else -2.5
        if entry.role in ROUTE:
            score += 0.3 * (entry.name not in current) + 0.1 * (entry.role == "origin")
        elif entry.role in ("start", "end") and token.symbol == "TIME":
            score += 3 + 0.3 * (entry.name in current) + 0.1 * (entry.role == "start")
            score += (0.5 if is_correction else 2.5) * (
                entry.role == "end" and operator[0] == "<" and not is_negated
            )
        elif token.symbol == "TIME":
            score += 3 * (entry.value_type == SlotType.TIME)
        elif token.symbol == "NUMBER":
            score -= 0.5 * (entry.value_type == SlotType.TIME or not candidate.values)
            # A bound is on a column, most often the price, and an exact count is for a booking.
            is_choice = entry.is_booking and set(candidate.values) <= set(entry.values)
            score += 0.2 * (is_choice if operator == "=" else not entry.is_booking)
            score += 0.1 * bool(entry.currency and operator != "=")
        elif token.symbol in ("VALUE", "NAME") and not label:
            score += 0.2 * (entry.value_type != SlotType.NAME)
        return score

    scores = [round(compute_score(candidate), 2) for candidate in candidates]
    best = [c for c, score in zip(candidates, scores, strict=True) if score == max(scores)]
    # Only a bare number is worth a question.
    best = best if token.symbol == "NUMBER" else best[:1]
    return tuple(concepts.lexicon.slots[c[:2]] for c in best), best[0].values
