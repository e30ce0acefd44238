"""Recovers the system's questions, offers and bookings from the text of its turn."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from convlab_bpl.convlab_common.nlg import canonicalize_acts, load_system_nlg, load_task
from convlab_bpl.dialogues import Act
from convlab_bpl.language.nlu.base import DialogueContext
from convlab_bpl.language.nlu.values import Lexicon, PhraseIndex, SlotType, ValueFinder

_REFERENCE = re.compile(r"\b\d{8}\b")


class SystemTextParser:
    """Knows the questions of `BPLNLG`, and those in `TemplateNLG`'s file `template_path`."""

    def __init__(self, data: Path, template_path: Path) -> None:
        self.lexicon = Lexicon(load_task(data))
        self._finder = ValueFinder(self.lexicon)
        self._questions = PhraseIndex(self._iter_questions(data, template_path))

    def _iter_questions(self, data: Path, template_path: Path) -> Iterator[tuple[str, Act]]:
        """Yield each question with its act, whose domain is empty if it is the active one."""
        nlg = load_system_nlg(data)
        yield "Shall I book", ["offerbook", "", "none", "none"]
        for entry in self.lexicon.slots.values():
            if entry.is_informable:
                act = ["request", entry.domain, entry.name, "?"]
                yield nlg.generate_utterance([act]), act
        for key, templates in json.loads(template_path.read_bytes()).items():
            domain, intent = key.split("-")
            for slot, sentences in templates.items():
                acts = canonicalize_acts(load_task(data), [[intent, domain, slot, "?"]], "")
                if acts[0][0] in ("request", "offerbook"):
                    yield from ((sentence, acts[0]) for sentence in sentences)

    def parse_system_text(self, text: str, context: DialogueContext) -> list[Act]:
        """Return the acts of `text` that an NLU needs in order to read the user's answer."""
        acts = []
        for match in self._questions.find_phrases(text):
            intent, domain, slot, value = max(match.payloads, key=lambda a: a[1] == context.domain)
            is_active = not domain or (context.domain, slot) in self.lexicon.slots
            acts.append([intent, context.domain if is_active else domain, slot, value])
        for mention in self._finder.find_mentions(text, context):
            acts += [
                ["inform", domain, slot, values[0]]
                for domain, slot, values in mention.candidates
                if self.lexicon.slots[domain, slot].value_type == SlotType.NAME
                and context.domain != "taxi"
            ]
        return acts + [["book", context.domain, "ref", ref] for ref in _REFERENCE.findall(text)]
