"""Turns MultiWOZ's user turns into templates, each of which states its acts and nothing else.

The filter uses the corpus's labels, the database and keywords. It never uses an NLU, which would
then be tested only on the sentences that it understands.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from random import Random
from typing import NamedTuple

from convlab_bpl.data.multiwoz_dialogues import UserTurn
from convlab_bpl.dialogues import Act
from convlab_bpl.envs.text.written_sentences import NUMBER_WORDS, Situation, fill_template
from convlab_bpl.goals.text import normalize_time
from convlab_bpl.language.nlg.words import capitalize_name, format_noun
from convlab_bpl.tasks.multiwoz.task import MultiWOZ

# With fewer fitting templates, a misread user could only repeat itself.
MIN_TEMPLATE_COUNT = 3
# A longer sentence without a cue for its slot is usually mislabelled.
_MAX_BARE_ANSWER_TOKENS = 12
_RARE_WORD_RATE = 0.002

_DOMAIN_KEYWORDS = {
    "attraction": r"attractions?|places? to (go|visit|see)|(things?|something) to (do|see)",
    "hotel": r"hotels?|guest ?houses?|(places?|somewhere) to stay|lodgings?|accommodations?|rooms?",
    "restaurant": r"restaurants?|eat|dine|dining|dinner|lunch|table|food|cuisine",
    "train": r"trains?",
    "taxi": r"taxis?|cab",
    "hospital": "hospital",
    "police": "police",
}
# A sentence with one of these requests or informs the slot. `none` is a search without a value.
_SLOT_KEYWORDS = {
    "none": r"look\w*|need|find|want|like|help|book|get",
    "address": r"address|where",
    "postcode": r"post ?code|postal|zip",
    "phone": r"(tele)?phone|contact|(their|the) number(?! of)",
    "ref": r"ref(erence)?|confirmation",
    "entrance fee": r"entrance|entry|admission|fees?|how much|costs?",
    "price": r"price|costs?|fare|how much",
    "pricerange": r"price[ds]?|pricing|costs?",
    "trainID": r"id|train number",
    "duration": r"travel time|duration|how long",
    "car type": r"(car|vehicle) type|(type|kind|make) of (car|vehicle)",
    "leaveAt": r"departure time|(when|what time) (\w+ ){1,4}(leav|depart)\w*",
    "arriveBy": r"arrival time|(when|what time) (\w+ ){1,4}arriv\w*",
    "area": r"area|(part|side) of (the )?(town|city)|location",
    "type": r"(type|kind|sort)(?! of (food|cuisine))",
    "food": r"(type|kind|sort) of (food|cuisine)|food type",
    "stars": r"stars?|rating",
    "parking": r"parking",
    "internet": r"internet|wi ?-? ?fi",
}
# Without its cue, a value of these slots needs the system's question.
_VALUE_CUES = {
    "people": r"{people} (people|persons?|guests|adults|tickets?|seats?|of us)"
    r"|(for|of) {people}(?! (night|day))",
    "stay": r"{stay} (nights?|days?)",
    "stars": r"star",
    "departure": r"(from|leav\w+|depart\w*|out of|up at) (the )?{departure}",
    "destination": r"(to|into|arriv\w+ (in|at)|destination is) (the )?{destination}",
    "leaveAt": r"(leav|depart|pick)[^{]*({(?!arriveBy)\w+}[^{]*)*{leaveAt}|after {leaveAt}",
    "arriveBy": r"(arriv|get|be there)[^{]*({(?!leaveAt)\w+}[^{]*)*{arriveBy}",
}
_RIVALS = ({"people", "stay", "stars"}, {"departure", "destination"}, {"leaveAt", "arriveBy"})
_AMENITIES = ("parking", "internet")
_BOOKING_SLOTS = {"people", "stay", "time", "ref"}
_BOOKING = r"book\w*|reserv\w+|tickets"
_YES_NO_QUESTION = r"(does|do|is|has|if|whether) (it|they|that|this|the)"
_DONTCARE = r"matter|care|preference|any|picky|particular"
# References to earlier turns, and acts that the corpus does not label.
_UNLABELLED = (
    r"same|another|other|else|different|cancel\w*|either|or|\w*\d\w*|[ap] ?\.?m|noon|morning|"
    r"afternoon|evening|tonight|today|tomorrow|earliest|latest|cheapest|closest|near\w*|myself|"
    r"just me|husband|wife|center|moderately|inexpensive|bye|goodbye|the name|earlier|later|"
    r"options|clubs?|thanks?( you)? for|(that is|that 's) all|time travel|pric(ey|ier|erange)|"
    r"first|second|last|guest ?houses?|be a hotel|(just|for|only) one|one (person|night|ticket)|"
    + "|".join(NUMBER_WORDS[2:])
)
_NEGATION = r"n't|not|no|without|dont|doesnt|never"
# A yes or a no answers the corpus's system, and the simulated user has acts of its own for them.
_LEADING_ANSWER = re.compile(
    r"(?i)^((yes|yeah|yep|sure|no|nope|nah|not really|not yet|ok|okay)\b"
    r"[ ,]*((please|thanks|thank you) [,.!])?[ ,.!]*)+"
)


class Template(NamedTuple):
    """A sentence with a `{slot}` field for each replaceable value."""

    text: str
    fixed_values: dict[str, str]
    """The values that the text paraphrases, such as `moderate` in "moderately priced"."""
    names_domain: bool
    bare_slots: frozenset[str]
    """The informed slots that only the system's question identifies."""
    is_capitalized: bool

    def fits_situation(self, values: Mapping[str, str], situation: Situation) -> bool:
        """Return whether the template can state `values`, by slot, in `situation`."""
        asked = set(situation.requested_slots)
        for slot, value in values.items():
            is_literal = slot in self.fixed_values or _needs_paraphrase(slot, value)
            if is_literal and self.fixed_values.get(slot) != value:
                return False
        for slot in self.bare_slots:
            rivals = asked if values[slot] == "dontcare" else next(r for r in _RIVALS if slot in r)
            if slot not in asked or asked & rivals - values.keys():
                return False
        return self.names_domain or not situation.must_name_domain


