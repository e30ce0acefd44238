"""Creates an NLU from its name."""

from convlab_bpl.errors import InputError
from convlab_bpl.language.nlu.base import NLU
from convlab_bpl.language.nlu.schema_nlu import SchemaNLU
from convlab_bpl.language.nlu.values import Lexicon
from convlab_bpl.tasks.base import Task

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def load_nlu(task: Task, name: str = "encoder") -> NLU:
    """Return the NLU `encoder[:MODEL]`, `rules`, `llm[:MODEL]` or `module:Class` for `task`."""
    prefix, _, argument = name.partition(":")
    if prefix == "encoder":
        return SchemaNLU(task, Lexicon(task), argument or DEFAULT_ENCODER)
    if name == "rules":
        return SchemaNLU(task, Lexicon(task), None)
    if prefix == "llm":
        from convlab_bpl.language.nlu.llm import LLMNLU

        return LLMNLU(Lexicon(task), argument)
    if not argument:
        raise InputError(
            f"nlu must be encoder[:MODEL], rules, llm[:MODEL] or module:Class, got {name!r}"
        )
    from convlab_bpl.language.nlu.external import ExternalNLU

    return ExternalNLU(task, Lexicon(task), name)
