"""Adapts any ConvLab NLU."""

import threading
from collections.abc import Sequence
from contextlib import suppress

from convlab_bpl.core.components import import_object
from convlab_bpl.dialogues import Act
from convlab_bpl.errors import InputError
from convlab_bpl.language.nlu.base import DialogueContext
from convlab_bpl.language.nlu.values import Lexicon
from convlab_bpl.language.nlu.values.normalization import ActNormalizer
from convlab_bpl.tasks.base import Task


class ExternalNLU:
    """Calls `predict(utterance, context)` of the class `module:Class`, which takes no arguments."""

    def __init__(self, task: Task, lexicon: Lexicon, name: str) -> None:
        nlu_class = import_object(name, "NLU")
        if not callable(getattr(nlu_class, "predict", None)):
            raise InputError(f"the NLU {name!r} lacks the method predict")
        try:
            self._nlu = nlu_class()
        except Exception as error:
            raise InputError(f"cannot construct the NLU {name!r}: {error}") from error
        self.fingerprint, self._task, self._lock = name, task, threading.Lock()
        self._normalizer = ActNormalizer(lexicon)

    def parse_utterances(
        self, texts: Sequence[str], contexts: Sequence[DialogueContext]
    ) -> list[list[Act]]:
        return [self._parse_utterance(*pair) for pair in zip(texts, contexts, strict=True)]

    def _parse_utterance(self, text: str, context: DialogueContext) -> list[Act]:
        with self._lock:
            acts = self._nlu.predict(text, list(context.utterances))
        if not isinstance(acts, list | tuple) or any(
            not isinstance(act, list | tuple) or len(act) != 4 for act in acts
        ):
            raise InputError(
                f"the NLU {self.fingerprint!r} returned {acts!r}, "
                "not a list of [intent, domain, slot, value]"
            )
        renamed_acts = [self._rename_act(act, context.domain) for act in acts]
        return self._normalizer.normalize_acts(renamed_acts, context)

    def _rename_act(self, act: Sequence[object], active_domain: str) -> Act:
        """Return the act with the task's names. ConvLab's domain `Booking` is the active one."""
        intent, domain, slot = (str(field).lower() for field in act[:3])
        if domain == "booking" and domain not in self._task.ontology.domains:
            domain = active_domain
        with suppress(InputError):
            slot = self._task.resolve_slot_name(domain, slot or "none")
        return ["thank" if intent == "thanks" else intent, domain, slot or "none", str(act[3])]
