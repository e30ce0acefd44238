"""The multi-domain task of a task file."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from convlab_bpl.data.tables.cells import restore_case, split_list
from convlab_bpl.dialogues import Actor
from convlab_bpl.goals import ABSENT, REQUESTED, GoalPool, Ontology, Vocabulary
from convlab_bpl.goals.text import normalize_slot_name, normalize_text
from convlab_bpl.simulation.multi_domain.database import (
    ListItems,
    build_database,
    encode_tables,
    replace_intervals,
)
from convlab_bpl.simulation.multi_domain.noise import ConfusionTable
from convlab_bpl.simulation.multi_domain.schema import OUT_OF_VOCABULARY, VALUE_TYPE, Schema
from convlab_bpl.simulation.multi_domain.task_data import TaskData
from convlab_bpl.tasks.act_names import OntologyDecoder
from convlab_bpl.tasks.multi_domain import MultiDomain
from convlab_bpl.tasks.own.agent import TableAgent
from convlab_bpl.tasks.own.file import TaskFile
from convlab_bpl.tasks.own.inference import infer_omitted_keys
from convlab_bpl.tasks.own.ranges import RangeVocabulary
from convlab_bpl.tasks.own.sampler import (
    GoalSampler,
    ValueChoices,
    is_searchable,
    make_range_constraints,
)
from convlab_bpl.tasks.own.settings import NAME
from convlab_bpl.tasks.own.synonyms import resolve_synonyms
from convlab_bpl.tasks.own.tables import read_tables
from convlab_bpl.tasks.spellings import Spellings

# The noise channel replaces a value by one of at most this many values of its slot.
_CONFUSION_TABLE_SIZE = 4_096


class OwnTask(MultiDomain):
    """The task of a task file with `[domains.NAME]` tables. Its goals are sampled from the rows.

    Args:
        path: The TOML task file.
        data: A directory with the tables. Default: the paths in the task file.
        space: The name of the observation and action space, or `module:Class`.
    """

    def __init__(self, path: str | Path, data: Path | None = None, space: str = "summary") -> None:
        path = Path(path).expanduser()
        self.name, self.file = normalize_text(path.stem), TaskFile(path)
        table_paths = self.file.get_table_paths(data)
        self.files = {file.name: file for file in (path, *table_paths.values())}
        contents = read_tables(self.file, table_paths)
        rows = {name: content.rows for name, content in contents.items()}
        schema = self.file.build_schema(rows)
        ontology = schema.build_ontology()
        vocabulary = RangeVocabulary(ontology.vocabulary.id_to_value[REQUESTED + 1 :], VALUE_TYPE)
        ontology = replace(ontology, vocabulary=vocabulary)
        tables = encode_tables(schema, rows, vocabulary)
        for (name, settings), table in zip(self.file.domains.items(), tables, strict=True):
            for slot in (slot for slot in settings.columns if slot not in settings.constraints):
                values = (row.get(slot, "") for row in rows[name])
                restore_case(
                    table[:, schema.slots.index(slot)], values, vocabulary, OUT_OF_VOCABULARY
                )
        items = _encode_list_items(schema, tables, vocabulary)
        self.choices, range_codes = _collect_value_choices(self.file, ontology, tables, items)
        database = live_database = build_database(schema, tables, vocabulary, items)
        # Inferred keys apply to live dialogues only, so they never change a simulated result.
        live_schema, self._live_choices = (
            infer_omitted_keys(self.file, schema, contents),
            self.choices,
        )
        if live_schema != schema:
            # Simulated users inform the whole cell of an undeclared list, so it stays a value.
            live_items = {
                key: {cell: [*codes, cell] for cell, codes in items_by_cell.items()}
                for key, items_by_cell in _encode_list_items(
                    live_schema, tables, vocabulary
                ).items()
            } | dict(items)
            self._live_choices, _ = _collect_value_choices(self.file, ontology, tables, live_items)
            live_database = build_database(live_schema, tables, vocabulary, live_items)
        intervals = vocabulary.track_intervals(range_codes)
        database = replace_intervals(database, intervals)
        decoder = OntologyDecoder(ontology, vocabulary.id_to_value)
        confusions = _build_confusion_table(ontology, self.choices)
        super().__init__(TaskData(live_schema, ontology, database, confusions, decoder), space)
        self.live_database = replace_intervals(live_database, intervals)
        for name, content in contents.items():
            self.get_table(name).capacities = content.capacities
        self.spellings = Spellings(vocabulary)
        self.synonyms = resolve_synonyms(self.file, self.iter_known_values)
        requests = [np.isin(ontology.slots, s.requests) for s in self.file.domains.values()]
        self._sampler = GoalSampler(ontology, database, self.choices, np.array(requests))

    def sample(
        self, size: int, domains: range | None, held_out: bool | None, rng: np.random.Generator
    ) -> GoalPool:
        pool = self._sampler.sample(size, domains, held_out, rng)
        pool.fail_info[~self.get_unmatched_mask(pool.fail_info)] = ABSENT
        return pool

    def agent(self, policy: Actor) -> TableAgent:
        return TableAgent(self, self._live_choices, policy)

    def iter_known_values(self) -> Iterator[tuple[str, str, str]]:
        """Yield the values of sampled goals. For a range slot, these are bounds and spans."""
        ontology = self.ontology
        for (domain, slot), codes in self._live_choices.items():
            names = ontology.domains[domain], ontology.slots[slot]
            yield from ((*names, ontology.vocabulary.id_to_value[code]) for code in codes.tolist())

    def resolve_slot_name(self, domain: str, name: str) -> str:
        settings = self.file.domains.get(domain)
        is_name = settings and normalize_slot_name(name) == normalize_slot_name(settings.name)
        return NAME if is_name else super().resolve_slot_name(domain, name)


def _encode_list_items(
    schema: Schema, tables: list[np.ndarray], vocabulary: Vocabulary
) -> ListItems:
    """Split the cells of the constraints that are lists, and add their items to `vocabulary`."""
    list_items: dict[tuple[int, int], dict[int, list[int]]] = {}
    for index, (domain, table) in enumerate(zip(schema.domains, tables, strict=True)):
        for name in (name for name in domain.constraints if name in domain.lists):
            slot, separator = schema.slots.index(name), domain.lists[name]
            list_items[index, slot] = {
                cell: list(map(vocabulary.add, split_list(vocabulary.id_to_value[cell], separator)))
                for cell in np.unique(table[is_searchable(table[:, slot]), slot]).tolist()
            }
    return list_items


def _collect_value_choices(
    file: TaskFile, ontology: Ontology, tables: list[np.ndarray], list_items: ListItems
) -> tuple[ValueChoices, set[int]]:
    """Return the values that users may inform, and the codes of range cells and constraints."""
    vocabulary, choices, range_codes = ontology.vocabulary, {}, set[int]()
    for domain, (settings, table) in enumerate(zip(file.domains.values(), tables, strict=True)):
        for name in (NAME, *settings.constraints, *settings.details):
            slot = ontology.slots.index(name)
            cells = np.unique(table[is_searchable(table[:, slot]), slot]).tolist()
            if (domain, slot) in list_items:
                cells = sorted(set(chain.from_iterable(list_items[domain, slot].values())))
            texts = settings.details.get(name, [])
            if name in settings.ranges:
                texts = make_range_constraints([vocabulary.id_to_value[code] for code in cells])
            codes = list(dict.fromkeys(map(vocabulary.add, texts))) or cells or [OUT_OF_VOCABULARY]
            choices[domain, slot] = np.array(codes, VALUE_TYPE)
            range_codes.update(cells + codes if name in settings.ranges else ())
    return choices, range_codes


def _build_confusion_table(ontology: Ontology, choices: ValueChoices) -> ConfusionTable:
    row_indices = np.zeros(ontology.required.shape, np.int64)
    row_indices[tuple(zip(*choices, strict=True))] = range(len(choices))
    quantiles = np.arange(_CONFUSION_TABLE_SIZE) / _CONFUSION_TABLE_SIZE
    rows = [codes[(quantiles * len(codes)).astype(int)] for codes in choices.values()]
    return ConfusionTable(row_indices, np.array(rows))
