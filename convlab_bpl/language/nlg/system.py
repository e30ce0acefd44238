"""Renders the system's turns."""

import re
from collections.abc import Iterator, Sequence
from itertools import product

from convlab_bpl.dialogues import Act
from convlab_bpl.language.nlg import words
from convlab_bpl.language.nlg.notices import INTENT_ORDER, NOTICES
from convlab_bpl.language.nlg.phrases import (
    DONTCARE_VALUES,
    Pairs,
    PhraseFormatter,
    group_acts,
    join_modifiers,
    sort_pairs,
)
from convlab_bpl.language.nlg.words import add_article, format_domain, format_slot, join_phrases
from convlab_bpl.simulation.single_domain.schema import SPECIAL_VALUES, TASK_COMPLETE
from convlab_bpl.tasks.base import Task
from convlab_bpl.tasks.multi_domain import MultiDomain
from convlab_bpl.tasks.own.task import OwnTask

_, _NO_MATCH, _, _UNSPECIFIED = SPECIAL_VALUES
# Placeholders for a missing value. The convlab2 spaces emit an act even if they find no value.
_NO_VALUES = ("", "?", "none", "unknown", _UNSPECIFIED)
# A request for a booking slot of a task file lists its values, if there are at most this many.
_MAX_CHOICE_COUNT = 10


