"""Corrects a clause's predicted labels where a function word or the dialogue's context decides."""

from collections.abc import Sequence
from itertools import pairwise

from convlab_bpl.language.nlu.base import DialogueContext
from convlab_bpl.language.nlu.clauses import SLOT_ROLES, Clause, Token, make_mention
from convlab_bpl.language.nlu.concepts import WORD_LISTS, ConceptMap
from convlab_bpl.language.nlu.domains import ROUTE
from convlab_bpl.language.nlu.values import SlotType

_PREPOSITIONS = {"to": "destination", "into": "destination", "from": "origin"}
# These nouns are also ordinary words of a question: "what time does it arrive?".
_GENERIC_CONCEPTS = ("time", "type", "people", "name", "origin", "destination", "day")


def correct_labels(
    concepts: ConceptMap, clause: Clause, context: DialogueContext, is_correction: bool
) -> None:
    """Update `clause` in place, so that every symbol has a role."""
    tokens, slots = clause.tokens, concepts.lexicon.slots
    asked = [slots[noun[2:4]] for t in tokens if t.role == "asked" for noun in t.nouns if noun.slot]
    if (
        clause.labels.get("intent") == "options"
        and asked
        and not any(e.is_informable for e in asked)
    ):
        clause.labels["intent"] = "request"  # "List the allergens".
    intent = clause.labels.get("intent", "")
    has_question = any(t.symbol == "SLOT" and t.role == "asked" for t in tokens)
    # While a taxi lacks an endpoint, "the hotel" is that endpoint and not a new active domain.
    is_bare = not intent and sum(bool(token.symbol) for token in tokens) == 1
    open_endpoints = [
        entry.role
        for entry in concepts.get_entries(context.domain)
        if entry.role in ROUTE and entry.name not in context.constraints.get(entry.domain, ())
        if entry.domain == concepts.domains.get("taxi")
    ]
    for index, token in enumerate(tokens):
        words = [t.text for t in tokens[:index] if t.text not in WORD_LISTS["determiners"]]
        previous = words[-1] if words else ""
        if token.symbol == "DOMAIN" and _is_link_column(clause, index, context):
            clause.labels.pop("concept", None)
            token.symbol = "SLOT"
            token.labels = {"role": SLOT_ROLES.get(intent, "incidental")}
        elif token.symbol == "SLOT":
            is_free = not any(t.mention for t in tokens[max(0, index - 2) : index + 2])
            is_specific = token.concept not in _GENERIC_CONCEPTS or "concept" not in clause.labels
            if intent == "request" and is_free and is_specific and not has_question:
                token.labels["role"] = "asked"
            elif token.role == "asked" and intent in ("", "book") and not is_free:
                token.labels["role"] = "incidental"
        elif token.mention:
            _correct_value_role(token, intent, words)
        if token.symbol in ("NAME", "DOMAIN") and token.role != "incidental":
            is_definite = token.symbol == "NAME" or tokens[index - 1].text in ("the", "my")
            if is_definite and previous in _PREPOSITIONS and not is_correction:
                token.labels.setdefault("slot", _PREPOSITIONS[previous])
            elif is_definite and is_bare and token.symbol == "DOMAIN" and open_endpoints:
                token.labels.setdefault("slot", open_endpoints[0])
    concept, _, value = clause.labels.get("concept", "").partition(":")
    # "We won't have a car" does not ask for parking.
    is_negated = (
        value in ("yes", "1") and sum(t.text in WORD_LISTS["negations"] for t in tokens) % 2
    )
    if value and value not in ("lower", "free", "booked") and not is_negated:
        candidates = concepts.find_candidates(concept, value)
        stated = {c[:2] for t in tokens if t.mention for c in t.mention.candidates}
        if value == "moderate" or stated.isdisjoint(c[:2] for c in candidates):
            tokens.append(Token("", "VALUE", mention=make_mention(candidates)))


def correct_message_labels(clauses: Sequence[Clause], context: DialogueContext) -> None:
    """Update the labels that depend on the other clauses of the message."""
    tokens = [token for clause in clauses for token in clause.tokens]
    labels = {label for clause in clauses for label in clause.labels.values()}
    values = [token for token in tokens if token.symbol == "VALUE" and token.text]
    exact_domains = [_get_domains(token) for token in values if not token.is_paraphrase]
    for clause in clauses:
        is_background = not clause.labels and all(
            t.is_paraphrase for t in clause.tokens if t.symbol
        )
        for token in (token for token in clause.tokens if token.mention and is_background):
            # A paraphrase is weaker evidence than an intent, or an exact value of another domain.
            if "reqalts:other" in labels or any(map(_get_domains(token).isdisjoint, exact_domains)):
                token.labels["role"] = "incidental"
    for token in tokens:
        if not token.symbol and any(value.is_paraphrase for value in values):
            token.labels["role"] = "incidental"  # "A royal one, with a crown" describes one value.
        elif token.mention and token.mention.operator[0] == "<" and "price:lower" in labels:
            token.labels |= {"slot": "price"} if token.symbol == "NUMBER" else {}
    domains = {context.domain, *labels, *(noun.domain for t in tokens for noun in t.nouns)}
    for previous, token in pairwise(tokens):
        # Without another sign of a journey, "in Cambridge" is no departure.
        if previous.text == "in" and token.mention and token.symbol == "NAME":
            has_journey = not domains.isdisjoint(_get_domains(token)) or any(
                t.labels.get("slot") in ("destination", "start", "end") for t in tokens
            )
            if token.mention.value_type != SlotType.NAME and not has_journey:
                token.labels["role"] = "incidental"


def _get_domains(token: Token) -> set[str]:
    return {candidate.domain for candidate in token.mention.candidates} if token.mention else set()


def _correct_value_role(token: Token, intent: str, words: list[str]) -> None:
    assert token.mention
    negations = [word for word in words if word in WORD_LISTS["negations"]]
    if token.is_paraphrase and intent in ("notbook", "cancel", "status", "thank", "bye"):
        token.labels["role"] = "incidental"
    elif intent.startswith("cancel"):
        token.labels["role"] = "inform"
    elif token.role == "inform" and negations == words[-1:] != [] and words[-2:-1] != ["why"]:
        # A single negation directly before a value must never be lost.
        token.labels["role"] = "negated"
    elif token.mention.value_type == SlotType.NAME and token.role == "incidental":
        is_subject = intent in ("", "request", "book") and "slot" not in token.labels
        token.labels["role"] = "inform" if is_subject else "incidental"


def _is_link_column(clause: Clause, index: int, context: DialogueContext) -> bool:
    """Return whether a domain's noun is a slot of another: "any doctor", "what is the site?"."""
    token, words = clause.tokens[index], [other.text for other in clause.tokens]
    others = [other for other in clause.tokens if other.symbol and other is not token]
    named = [noun.domain for other in others for noun in other.nouns if noun.symbol == "DOMAIN"]
    slots = {
        noun[2:4] for noun in token.nouns if noun.slot and noun.domain in (context.domain, *named)
    }
    if not slots or words[index - 1] in ("a", "an"):
        return False
    # "The doctor Dr Berg" is a doctor's name, unless the link is requested or its domain is named.
    links = {key for key in slots if key[0] in named or key[1] in context.requested_slots}
    has_value = any(c[:2] in links for t in others if t.mention for c in t.mention.candidates)
    is_bare = all(other.symbol == "DOMAIN" for other in others) and words[0] not in (
        "where",
        "how",
        "when",
    )
    return has_value or (is_bare and clause.labels.get("intent") in SLOT_ROLES)
