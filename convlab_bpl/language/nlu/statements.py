"""Collects what the values of a message state, and combines the values of one slot into acts."""

from collections.abc import Iterator, Sequence

from convlab_bpl.dialogues import Act
from convlab_bpl.language.nlu.base import DialogueContext
from convlab_bpl.language.nlu.clauses import Clause, Token
from convlab_bpl.language.nlu.concepts import WORD_LISTS
from convlab_bpl.language.nlu.domains import ROUTE, get_named_domains
from convlab_bpl.language.nlu.example_reader import read_common_words
from convlab_bpl.language.nlu.references import ReferenceResolver
from convlab_bpl.language.nlu.slots import Statement, choose_slots
from convlab_bpl.language.nlu.values import NEGATED_OPERATORS, SlotEntry, SlotType


class StatementCollector:
    """The `statements` of one message, and its `other_acts`: questions and unsupported values."""

    def __init__(
        self,
        references: ReferenceResolver,
        tokens: Sequence[Token],
        context: DialogueContext,
        is_correction: bool,
    ) -> None:
        self._references, self._concepts = references, references.concepts
        self._context, self._is_correction = context, is_correction
        self._has_name_or_type = any(
            candidate.slot in ("name", "type")
            for token in tokens
            if token.mention and token.symbol != "DOMAIN" and token.role == "inform"
            for candidate in token.mention.candidates
        )
        self.statements: list[Statement] = []
        self.other_acts: list[Act] = []

    def add_clause(self, clause: Clause, domain: str) -> None:
        """Add the values of `clause`."""
        tokens, context, found = clause.tokens, self._context, dict[int, Statement]()
        # In "4 instead of 3", a unit or else the negated value identifies the slot.
        priorities = [(token.symbol != "AMOUNT", token.role != "negated") for token in tokens]
        for index in sorted(range(len(tokens)), key=priorities.__getitem__):
            token = tokens[index]
            if token.symbol and (
                known := self._references.resolve_token(clause, index, domain, context)
            ):
                found[index] = known
            elif token.mention and self._is_stated(clause, index, domain):
                owner = self._find_owner(clause, index, domain)
                if candidates := [c for c in token.mention.candidates if c.domain == owner]:
                    earlier = [*self.statements, *found.values()]
                    entries, values = choose_slots(
                        *(self._concepts, tokens, index, candidates),
                        *(earlier, context, self._is_correction),
                    )
                    found[index] = make_statement(entries, values, token, context)
                elif _is_constraint(token):
                    self.other_acts.append(["unsupported", domain, "none", token.text])
        self.other_acts += (
            ["unsupported", domain, "none", w] for w in _iter_unknown_constraints(clause)
        )
        # Before there is an entity, "does it have parking?" can only be a constraint.
        has_entity = any(
            other in context.offers or "name" in context.constraints.get(other, ())
            for other in (domain, *self._references.get_linked_domains(domain))
        ) or any(s.entries[0].name == "name" for s in (*self.statements, *found.values()))
        first = len(self.statements)
        for _, statement in sorted(found.items()):
            entry = statement.entries[0]
            is_repeated = any(entry in other.entries for other in self.statements[first:])
            is_fact = entry.is_requestable and not entry.role and entry.value_type != SlotType.NAME
            if statement.role == "asked" and is_fact and has_entity:
                self.other_acts.append(["request", entry.domain, entry.name, "?"])
            else:
                is_listed = entry.value_type == SlotType.DAY or any(
                    t.text in ("or", "and") for t in tokens
                )
                is_alternative = is_repeated and is_listed and not self._is_correction
                self.statements.append(statement._replace(is_alternative=is_alternative))
        self.statements += self._references.resolve_clause(clause, domain, context)

    def _is_stated(self, clause: Clause, index: int, domain: str) -> bool:
        """Return whether a value is a constraint or a question, and not a mere reference."""
        token, context = clause.tokens[index], self._context
        previous = clause.tokens[index - 1] if index else Token("a")
        assert token.mention
        slots = {c.slot for c in token.mention.candidates if c.domain == domain}
        if token.symbol == "DOMAIN":
            # "A hotel" is any lodging, unless the type is in question.
            is_alone = domain == context.domain and sum(bool(t.symbol) for t in clause.tokens) == 1
            is_search = any(t.text in WORD_LISTS["search_verbs"] for t in clause.tokens)
            is_open = is_alone or not slots.isdisjoint(context.requested_slots)
            current_type = self._references.get_values(domain, context).get("type", domain)
            is_contrast = is_alone and current_type != domain and "concept" not in clause.labels
            is_implied = is_contrast or (is_open and not (clause.labels or is_search))
            is_implied &= previous.text in ("a", "an") and not self._has_name_or_type
            return bool(slots) and (is_implied or token.labels.get("slot") in ("type", *ROUTE))
        following = [other.symbol for other in clause.tokens[index + 1 : index + 2]]
        if token.symbol == "VALUE" and "type" in slots and following != ["SLOT"]:
            # "The museum" is the offer, and "Acorn guesthouse" is a name.
            is_definite = previous.text in ("the", "that", "this") and domain in context.offers
            if previous.symbol == "NAME" or (is_definite and domain in self._concepts.domains):
                return False
        if clause.labels.get("concept") == "price:lower" and token.symbol == "VALUE":
            prices = [entry.name for entry in self._concepts.get_slots(domain, "price")]
            return slots.isdisjoint(prices)
        return token.role != "incidental"

    def _find_owner(self, clause: Clause, index: int, domain: str) -> str:
        """Return the nearest named domain with a slot for a value, or else the likeliest one."""
        token, named = clause.tokens[index], get_named_domains(clause)
        assert token.mention
        entries = [self._concepts.lexicon.slots[c[:2]] for c in token.mention.candidates]
        owners = [entry.domain for entry in entries]
        if domain in owners and (token.labels.get("slot") in ROUTE or len(set(named)) < 2):
            return domain
        # A modifier precedes its noun, so a following noun is slightly nearer.
        nearest = sorted(range(len(clause.tokens)), key=lambda i: abs(i - index - 0.3))
        options = [n.domain for i in nearest for n in clause.tokens[i].nouns if n.domain in named]
        options += [domain, *self._references.get_linked_domains(domain)]
        if token.symbol in ("VALUE", "NAME", "FLAG") and not (named or token.is_paraphrase):
            options += [entry.domain for entry in entries if not entry.role]
        return next((option for option in options if option in owners), domain)

    def iter_acts(self) -> Iterator[Act]:
        """Yield the acts of each slot: its last value, its negated values, or else a question."""
        groups: dict[tuple[SlotEntry, ...], list[Statement]] = {}
        for statement in self.statements:
            groups.setdefault(statement.entries, []).append(statement)
        for entries, group in groups.items():
            slot = "|".join(entry.name for entry in entries)
            for intent, value in self._combine_values(entries, group):
                yield [intent, entries[0].domain, "other" if intent == "reqalts" else slot, value]
        yield from self.other_acts

    def _combine_values(
        self, entries: tuple[SlotEntry, ...], group: list[Statement]
    ) -> list[tuple[str, str]]:
        entry, context, informed = entries[0], self._context, list[Statement]()
        negated = [value for s in group if s.role == "negated" for value in s.values]
        # "Any doctor but Patel" is a constraint.
        specific = [statement for statement in group if statement.values not in ((), ("dontcare",))]
        current = context.constraints.get(entry.domain, {}).get(entry.name)
        if self._is_correction:
            # Beside a new value, the current one is the one that is corrected.
            specific = [
                s for s in specific if s.values != (current,) or s.role == "negated"
            ] or specific
        for statement in specific or group:
            if statement.role != "negated" and not set(statement.values or [""]) <= set(negated):
                is_kept = statement.is_alternative or "".join(statement.values)[:1] in ("<", ">")
                informed = [*informed, statement] if is_kept else [statement]
        exact = [s.values[0] for s in informed if len(s.values) == 1 and len(entries) == 1]
        values = list(dict.fromkeys(exact or [value for s in informed for value in s.values]))
        is_single = entry.is_booking or bool(entry.role)
        if bounds := {value[0]: value for value in exact if value[0] in "<>"}:
            return [("inform", value) for value in bounds.values()]
        if informed or len(entries) > 1:
            is_clear = exact and not (
                len(values) > 1 and (is_single or entry.value_type == SlotType.DAY)
            )
            return [("inform" if is_clear else "unclear", "|".join(values) or "none")]
        if entry.name == "name" and context.offers.get(entry.domain, {}).get("name") in negated:
            return [("reqalts", "none")]
        if current in entry.values and current not in negated:
            return [("inform", current)]
        if is_single or entry.currency or not negated:
            return [("unclear", "none")]
        return [("inform", "!=" + "|".join(dict.fromkeys(negated)))]


