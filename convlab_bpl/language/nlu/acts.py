"""Converts the labelled clauses of a message into user acts, given the dialogue's context."""

from collections.abc import Iterator, Sequence
from copy import copy

from convlab_bpl.dialogues import Act
from convlab_bpl.language.nlu.base import GENERAL_INTENTS, DialogueContext
from convlab_bpl.language.nlu.clauses import SLOT_ROLES, Clause, Token
from convlab_bpl.language.nlu.concepts import WORD_LISTS
from convlab_bpl.language.nlu.domains import assign_domains, find_slots, get_named_domains
from convlab_bpl.language.nlu.references import ReferenceResolver
from convlab_bpl.language.nlu.refinement import correct_labels, correct_message_labels
from convlab_bpl.language.nlu.slots import Statement
from convlab_bpl.language.nlu.statements import StatementCollector
from convlab_bpl.language.nlu.values import SlotEntry, SlotType

# A message without other acts has the first of these intents that occurs in it.
_GENERAL_PRIORITY = ("handoff", "bye", "help", "repeat", "negate", "affirm", "thank", "greet")


def build_acts(
    references: ReferenceResolver,
    tokens: Sequence[Token],
    clauses: Sequence[Clause],
    context: DialogueContext,
) -> list[Act]:
    """Return a message's acts. If its domain is undecided, a question precedes those of each."""
    is_correction = any(token.text in WORD_LISTS["corrections"] for token in tokens)
    for clause in clauses:
        correct_labels(references.concepts, clause, context, is_correction)
    correct_message_labels(clauses, context)
    acts, undecided = _ActBuilder(references, tokens, clauses, context, is_correction).build_acts()
    if undecided:
        acts, context = [["unclear", "general", "domain", "|".join(undecided)]], copy(context)
        for context.domain in undecided:
            domain_acts, _ = _ActBuilder(
                references, tokens, clauses, context, is_correction
            ).build_acts()
            acts += [act for act in domain_acts if act not in acts]
    return acts