class SystemNLG:
    """Renders system turns of one task."""

    def __init__(self, task: Task) -> None:
        self.phrases = PhraseFormatter(task)
        domains = task.task_data.schema.domains if isinstance(task, MultiDomain) else ()
        # These values come from the user, not from a row, so an inform act is a read-back.
        self._user_slots = {
            domain.name: domain.constraints if domain.is_taxi else domain.booking_slots
            for domain in domains
        }
        file_domains = task.file.domains if isinstance(task, OwnTask) else {}
        self._choices = {
            (domain, slot): "|".join(values)
            for domain, settings in file_domains.items()
            for slot, values in settings.details.items()
            if len(values) <= _MAX_CHOICE_COUNT
        }

    def generate_utterance(self, acts: Sequence[Act]) -> str:
        """Return the text of one turn: bookings first, then answers, then questions."""
        groups = sorted(group_acts(acts), key=lambda group: INTENT_ORDER.get(group[0], 0))
        bookings = {domain: dict(pairs) for intent, domain, pairs in groups if intent == "book"}
        has_one_domain = len({domain for _, domain, _ in groups} - {"general"}) == 1
        sentences: list[str] = []
        for intent, domain, pairs in groups:
            if intent == "help":
                sentences.append(_format_help([group for group in groups if group[0] == "help"]))
            elif intent != "inform":
                sentences += self._generate_sentences(intent, domain, pairs)
            elif facts := [pair for pair in pairs if pair[0] not in bookings.get(domain, ())]:
                sentences += self._generate_informs(domain, facts, has_one_domain)
            elif domain not in bookings:
                sentences.append(f"I can help you find {add_article(format_domain(domain))}")
        unique_sentences = dict.fromkeys(map(words.format_sentence, filter(None, sentences)))
        return " ".join(unique_sentences).replace("  ", " ")

    def _generate_sentences(self, intent: str, domain: str, pairs: Pairs) -> Iterator[str]:
        phrases, known_pairs = self.phrases, [pair for pair in pairs if pair[1] not in _NO_VALUES]
        if intent == "request":
            # The policy emits its requests in reverse order.
            yield from (self._format_question(domain, slot) for slot, _ in reversed(pairs))
        elif intent == "nooffer":
            adjectives = [slot for slot, _ in pairs if slot in ("other", "later", "earlier")]
            search = re.sub("^(an?|the) ", "", phrases.format_search(domain, known_pairs))
            text = " ".join(["Sorry, there is no", *adjectives, search])
            text = re.sub(r"\bno one\b", "nothing", text, count=1)
            yield text if known_pairs else f"{text} that matches your request"
        elif intent == "unclear":
            yield from (self._format_clarification(domain, *pair) for pair in pairs)
        elif intent == "select" and known_pairs:
            options = [phrases.format_constraint(domain, *pair) for pair in known_pairs]
            text = f"Would you like one {join_phrases(options, 'or')}?"
            yield re.sub(r"(one )?\bcalled ", "", text)
        elif intent == "option":
            rows = [phrases.format_entity(domain, row) for row in _split_entities(known_pairs)]
            has_comma = "," in "".join(rows)
            yield f"You can choose {'; or '.join(rows) if has_comma else join_phrases(rows, 'or')}"
        elif intent == "values":
            for slot, values in pairs:
                choices = phrases.format_values(domain, slot, values)
                yield f"For the {format_slot(slot)}, you can choose {choices}"
        else:
            intent = "refused" if intent == "nobook" and known_pairs else intent
            yield from self._generate_notices(intent, domain, pairs)

    def _generate_notices(self, intent: str, domain: str, pairs: Pairs) -> Iterator[str]:
        """Yield the intent's entry of NOTICES, once for each entity if it names one."""
        phrases, known_pairs = self.phrases, [pair for pair in pairs if pair[1] not in _NO_VALUES]
        template = NOTICES.get(intent, NOTICES["reqmore"])
        for values in _split_entities(known_pairs) if "{entity}" in template else [{}]:
            entity = phrases.format_entity(domain, values)
            if phrases.booking_slot and intent.endswith("book"):
                entity = re.sub("^the one", "it", entity.replace("the one of ", "one of "))
            yield template.format(
                domain="" if domain == "general" else format_domain(domain),
                entity=entity,
                slot=join_phrases(format_slot(slot) for slot, _ in pairs),
                value=join_phrases(value for _, value in known_pairs),
                search=phrases.format_search(domain, known_pairs),
                constraints=phrases.format_constraints(domain, known_pairs),
            )
            if intent == "book" and "ref" in values:
                yield f"Your reference is {values['ref']}"

    def _generate_informs(self, domain: str, pairs: Pairs, has_one_domain: bool) -> Iterator[str]:
        noun, format_constraints = format_domain(domain), self.phrases.format_constraints
        if TASK_COMPLETE in dict(pairs):
            pairs = [pair for pair in pairs if pair[1] not in SPECIAL_VALUES]
            yield f"Sorry, nothing can be booked {format_constraints(domain, pairs)}".strip()
            return
        if (count := dict(pairs).get("choice", "")).isdigit():
            yield f"I have found {words.format_count(count, noun)}"
        user_slots = self._user_slots.get(domain, ())
        for values in _split_entities([p for p in pairs if p[0] not in ("choice", *user_slots)]):
            yield from self._describe_entity(domain, values, has_one_domain)
        if user_pairs := [pair for pair in pairs if pair[0] in user_slots]:
            yield f"You want the {noun} {format_constraints(domain, user_pairs)}. Is that right?"

    def _describe_entity(
        self, domain: str, values: dict[str, str], has_one_domain: bool
    ) -> Iterator[str]:
        name = "" if values.get("name", "") in _NO_VALUES else values.pop("name")
        name, facts = self.phrases.format_name(domain, name), []
        # By verb, so that "goes from Ely" and "goes to Cambridge" share theirs.
        complements: dict[str, list[str]] = {}
        for slot, value in sort_pairs(values.items()):
            wording = self.phrases.get_wording(domain, slot, value)
            text = self.phrases.format_values(domain, slot, value)
            verb, _, complement = wording.fact.replace("{}", text).partition(" ")
            if verb and value not in (*_NO_VALUES, *DONTCARE_VALUES, *SPECIAL_VALUES):
                complements.setdefault(verb, []).append(complement)
            else:
                facts.append(self._format_fact(slot, value, text))
        if complements:
            needs_noun = domain in ("train", "taxi") or words.is_person(domain)
            subject = "it" if has_one_domain and not needs_noun else f"the {format_domain(domain)}"
            predicates = (_format_predicate(*item) for item in complements.items())
            yield f"{name or subject} {join_phrases(predicates)}"
        elif name:
            yield f"I suggest {name}"
        yield from facts

    def _format_fact(self, slot: str, value: str, text: str) -> str:
        label = format_slot(slot)
        if value == _NO_MATCH:
            return f"Sorry, I can find no {label} for that"
        if slot == self.phrases.booking_slot:
            return "That can be booked"
        if value in DONTCARE_VALUES:
            return f"Any {label} will do"
        if value in _NO_VALUES:
            return f"I do not know the {label}"
        if value == "free" and re.search("fee|price|cost", label):
            return "The entrance is free" if "entrance" in label else "It is free"
        return f"The {label} {'are' if words.is_plural(label) else 'is'} {text}"

    def _format_question(self, domain: str, slot: str) -> str:
        wording, label = words.get_wording(slot), format_slot(slot)
        choices = self._choices.get((domain, slot), "")
        if choices in ("yes|no", "no|yes") or (domain, slot) in self.phrases.boolean_slots:
            return f"Do you need one {self.phrases.format_constraint(domain, slot, 'yes')}?"
        is_number = choices[:1].isdigit() or (domain, slot) in self.phrases.range_cells
        is_count = words.is_plural(label) and (wording.unit or is_number)
        question = wording.question.replace("{}", format_domain(domain)) or (
            f"{'How many' if is_count else 'Which'} {label} would you like?"
        )
        choice_text = self.phrases.format_values(domain, slot, choices)
        return f"{question} You can choose {choice_text}." if choices else question

    def _format_clarification(self, domain: str, slots: str, values: str) -> str:
        """Return the question for an `unclear` act, whose candidates are separated by `|`."""
        if slots == "domain":
            nouns = (add_article(format_domain(name)) for name in values.split("|"))
            return f"Are you looking for {join_phrases(nouns, 'or')}?"
        if values in _NO_VALUES:
            slot = slots.partition("|")[0]
            question = self._format_question(domain, slot)
            return f"Sorry, I am not sure of the {format_slot(slot)}. {question}"
        if "|" not in slots:
            return f"Do you mean {self.phrases.format_values(domain, slots, values)}?"
        pairs = product(slots.split("|"), values.split("|"))
        options = (self.phrases.format_constraint(domain, *pair) for pair in pairs)
        return f"Do you mean {join_phrases(options, 'or')}?"


def _format_help(groups: list[tuple[str, str, Pairs]]) -> str:
    """Return one sentence with the searchable slots of each domain."""
    searches = []
    for _, domain, pairs in groups:
        noun = add_article(format_domain(domain))
        labels = join_phrases((format_slot(slot) for slot, _ in pairs), "or")
        searches.append(f"{noun} by {labels}" if labels else noun)
    return "I can find " + "; ".join(searches)


def _format_predicate(verb: str, complements: list[str]) -> str:
    """Return "goes from Ely to Cambridge", or "has 4 stars and parking"."""
    are_modifiers = all(re.match("(an?|on|at|in|to|from|with) ", text) for text in complements)
    return f"{verb} {join_modifiers(complements) if are_modifiers else join_phrases(complements)}"


def _split_entities(pairs: Pairs) -> list[dict[str, str]]:
    """Return the slot values of each entity. A slot with a second value starts the next one."""
    entities: list[dict[str, str]] = [{}]
    for slot, value in pairs:
        if slot in entities[-1]:
            entities.append({})
        entities[-1][slot] = value
    return entities
