"""Decides the domain of each clause."""

from collections.abc import Sequence
from itertools import pairwise

from convlab_bpl.language.nlu.base import DialogueContext
from convlab_bpl.language.nlu.clauses import Clause, Token
from convlab_bpl.language.nlu.concepts import ConceptMap
from convlab_bpl.language.nlu.values import SlotEntry, SlotType

ROUTE = ("origin", "destination")
# The evidence for a domain. A value or a request that a domain lacks counts against it.
_NAMED, _IMPLIED, _ACTIVE = 8.0, 2.5, 2.0
_MISSING_PENALTIES = {"DAY": 1.0, "TIME": 1.0, "NUMBER": 0.5, "SLOT": 2.2}
_MISSING_PENALTY = 3.0


def find_slots(concepts: ConceptMap, token: Token, domain: str) -> list[SlotEntry]:
    """Return the slots of `domain` that a noun may denote, best first."""
    nouns = [noun for noun in token.nouns if noun.symbol == "SLOT"]
    entries = [concepts.lexicon.slots[domain, n.slot] for n in nouns if n.domain == domain]
    entries.sort(key=lambda entry: entry.label.lower() != token.text)
    return entries + [entry for noun in nouns for entry in concepts.get_slots(domain, noun.concept)]


def get_named_domains(clause: Clause) -> list[str]:
    """Return the domains whose nouns the clause is about."""
    is_positive = any(t.symbol == "DOMAIN" and t.role != "negated" for t in clause.tokens)
    return [
        noun.domain
        for token in clause.tokens
        if token.symbol == "DOMAIN" and token.role != "incidental"
        if token.labels.get("slot") not in ROUTE and not (is_positive and token.role == "negated")
        for noun in token.nouns
        if noun.symbol == "DOMAIN"
    ]


def assign_domains(
    concepts: ConceptMap, clauses: Sequence[Clause], context: DialogueContext
) -> list[list[str]]:
    """Return each clause's domains with the most evidence. Several mean that it is undecided."""
    results: list[list[str]] = []
    domains = [context.domain] if context.domain in concepts.lexicon.domains else []
    active_domains = {domain for clause in clauses for domain in get_named_domains(clause)}
    for index, clause in enumerate(clauses):
        # "On Friday, I need a train", and any clause before the first domain.
        following = clauses[index + 1 : index + 2 if domains else None]
        upcoming = [domain for other in following for domain in get_named_domains(other)]
        is_attached = clause.is_fragment or len(domains) != 1
        active = upcoming[:1] if upcoming and is_attached else domains
        scores = {
            domain: _score_domain(concepts, clause, domain, active, active_domains, context)
            for domain in concepts.lexicon.domains
        }
        domains = [domain for domain in scores if scores[domain] == max(scores.values())]
        results.append(domains)
    for index in reversed(range(len(results) - 1)):
        if len(results[index]) > 1 and set(results[index + 1]) <= set(results[index]):
            results[index] = results[index + 1]
    return results


def _score_domain(
    concepts: ConceptMap,
    clause: Clause,
    domain: str,
    active: list[str],
    active_domains: set[str],
    context: DialogueContext,
) -> float:
    named, history = get_named_domains(clause), list(context.constraints)
    has_route = any(entry.role in ROUTE for entry in concepts.get_entries(domain))
    has_journey_time = any(t.labels.get("slot") in ("start", "end") for t in clause.tokens)
    is_taxi = domain == concepts.domains.get("taxi")
    cues = {
        noun.domain
        for previous, token in pairwise([Token(""), *clause.tokens])
        for noun in token.nouns
        if noun.symbol == "CUE" and previous.text not in ("after", "before")
    }
    is_implied = domain in cues or concepts.domains.get(clause.labels.get("domain", "")) == domain
    score = _IMPLIED * is_implied + _ACTIVE * (domain in active)
    score += 0.01 * (1 + history.index(domain)) if domain in history else 0
    if domain in named:
        score += _NAMED + 3 * has_route - 2.5 * (domain != named[0])
    for token in clause.tokens:
        role, is_endpoint = token.role, token.labels.get("slot") in ROUTE
        candidates = token.mention.candidates if token.mention else ()
        entries = [concepts.lexicon.slots[c[:2]] for c in candidates if c.domain == domain]
        if token.symbol == "DOMAIN" or (token.symbol == "VALUE" and is_endpoint):
            # The hotel is an end of a ride, or else the active domain: "going to the hotel".
            is_owner = bool(entries) or any(noun.domain == domain for noun in token.nouns)
            score += ((1.2 + 3 * has_journey_time) * is_taxi + 2.1 * is_owner) * is_endpoint
        elif token.symbol == "SLOT" and role in ("asked", "dontcare") and not token.is_paraphrase:
            is_known = domain in (*history, *active) or not active
            score -= _MISSING_PENALTIES["SLOT"] * (
                not (is_known and find_slots(concepts, token, domain))
            )
        elif token.symbol == "SLOT" and token.concept == "rating":
            score -= _MISSING_PENALTY * (not find_slots(concepts, token, domain))
        elif candidates and role != "incidental":
            if all(entry.role in ROUTE for entry in entries):
                # A venue or a town alone is weak evidence for a journey.
                is_journey = domain in (*active, *active_domains) or is_implied
                is_venue = token.mention is not None and token.mention.value_type == SlotType.NAME
                score -= 0.5 * (is_taxi and domain not in active)
                if not is_journey and (active_domains or (is_venue and not is_endpoint)):
                    entries = []
            penalty = _MISSING_PENALTIES.get(token.symbol, _MISSING_PENALTY)
            score -= penalty * (not entries)
    is_about_booking = clause.labels.get("intent") in ("cancel", "status")
    return score + 2.2 * (is_about_booking and domain in context.bookings)