class _ActBuilder:
    """Builds the acts of one message from its `tokens`, which are split into `clauses`."""

    def __init__(
        self,
        references: ReferenceResolver,
        tokens: Sequence[Token],
        clauses: Sequence[Clause],
        context: DialogueContext,
        is_correction: bool,
    ) -> None:
        self._references, self._concepts = references, references.concepts
        self._tokens, self._clauses, self._context = tokens, clauses, context
        self._intents = [clause.labels.get("intent", "") for clause in clauses]
        self._collector = StatementCollector(references, tokens, context, is_correction)
        self._is_confirming = any(
            act[0].startswith(("confirm", "unclear")) for act in context.system_acts
        )

    def build_acts(self) -> tuple[list[Act], list[str]]:
        """Return the acts, and the possible domains of a clause whose domain is undecided."""
        acts, undecided, domain = list[Act](), list[str](), self._context.domain
        statements = self._collector.statements
        has_route_reference = False
        for index, domains in enumerate(
            assign_domains(self._concepts, self._clauses, self._context)
        ):
            # A second choice waits until the first has failed.
            is_fallback = "fallback" in self._intents[max(0, index - 1) : index + 1]
            if is_fallback and statements and self._intents[index] != "request":
                continue
            count = len(statements)
            self._collector.add_clause(self._clauses[index], domains[0])
            clause_acts = list(self._iter_clause_acts(index, domains[0]))
            domain = domains[0] if len(domains) == 1 else ""
            if domain == self._concepts.domains.get("taxi"):
                has_route_reference |= any(t.text == "between" for t in self._clauses[index].tokens)
            needs_domain = any(act[0] in ("request", "book", "reqalts") for act in clause_acts)
            if not domain and (needs_domain or statements[count:]):
                undecided = domains
            elif not domain:
                clause_acts = [[a[0], "general", *a[2:]] for a in clause_acts if a[0] != "inform"]
            acts += clause_acts
        if has_route_reference:
            statements += self._references.resolve_route(statements, self._context)
        acts = [*self._collector.iter_acts(), *acts]
        acts = self._remove_redundant_acts([*acts, *self._iter_short_answers(domain, acts)])
        return self._add_general_acts(acts, domain), undecided

    def _iter_clause_acts(self, index: int, domain: str) -> Iterator[Act]:
        clause, context = self._clauses[index], self._context
        intent, _, argument = self._intents[index].partition(":")
        is_named = domain in get_named_domains(clause)
        if intent != "options":
            yield from self._iter_requests(clause, domain)
        entries = self._find_marked_slots(clause, domain, "dontcare")
        if intent == "dontcare" and not entries and index and self._clauses[index - 1].is_fragment:
            # "As for the area, I don't mind".
            entries = self._find_marked_slots(self._clauses[index - 1], domain, "incidental")
        self._collector.statements += [Statement((entry,), ("dontcare",)) for entry in entries]
        yield from self._iter_booking_acts(clause, domain)
        if intent == "reqalts":
            yield [intent, domain, argument, "none"]
        elif intent in ("select", "cancel") and argument:
            yield ["select", domain, "none", argument]
        elif intent == "options":
            slots = [entry.name for entry in self._find_marked_slots(clause, domain, "asked")]
            yield [intent, domain, next(iter(slots), "none"), "none"]
        elif intent == "forget" and not any(token.role == "dontcare" for token in clause.tokens):
            domains = [domain] if is_named else context.constraints or [domain]
            yield from ([intent, other, "none", "none"] for other in domains)
        if intent not in GENERAL_INTENTS and (is_named or domain != context.domain):
            yield ["inform", domain, "none", "none"]

    def _iter_booking_acts(self, clause: Clause, domain: str) -> Iterator[Act]:
        intent, _, argument = clause.labels.get("intent", "").partition(":")
        reference = next((t.text.lower() for t in self._tokens if t.symbol == "REFERENCE"), "")
        if reference:
            yield ["cancel" if "cancel" in self._intents else "status", domain, "ref", reference]
        elif intent in ("cancel", "status"):
            yield [intent, "general" if argument == "all" else domain, "none", "none"]
        if intent == "book" or (intent == "select" and clause.tokens[0].text == "book"):
            is_second = argument == "other" or any(
                t.text in WORD_LISTS["additions"] for t in self._tokens
            )
            is_second &= domain in self._context.bookings
            # "I want to book a hotel" only starts a search.
            if (
                domain in self._context.constraints
                or not get_named_domains(clause)
                or "NAME" in {t.symbol for t in self._tokens}
            ):
                yield ["book", domain, "other" if is_second else "none", "none"]
        elif intent == "notbook":
            yield ["inform", domain, "notbook", "none"]

    def _find_marked_slots(self, clause: Clause, domain: str, role: str) -> list[SlotEntry]:
        """Return the slots of the nouns that have `role`, and that of the clause's concept."""
        intent = clause.labels.get("intent", "")
        is_request = role == "asked" and intent != "options"
        nouns = [t for t in clause.tokens if t.symbol == "SLOT" and t.role == role]

        def filter_slots(entries: list[SlotEntry]) -> list[SlotEntry]:
            return [e for e in entries if (e.is_requestable if is_request else e.is_informable)]

        groups = [filter_slots(find_slots(self._concepts, token, domain)) for token in nouns]
        concept = clause.labels.get("concept", "") if SLOT_ROLES.get(intent) == role else ""
        if concept_slots := filter_slots(self._concepts.get_slots(domain, concept)):
            # The concept adds to a list of nouns, and otherwise replaces only a vague noun.
            if not any(groups) or all(token.concept == "time" for token in nouns):
                groups = [concept_slots]
            elif any(token.text in ("and", ",") for token in clause.tokens):
                groups.append(concept_slots)
        entries = []
        is_any_time = not is_request and "time" in (concept, *(token.concept for token in nouns))
        for group in groups:
            # "Any time" answers the question about either end of a journey.
            requested = [e for e in group if e.name in self._context.requested_slots and e.role]
            entries += requested if requested and is_any_time else group[:1]
        return entries

    def _iter_requests(self, clause: Clause, domain: str) -> Iterator[Act]:
        concepts = [token.concept for token in clause.tokens if token.role == "asked"]
        asks_reference = "ref" in (*concepts, clause.labels.get("concept"))
        owners = [domain, *self._references.get_linked_domains(domain)]
        # A column with the noun's own name has priority over one of its concept.
        exact = {n.domain for t in clause.tokens if t.role == "asked" for n in t.nouns if n.slot}
        for owner in sorted(owners, key=lambda owner: owner not in exact):
            if entries := self._find_marked_slots(clause, owner, "asked"):
                yield from (["request", owner, entry.name, "?"] for entry in entries)
                break
        else:
            if domain in clause.similar_slots and not asks_reference:
                yield ["request", domain, clause.similar_slots[domain], "?"]
        if asks_reference:
            yield ["request", domain, "ref", "?"]

    def _iter_short_answers(self, domain: str, acts: list[Act]) -> Iterator[Act]:
        """Yield the meaning of "yes", "no" and "I don't mind" for the requested slots."""
        context, slots = self._context, self._concepts.lexicon.slots
        names = context.requested_slots if domain == context.domain else []
        is_answered = any(act[2] in names and act[0] != "request" for act in acts)
        entries = [slots[domain, name] for name in names if (domain, name) in slots]
        entries = [
            e for e in entries if e.name not in context.constraints.get(domain, ())
        ] or entries
        flags = [entry for entry in entries if entry.value_type == SlotType.BOOLEAN]
        is_indifferent = any(
            clause.labels == {"intent": "dontcare"}
            and "SLOT" not in {t.symbol for t in clause.tokens}
            for clause in self._clauses
        )
        if is_answered or not domain or "bye" in self._intents:
            return
        if is_indifferent and not any(act[3] == "dontcare" for act in acts):
            yield from (["inform", domain, entry.name, "dontcare"] for entry in entries)
            yield ["inform", domain, "none", "none"]
        elif flags and self._intents[:1] in (["affirm"], ["negate"]) and not self._is_confirming:
            value = "yes" if self._intents[0] == "affirm" else "no"
            yield from (["inform", domain, entry.name, value] for entry in flags)
        elif "negate" in self._intents and entries and not (acts or self._is_confirming):
            if all(entry.is_booking for entry in entries):
                yield ["inform", domain, "notbook", "none"]
            else:
                yield from (["inform", domain, entry.name, "dontcare"] for entry in entries)

    def _remove_redundant_acts(self, acts: list[Act]) -> list[Act]:
        constraints = self._context.constraints
        informed = {(act[1], act[2]) for act in acts if act[0] in ("inform", "unclear")}
        changed = {
            domain
            for intent, domain, slot, value in acts
            if intent == "inform" and value not in ("none", constraints.get(domain, {}).get(slot))
        }

        def is_redundant(act: Act) -> bool:
            intent, domain, slot, _ = act
            if (intent, slot) == ("inform", "none"):
                return any(other[1] == domain and other != act for other in acts)
            if intent == "reqalts":
                return domain in changed and slot == "other"
            if slot == "notbook":
                return "cancel" in self._intents
            if intent == "book":
                return (domain, "notbook") in informed
            return intent == "request" and (domain, slot) in informed

        return list(map(list, dict.fromkeys(tuple(act) for act in acts if not is_redundant(act))))

    def _add_general_acts(self, acts: list[Act], domain: str) -> list[Act]:
        intents = [intent for intent in _GENERAL_PRIORITY if intent in self._intents]
        # "Great, thanks" agrees to nothing unless the system has asked.
        is_asked = any(act[0] in ("offerbook", "request") for act in self._context.system_acts)
        if "thank" in intents and "affirm" in intents and not (is_asked or self._is_confirming):
            intents.remove("affirm")
        has_content = any(act[::2] != ["inform", "none"] for act in acts)
        # An uncertain paraphrase or an unknown domain gets a reply only if nothing else does.
        for token in self._tokens if not has_content else ():
            for noun in token.nouns:
                is_open = intents in ([], ["greet"]) and domain in ("", noun.domain)
                if noun.symbol == "GUESS" and is_open:
                    is_answer = noun.slot in self._context.requested_slots
                    return [["inform" if is_answer else "unclear", *noun[2:]]]
                if noun.symbol == "FOREIGN" and not acts:
                    return [["unsupported", "general", "none", token.text]]
        if "request" in self._intents and domain and not acts:
            words = [token.text for token in self._clauses[self._intents.index("request")].tokens]
            return [["unsupported", domain, "none", " ".join(words)]]
        is_new_domain = any(act[1] != self._context.domain for act in acts)
        is_final = "handoff" in intents or ("bye" in intents and not is_new_domain)
        if is_final and not has_content:
            acts = []
        if acts:
            # In "Yes. And the address?", the tracker needs the answer to its read-back.
            is_read_back = self._is_confirming or any(
                intent == "inform" and slot in self._context.constraints.get(owner, ())
                for intent, owner, slot, _ in self._context.system_acts
            )
            answers = [i for i in self._intents[:2] if i in ("affirm", "negate")]
            intents = answers if is_read_back and all(a[2] != "notbook" for a in acts) else []
        return [[intent, "general", "none", "none"] for intent in intents[:1]] + acts