class CorpusSentences:
    """The templates of one split's `turns`, by their acts without values.

    Attributes:
        turn_count: The number of turns that have an act in a domain.
        template_count: The number of those that passed the filter.
    """

    def __init__(self, task: MultiWOZ, turns: Sequence[UserTurn]) -> None:
        self._task, self._templates = task, dict[frozenset[tuple[str, ...]], list[Template]]()
        known = {value for _, _, value in task.iter_known_values()}
        known |= {act[3].lower() for turn in turns for act in turn.acts if act[2] == "Food"}
        known -= {"yes", "no", "hotel", "ask", "none"}
        known |= set(map(format_noun, known))
        phrases = {value.removeprefix("the ") for value in known if value[0].isalpha()}
        # A rare word of a value, such as "botanic", is a shortened name.
        word_counts = Counter(word for turn in turns for word in turn.text.lower().split())
        value_words = {word for phrase in phrases for word in phrase.split() if len(word) > 4}
        phrases |= {
            word for word in value_words if word_counts[word] < len(turns) * _RARE_WORD_RATE
        }
        self._known_value = "(" + "|".join(map(re.escape, sorted(phrases))) + ")s?"
        self.turn_count = self.template_count = 0
        previous_belief: dict[str, dict[str, str]] = {}
        for turn in turns:
            acts = [self._convert_act(act) for act in turn.acts if act[1] != "general"]
            changes = {
                (domain, slot): value
                for domain, values in turn.belief.items()
                for slot, value in values.items()
                if not turn.position or previous_belief.get(domain, {}).get(slot) != value
            }
            previous_belief = turn.belief
            self.turn_count += bool(acts)
            if acts and (template := self._make_template(turn, acts, changes)):
                self._templates.setdefault(_get_key(acts), []).append(template)
                self.template_count += 1

    def sample_sentence(self, acts: Sequence[Act], situation: Situation, rng: Random) -> str | None:
        """Return a sentence for `acts`, which have one domain, or None if too few fit."""
        values = _get_values(acts)
        templates = self._templates.get(_get_key(acts), ())
        templates = [
            template for template in templates if template.fits_situation(values, situation)
        ]
        if len(templates) < MIN_TEMPLATE_COUNT:
            return None
        template = rng.choice(templates)
        for slot, value in values.items():
            is_name = template.is_capitalized and not value.startswith("the ")
            values[slot] = capitalize_name(format_noun(value)) if is_name else format_noun(value)
        return fill_template(template.text, values)

    def _convert_act(self, act: Act) -> Act:
        intent, domain, slot, value = (field.lower() for field in act)
        if slot not in ("none", "ref"):
            slot = self._task.resolve_slot_name(domain, slot)
        return [intent, domain, slot, normalize_time(value)]

    def _make_template(
        self, turn: UserTurn, acts: list[Act], changes: Mapping[tuple[str, str], str]
    ) -> Template | None:
        """Return None unless the turn states exactly `acts`. `changes` are its belief state's."""
        domain, values = acts[0][1], _get_values(acts)
        belief = {slot: normalize_time(text) for slot, text in turn.belief.get(domain, {}).items()}
        # The state gets an offered name without the user's saying it.
        changed_keys = {key for key in changes if key[1] != "name"}
        if (
            len({act[2] for act in acts if act[1] == domain}) < len(acts)
            or not changed_keys <= {(domain, slot) for slot in values}
            or any(belief.get(slot) != value for slot, value in values.items() if slot != "name")
            or set("{}") & set(turn.text)
        ):
            return None
        tokens, surfaces = turn.text.split(), dict[str, str]()
        masked_tokens = tokens.copy()
        for act, start, stop in sorted(turn.spans, key=lambda span: -span.start):
            slot = self._convert_act(act)[2] if act[1].lower() == domain else ""
            if values.get(slot) in (None, "dontcare") or slot in (*_AMENITIES, *surfaces):
                continue
            surfaces[slot] = " ".join(tokens[start:stop])
            masked_tokens[start:stop] = [f"{{{slot}}}"]
        text = _LEADING_ANSWER.sub("", " ".join(masked_tokens))
        if not self._states_only_acts(text, acts, surfaces):
            return None
        fixed_values = {
            slot: value
            for slot, value in values.items()
            if _needs_paraphrase(slot, value) or normalize_time(surfaces[slot].lower()) != value
        }
        bare_slots = {
            slot
            for slot, value in values.items()
            if (cue := (_SLOT_KEYWORDS if value == "dontcare" else _VALUE_CUES).get(slot, ""))
            and not re.search(f"(?i){cue}", text)
            or (value == "dontcare" and not cue)
        }
        if bare_slots and len(text.split()) > _MAX_BARE_ANSWER_TOKENS:
            return None
        text = text.format_map(
            {
                slot: surface if slot in fixed_values else f"{{{slot}}}"
                for slot, surface in surfaces.items()
            }
        )
        return Template(
            text,
            fixed_values,
            "name" in values or _has_phrase(_DOMAIN_KEYWORDS[domain], text),
            frozenset(bare_slots),
            any(surface.istitle() for surface in surfaces.values()),
        )

    def _states_only_acts(self, text: str, acts: list[Act], surfaces: Mapping[str, str]) -> bool:
        """Check `text`, in which a field has replaced each of `surfaces`, against `acts`."""
        domain, values, slots = acts[0][1], _get_values(acts), {act[2] for act in acts}
        rest = re.sub(r"{\w+}", "_", text)
        has_dontcare = "dontcare" in values.values()
        # "Does it have parking?" and "Is it in the north?" are requests, whatever their labels.
        is_question = _has_phrase(_YES_NO_QUESTION, rest)
        if values.keys() - {"name"} if is_question else set(_AMENITIES) & slots - values.keys():
            return False
        for slot, value in values.items():
            if value == "dontcare":
                is_stated = _has_phrase(_DONTCARE, rest)
            elif slot in _AMENITIES:
                is_stated = value == "yes" and _has_phrase(_SLOT_KEYWORDS[slot], rest)
            else:
                is_stated = f"{{{slot}}}" in text and _is_paraphrase(surfaces[slot], value)
                # "A hotel" usually names the domain, and not the type.
                is_stated &= value != "hotel" or _has_phrase("type", rest)
            if not is_stated:
                return False
        for slot in slots - values.keys():
            if not _has_phrase(_SLOT_KEYWORDS.get(slot, slot), rest):
                return False
        schema = self._task.task_data.schema
        requestable = schema.domains[schema.domain_names.index(domain)].requests
        forbidden = [
            _UNLABELLED,
            self._known_value,
            *(pattern for name, pattern in _DOMAIN_KEYWORDS.items() if name != domain),
            *(
                _SLOT_KEYWORDS[s]
                for s in (*requestable, "ref")
                if s in _SLOT_KEYWORDS.keys() - slots
            ),
            *["called|named"] * ("name" not in slots),
            *[_NEGATION] * (not has_dontcare),
            *[_BOOKING] * (domain != "taxi" and not slots & _BOOKING_SLOTS),
        ]
        has_proper_noun = re.search(r"[a-z_,] (?!I\b|Cambridge|ID|Wi)[A-Z]", rest)
        # The town's name is a value only on a route.
        rest = rest if domain in ("train", "taxi") else re.sub(r"(?i)cambridge", "", rest)
        return not (has_proper_noun or any(_has_phrase(pattern, rest) for pattern in forbidden))


def _has_phrase(pattern: str, text: str) -> bool:
    return bool(re.search(rf"\b(?:{pattern})\b", text.lower()))


def _needs_paraphrase(slot: str, value: str) -> bool:
    """Return whether `value` cannot fill a field, because it changes the words around it."""
    return slot in _AMENITIES or value in ("dontcare", "hotel", "1")


def _is_paraphrase(surface: str, value: str) -> bool:
    """Return whether a span's text is `value` or a variant of it, and not a reference."""
    surface = normalize_time(surface.lower())
    if value in tuple("0123456789"):
        return surface in (value, NUMBER_WORDS[int(value)], f"{value}-star")
    variants = (value, f"{value}s", f"{value}ly", format_noun(value), value.replace("tre", "ter"))
    return surface in variants


def _get_values(acts: Iterable[Act]) -> dict[str, str]:
    return {slot: value for intent, _, slot, value in acts if intent == "inform" and slot != "none"}


def _get_key(acts: Iterable[Act]) -> frozenset[tuple[str, ...]]:
    return frozenset(tuple(act[:3]) for act in acts)
