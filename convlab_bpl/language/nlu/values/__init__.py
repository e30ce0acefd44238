"""A task's lexicon, and the finder of its values in a message."""

from convlab_bpl.language.nlu.values.finder import Candidate, Mention, ValueFinder
from convlab_bpl.language.nlu.values.lexicon import Lexicon, SlotEntry, SlotType
from convlab_bpl.language.nlu.values.phrases import PhraseIndex, normalize_text
from convlab_bpl.language.nlu.values.quantities import NEGATED_OPERATORS

__all__ = [
    "NEGATED_OPERATORS",
    "Candidate",
    "Lexicon",
    "Mention",
    "PhraseIndex",
    "SlotEntry",
    "SlotType",
    "ValueFinder",
    "normalize_text",
]
