"""Resolves values that refer to the dialogue: "the same day", "from the hotel", "too much"."""

from collections.abc import Iterator

from convlab_bpl.language.nlu.base import DialogueContext
from convlab_bpl.language.nlu.clauses import Clause, Token
from convlab_bpl.language.nlu.concepts import ConceptMap
from convlab_bpl.language.nlu.domains import ROUTE, find_slots
from convlab_bpl.language.nlu.slots import Statement
from convlab_bpl.language.nlu.values import SlotEntry, SlotType
from convlab_bpl.language.nlu.values.lexicon import parse_cell
from convlab_bpl.tasks.base import Task
from convlab_bpl.tasks.multi_domain import MultiDomain

_PRICE_LEVELS = ("cheap", "moderate", "expensive")


class ReferenceResolver:
    """Looks up earlier values in a dialogue's context, and an entity's other values in `task`."""

    def __init__(self, task: Task, concepts: ConceptMap) -> None:
        self.concepts, self._task = concepts, task
        self._domains = task.task_data.schema.domains if isinstance(task, MultiDomain) else ()

    def get_linked_domains(self, domain: str) -> list[str]:
        """Return the domains that `domain` has a link to or from."""
        pairs = [(d.name, target) for d in self._domains for target in d.links.values()]
        return [other for pair in pairs if domain in pair for other in pair if other != domain]

    def resolve_token(
        self, clause: Clause, index: int, domain: str, context: DialogueContext
    ) -> Statement | None:
        """Return the statement of `clause.tokens[index]` if it is a reference."""
        token, label = clause.tokens[index], clause.tokens[index].labels.get("slot", "")
        others = [other for other in reversed(context.constraints) if other != domain]
        if token.symbol == "SLOT":
            words = [t.text for t in clause.tokens[max(0, index - 3) : index]]
            entries = [e for e in find_slots(self.concepts, token, domain) if e.is_informable][:1]
            if "same" not in words or not entries or token.role == "dontcare":
                return None
            named = [
                d for t in clause.tokens[index:] for d in self._get_referents(t) if d in others
            ]
            is_current = entries[0].name in context.constraints.get(domain, {})
            sources = named or ([domain] if is_current else others)
            return self._copy_value(entries[0], entries[0].name, sources, context)
        referents = [other for other in self._get_referents(token) if other != domain]
        entries = [e for e in self.concepts.get_slots(domain, label) if e.is_informable][:1]
        if referents and entries and label == "area":
            return self._copy_value(entries[0], entries[0].name, referents, context)
        if referents and entries and label in ROUTE and domain == self.concepts.domains.get("taxi"):
            statement = self._copy_value(entries[0], "name", referents, context)
            is_literal = token.mention and any(c.domain == domain for c in token.mention.candidates)
            if statement and (statement.values or not is_literal):
                return statement._replace(role=token.role)
        return None

    def resolve_clause(
        self, clause: Clause, domain: str, context: DialogueContext
    ) -> Iterator[Statement]:
        """Yield the statements that a whole clause implies."""
        concept, words = clause.labels.get("concept"), {token.text for token in clause.tokens}
        prices = self.concepts.get_slots(domain, "price")
        if concept == "price:free" and prices:
            # A column that can only be requested has cells such as "free".
            is_text = prices[0].value_type == SlotType.TEXT
            yield Statement(
                (prices[0],), ("free",) if is_text else ("0",) if prices[0].currency else ()
            )
        if concept == "price:lower" and prices:
            price = self.get_values(domain, context).get(prices[0].name, "")
            value_type, number = parse_cell(price)
            if value_type == SlotType.NUMBER:
                yield Statement((prices[0],), (f"<{number:.12g}",))
            elif set(_PRICE_LEVELS) <= set(prices[0].values):
                level = max(1, _PRICE_LEVELS.index(price) if price in _PRICE_LEVELS else 2)
                yield Statement((prices[0],), ("|".join(_PRICE_LEVELS[:level]),))
            else:
                yield Statement((prices[0],), ())
        if domain != self.concepts.domains.get("taxi"):
            return
        venues = self._list_venue_domains(context)
        labels = {token.labels.get("slot") for token in clause.tokens}
        copies = [("end", "time", venues[::-1])] if concept == "time:booked" else []
        if "there" in words and "origin" in labels and "destination" not in labels:
            copies += [("destination", "name", venues[-1:])]
        for concept, slot, sources in copies:
            for entry in self.concepts.get_slots(domain, concept)[:1]:
                yield from filter(None, [self._copy_value(entry, slot, sources, context)])

    def resolve_route(
        self, statements: list[Statement], context: DialogueContext
    ) -> list[Statement]:
        """Return the endpoints of "a taxi between the two" that `statements` lack."""
        taxi, venues = self.concepts.domains["taxi"], self._list_venue_domains(context)[-2:]
        entries = [entry for role in ROUTE for entry in self.concepts.get_slots(taxi, role)[:1]]
        stated = {s.entries[0]: s.values for s in statements}
        names = [self.get_values(venue, context).get("name") for venue in venues]
        values = [(name,) if name else () for name in names if (name,) not in stated.values()]
        missing = [(entry,) for entry in entries if entry not in stated]
        return list(map(Statement, missing, values)) if len(missing) == len(values) else []

    def _list_venue_domains(self, context: DialogueContext) -> list[str]:
        venues = {domain.name for domain in self._domains if domain.is_venue}
        return [domain for domain in context.constraints if domain in venues]

    def _get_referents(self, token: Token) -> list[str]:
        """Return the domains of "the hotel", or of a type such as "the museum"."""
        if token.symbol == "VALUE" and token.mention:
            return [c.domain for c in token.mention.candidates if c.slot in ("type", "food")]
        return [noun.domain for noun in token.nouns if noun.symbol in ("DOMAIN", "CUE")]

    def _copy_value(
        self, entry: SlotEntry, slot: str, sources: list[str], context: DialogueContext
    ) -> Statement | None:
        """Return the value of `slot` in the first of `sources` that has one, for `entry`."""
        values = [value for s in sources if (value := self.get_values(s, context).get(slot))]
        return Statement((entry,), tuple(values[:1])) if sources else None

    def get_values(self, domain: str, context: DialogueContext) -> dict[str, str]:
        """Return the values of the domain's booked or offered entity, over the constraints."""
        values = {s: v for s, v in context.constraints.get(domain, {}).items() if v != "dontcare"}
        values = context.offers.get(domain, {}) | values
        booking = context.bookings.get(domain)
        name = (booking and booking.name) or context.offers.get(domain, values).get("name")
        if name and isinstance(self._task, MultiDomain):
            table = self._task.get_table(domain)
            for row in table.match_value("name", name).nonzero()[0][:1]:
                values |= {slot: cell for slot, cell in table.get_row(row).items() if cell}
        return values | ({"name": name} if name else {}) | (booking.slots if booking else {})
