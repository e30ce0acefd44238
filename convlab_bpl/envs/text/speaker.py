"""Converts a simulated user's turn to a message that fits its context."""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from random import Random
from typing import NamedTuple

from convlab_bpl.dialogues import Act
from convlab_bpl.envs.text.corpus_sentences import CorpusSentences
from convlab_bpl.envs.text.written_sentences import Situation, WrittenSentences
from convlab_bpl.language.nlg.words import format_sentence


class Message(NamedTuple):
    """A user's message."""

    text: str
    has_corpus_sentence: bool


class Speaker(NamedTuple):
    """Uses a corpus sentence wherever one fits, and else a model-written one."""

    written: WrittenSentences
    corpus: CorpusSentences | None

    def sample_message(
        self, acts: Sequence[Act], known_domain: str, questions: Sequence[Act], rng: Random
    ) -> Message:
        """Return a message that states `acts`.

        Args:
            known_domain: The domain that needs no mention, or "".
            questions: The requests of the system's last turn.
        """
        messages = []
        for domain, domain_acts in groupby(acts, itemgetter(1)):
            if domain == "general":
                texts = (self.written.sample_general(act[0], rng) for act in domain_acts)
                messages += [Message(text, False) for text in texts]
                continue
            asked = [act[2] for act in questions if act[1] == domain]
            situation, known_domain = Situation(domain != known_domain, asked), domain
            messages += self._sample_domain_messages(list(domain_acts), situation, rng)
        messages = messages or [Message(self.written.sample_general("no_act", rng), False)]
        return Message(
            " ".join(format_sentence(message.text) for message in messages),
            any(message.has_corpus_sentence for message in messages),
        )

    def _sample_domain_messages(
        self, acts: list[Act], situation: Situation, rng: Random
    ) -> list[Message]:
        if self.corpus and (text := self.corpus.sample_sentence(acts, situation, rng)):
            return [Message(text, True)]
        groups = [list(group) for _, group in groupby(acts, _get_sentence_type)]
        if len(groups) == 1:
            return [Message(self.written.sample_sentence(acts, situation, rng), False)]
        messages = []
        for group in groups:
            messages += self._sample_domain_messages(group, situation, rng)
            situation = situation._replace(must_name_domain=False)
        return messages


def _get_sentence_type(act: Act) -> tuple[str, str]:
    return act[0], act[2] if act[2] in ("none", "notbook") else ""
