"""Creates the text channels of a task, and identifies their NLU and sentences."""

import hashlib
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from convlab_bpl.core.source_hashes import hash_file
from convlab_bpl.data.multiwoz_dialogues import find_dialogue_file, read_user_turns
from convlab_bpl.envs.text.channel import TextChannel
from convlab_bpl.envs.text.codecs import create_codec
from convlab_bpl.envs.text.corpus_sentences import CorpusSentences
from convlab_bpl.envs.text.speaker import Speaker
from convlab_bpl.envs.text.written_sentences import GRAMMAR_FILE, Split, WrittenSentences
from convlab_bpl.language.nlu.base import NLU
from convlab_bpl.language.nlu.loading import load_nlu
from convlab_bpl.tasks.base import Task
from convlab_bpl.tasks.multiwoz.task import MultiWOZ

_CORPUS_FILES = {"validation": "val.json.zip", "test": "test.json.zip"}


class TextChannelFactory:
    """Loads the NLU `nlu_name` and each split's sentences once, on first use.

    Attributes:
        files: MultiWOZ's dialogue files by name, if the task is MultiWOZ and they are present.
    """

    def __init__(self, task: Task, nlu_name: str) -> None:
        self._task, self._nlu_name, self._codec = task, nlu_name, create_codec(task)
        self.files: dict[str, Path] = {
            path.name: path
            for split in ("val", "test")
            if isinstance(task, MultiWOZ) and (path := find_dialogue_file(task.files, split))
        }
        self.get_channel = cache(self._create_channel)

    @cached_property
    def _nlu(self) -> NLU:
        return load_nlu(self._task, self._nlu_name)

    def _create_channel(self, split: Split) -> TextChannel:
        path, corpus = self.files.get(_CORPUS_FILES[split]), None
        if path and isinstance(self._task, MultiWOZ):
            corpus = CorpusSentences(self._task, read_user_turns(path))
        speaker = Speaker(WrittenSentences(split, self._codec.domains), corpus)
        return TextChannel(speaker, self._nlu, self._codec)

    def get_hashes(self) -> dict[str, str]:
        """Return a SHA-256 for the NLU and for the model-written sentences."""
        nlu_hash = hashlib.sha256(self._nlu.fingerprint.encode()).hexdigest()
        return {"nlu": nlu_hash, GRAMMAR_FILE.name: hash_file(GRAMMAR_FILE)}

    def describe_channel(self, split: Split) -> dict[str, Any]:
        """Return what identifies the NLU and the sentences of `split`, for a result."""
        path = self.files.get(_CORPUS_FILES[split])
        sources = [GRAMMAR_FILE, path] if path else [GRAMMAR_FILE]
        return {
            "nlu_fingerprint": self._nlu.fingerprint,
            "sentences": {
                "source": "corpus and model-written" if path else "model-written",
                "split": split,
                "files": {source.name: hash_file(source) for source in sources},
            },
        }
