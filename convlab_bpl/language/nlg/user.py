"""Renders user acts: as the user would say them, and as a paraphrase for the user to check."""

from collections.abc import Iterable, Iterator

from convlab_bpl.dialogues import Act
from convlab_bpl.language.nlg.phrases import Pairs, PhraseFormatter, group_acts
from convlab_bpl.language.nlg.words import format_domain, format_sentence, join_phrases, load_toml

_TEMPLATES = load_toml("user.toml")


class UserNLG:
    """Renders user turns of one task."""

    def __init__(self, phrases: PhraseFormatter) -> None:
        self._phrases = phrases

    def generate_utterance(self, acts: Iterable[Act]) -> str:
        """Return the text of one turn."""
        return " ".join(sentence for sentence, _ in self._iter_sentences(acts)) or "I see."

    def generate_paraphrase(self, acts: Iterable[Act]) -> str:
        """Return what `acts` mean, in the second person, or "" if there are none."""
        text = " ".join(paraphrase for _, paraphrase in self._iter_sentences(acts))
        return text.replace("You ask the", "You ask for the")

    def _iter_sentences(self, acts: Iterable[Act]) -> Iterator[list[str]]:
        """Yield each of the user's sentences with its paraphrase."""
        phrases = self._phrases
        for intent, domain, pairs in group_acts(acts):
            keys, pairs = self._select_templates(intent, domain, pairs)
            noun, constraints = format_domain(domain), pairs if intent == "inform" else []
            requests = [phrases.format_request(domain, slot) for slot, _ in pairs]
            fields = {
                "noun": noun,
                "search": phrases.format_search(domain, constraints),
                "constraints": phrases.format_constraints(domain, constraints),
                "requests": join_phrases(requests) or f"the {noun}",
                "values": join_phrases(f'"{value}"' for _, value in pairs) or "something",
            }
            for key in keys:
                yield [format_sentence(template.format(**fields)) for template in _TEMPLATES[key]]

    def _select_templates(self, intent: str, domain: str, pairs: Pairs) -> tuple[list[str], Pairs]:
        """Return the keys of `user.toml` for the acts, and the pairs that fill their fields."""
        keys = [slot for slot, _ in pairs if slot in ("notbook", "choice", "later", "earlier")]
        if intent == "request" and self._phrases.booking_slot in dict(pairs):
            keys.append("book")
        pairs = [pair for pair in pairs if pair[0] not in (*keys, self._phrases.booking_slot)]
        booking_slots = self._phrases.booking_slots.get(domain, ())
        if intent == "inform" and any(s in booking_slots and v != "dontcare" for s, v in pairs):
            intent = "inform_booking"
        return [intent, *keys] if intent in _TEMPLATES and (pairs or not keys) else keys, pairs
