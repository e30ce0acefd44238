"""The built-in NLU, which serves any task from its schema and tables."""

import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

from convlab_bpl.dialogues import Act
from convlab_bpl.language.nlu.acts import build_acts
from convlab_bpl.language.nlu.base import DialogueContext
from convlab_bpl.language.nlu.classifier import ClauseClassifier
from convlab_bpl.language.nlu.clauses import Tokenizer, split_clauses
from convlab_bpl.language.nlu.concepts import ConceptMap
from convlab_bpl.language.nlu.example_reader import count_words, read_common_words
from convlab_bpl.language.nlu.paraphrases import ParaphraseMatcher
from convlab_bpl.language.nlu.references import ReferenceResolver
from convlab_bpl.language.nlu.values import Lexicon
from convlab_bpl.tasks.base import Task

if TYPE_CHECKING:
    from convlab_bpl.language.nlu.encoder import Encoder

# The tasks of one process share an encoder and a classifier, whose caches are not thread-safe.
_LOCK = Lock()


@cache
def _load_models(model: str | None) -> tuple["Encoder | None", ClauseClassifier]:
    if model is None:
        return None, ClauseClassifier(None)
    from convlab_bpl.language.nlu.encoder import Encoder

    encoder = Encoder(model)
    return encoder, ClauseClassifier(encoder)


class SchemaNLU:
    """The NLU `encoder` with the pretrained `model`, or the NLU `rules` if `model` is None."""

    def __init__(self, task: Task, lexicon: Lexicon, model: str | None) -> None:
        concepts, counts = ConceptMap(lexicon), count_words()
        self._tokenizer = Tokenizer(concepts, counts)
        self._references = ReferenceResolver(task, concepts)
        with _LOCK:
            encoder, self._classifier = _load_models(model)
            self._paraphrases = encoder and ParaphraseMatcher(lexicon, encoder, read_common_words())
        digest = hashlib.sha256(self._classifier.digest.encode())
        for path in sorted(Path(__file__).parent.rglob("*")):
            digest.update(path.read_bytes() if path.suffix in (".py", ".toml") else b"")
        self.fingerprint = f"{model or 'rules'}@{digest.hexdigest()[:16]}"

    def parse_utterances(
        self, texts: Sequence[str], contexts: Sequence[DialogueContext]
    ) -> list[list[Act]]:
        """Return the acts of each text, or no acts for a text that is not understood."""
        token_lists = [
            self._tokenizer.tokenize_message(*pair) for pair in zip(texts, contexts, strict=True)
        ]
        with _LOCK:
            if self._paraphrases:
                self._paraphrases.match_words(token_lists)
            for tokens in token_lists:
                self._tokenizer.mark_unknown_values(tokens)
            messages = [split_clauses(tokens) for tokens in token_lists]
            all_clauses = [clause for clauses in messages for clause in clauses]
            self._classifier.label_clauses(all_clauses)
            if self._paraphrases:
                self._paraphrases.match_questions(all_clauses)
                self._paraphrases.match_answers(messages, contexts)
        return [
            build_acts(self._references, *message)
            for message in zip(token_lists, messages, contexts, strict=True)
        ]