def _iter_unknown_constraints(clause: Clause) -> Iterator[str]:
    """Yield the words of a comparison, and of a feature that the task lacks: "with a sauna"."""
    if clause.labels.get("intent", "book") != "book" or "concept" in clause.labels:
        return
    tokens = [Token(""), *(t for t in clause.tokens if t.text not in ("a", "an", "free", "no"))]
    for index, token in enumerate(tokens[1:], 1):
        before = {tokens[index - 1].text, " ".join(t.text for t in tokens[index - 2 : index])}
        is_modifier = any(other.symbol for other in tokens[index + 1 : index + 2])
        is_unknown = not (token.symbol or is_modifier) and token.text not in read_common_words()
        is_unknown &= token.labels.get("role") != "incidental"
        is_comparison = token.text in WORD_LISTS["comparisons"] and not token.mention
        if is_comparison or (is_unknown and before & WORD_LISTS["feature_cues"]):
            yield token.text


def _is_constraint(token: Token) -> bool:
    """Return whether to report a value that has no slot. A visit's day or party is no search."""
    assert token.mention
    is_amount = token.symbol == "AMOUNT" and token.mention.unit != "person"
    is_explicit = token.symbol in ("VALUE", "FLAG") and token.text and not token.is_paraphrase
    return bool(is_explicit or is_amount or token.mention.operator != "=")


