"""The data that a multi-domain task provides to its simulators, users and spaces."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from convlab_bpl.dialogues import Act
from convlab_bpl.goals import Ontology
from convlab_bpl.simulation.multi_domain.acts import CodedAct
from convlab_bpl.simulation.multi_domain.database import Database
from convlab_bpl.simulation.multi_domain.noise import ConfusionTable
from convlab_bpl.simulation.multi_domain.schema import Schema


@dataclass(frozen=True, eq=False)
class TaskData:
    """The schema, ontology and database of a task."""

    schema: Schema
    ontology: Ontology
    database: Database
    confusions: ConfusionTable
    decode_act: Callable[[CodedAct, bool], Act]
    """Converts `(coded_act, is_system)` to an act of strings."""
    load_act_combinations: Callable[[], Sequence[str]] = tuple
    """Loads the names of the corpus's combinations of system acts, the most frequent first."""
