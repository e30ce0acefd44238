"""Converts between coded acts and the acts of a `PythonUser`."""

import reprlib
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from convlab_bpl.dialogues import Act
from convlab_bpl.errors import InputError, make_unknown_name_error
from convlab_bpl.goals.text import normalize_slot_name, normalize_text
from convlab_bpl.simulation.multi_domain import acts as intents
from convlab_bpl.simulation.multi_domain.acts import CodedAct
from convlab_bpl.simulation.multi_domain.schema import (
    DONT_CARE,
    NO_SLOT,
    OUT_OF_VOCABULARY,
)
from convlab_bpl.tasks.act_names import (
    DONTCARE_SYNONYMS,
    SPECIAL_SLOTS,
    OntologyDecoder,
    encode_acts,
)

if TYPE_CHECKING:
    from convlab_bpl.tasks.multi_domain import MultiDomain

_DOMAIN_INTENTS = ("inform", "request", "reqalts", "book", "cancel")
_GENERAL_INTENTS = ("affirm", "negate", "thank", "greet", "bye")
_SPECIAL_SLOT_CODES = {name.lower(): code for code, name in SPECIAL_SLOTS.items()} | {"": NO_SLOT}
_CACHE_SIZE = 2**14


class ActCodec:
    """Converts between coded acts and acts with lower-case intents and the names of the goals."""

    def __init__(self, task: "MultiDomain") -> None:
        self._task, self._ontology = task, task.ontology
        self._decoder = OntologyDecoder(task.ontology, task.ontology.vocabulary.id_to_value)
        self._domain_codes = {name.lower(): i for i, name in enumerate(task.ontology.domains)}
        self._encode_act = lru_cache(_CACHE_SIZE)(self._encode_user_act)

    def decode_system_acts(self, coded_acts: Sequence[CodedAct]) -> list[Act]:
        decoded = [self._decoder(act, True) for act in coded_acts]
        for act, (intent, _, slot, _) in zip(decoded, coded_acts, strict=True):
            act[0] = "confirm" if intent == intents.CONFIRM else act[0].lower()
            act[2] = act[2].lower() if slot in SPECIAL_SLOTS else act[2]
        return decoded

    def encode_user_acts(self, acts: Any) -> list[CodedAct]:
        if not isinstance(acts, list | tuple) or not all(
            isinstance(act, list | tuple) and len(act) == 4 for act in acts
        ):
            raise InputError(
                f"expected a list of [intent, domain, slot, value], got {reprlib.repr(acts)}"
            )
        return [self._encode_act(*map(str, act)) for act in acts]

    def _encode_user_act(self, intent: str, domain: str, slot: str, value: str) -> CodedAct:
        if intent.lower() not in _DOMAIN_INTENTS + _GENERAL_INTENTS:
            raise make_unknown_name_error("intent", intent, _DOMAIN_INTENTS + _GENERAL_INTENTS)
        if intent.lower() in _DOMAIN_INTENTS and domain.lower() not in self._domain_codes:
            raise make_unknown_name_error("domain", domain, self._domain_codes)
        acts = [[intent, domain, slot, value]]
        return encode_acts(acts, self._domain_codes, self._encode_slot, self._encode_value, True)[0]

    def _encode_slot(self, domain: int | None, name: str) -> int:
        ontology, key = self._ontology, normalize_slot_name(name)
        if domain is None or (key in _SPECIAL_SLOT_CODES and name not in ontology.slots):
            return _SPECIAL_SLOT_CODES.get(key, NO_SLOT)
        return ontology.slots.index(self._task.resolve_slot_name(ontology.domains[domain], name))

    def _encode_value(self, domain: int, slot: int, text: str) -> int:
        """A value that the task lacks matches no entity."""
        if normalize_text(text) in DONTCARE_SYNONYMS:
            return DONT_CARE
        ontology = self._ontology
        name = ontology.slots[slot]
        code = ontology.vocabulary.get(ontology.normalize_value(name, text), OUT_OF_VOCABULARY)
        if code == OUT_OF_VOCABULARY and name in self._task.task_data.schema.domains[domain].ranges:
            raise InputError(f"the range {name!r} must be one that a goal can have, got {text!r}")
        return code