def make_statement(
    entries: tuple[SlotEntry, ...], values: tuple[str, ...], token: Token, context: DialogueContext
) -> Statement:
    """Return the statement of `token`. A negated bound or flag becomes its opposite."""
    entry = entries[0]
    assert token.mention
    role, operator = token.role, token.mention.operator
    operands = [value.lstrip("<=>") for value in values]
    # To negate the bound that the slot has is to withdraw it, and not to ask for its opposite.
    current = context.constraints.get(entry.domain, {}).get(entry.name)
    is_current = current in values or (current in operands and bool(entry.role))
    if role == "negated" and operator in NEGATED_OPERATORS and not is_current:
        role, operator = "inform", NEGATED_OPERATORS[operator]
        values = tuple(entry.format_constraint(operator, operand) for operand in operands)
    elif role == "negated" and entry.value_type == SlotType.BOOLEAN:
        role, values = "inform", ("no" if values == ("yes",) else "yes",)
    elif role == "maximum" and operator == "=" and entry.value_type == SlotType.NUMBER:
        values = tuple(f"<={operand}" for operand in operands)
    elif entry.is_range and token.labels.get("slot") == "people" and operator == "=":
        values = tuple(f">={operand}" for operand in operands)
    elif entry.role and entry.domain == "taxi":
        # A taxi comes at one time, so "leave by 9:00" is 9:00.
        values = tuple(operands)
    if role == "dontcare":
        values = ("dontcare",)
    return Statement(entries, values, role)
