"""Loads a single-domain task from a TOML task file and one table of entities."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from convlab_bpl.core.settings import read_table
from convlab_bpl.data.tables.reader import (
    TableSettings,
    Text,
    load_table,
    make_list_error,
    normalize_times,
)
from convlab_bpl.errors import InputError
from convlab_bpl.goals import Goal, Slot, SlotRole
from convlab_bpl.goals.text import normalize_slot_name, normalize_text
from convlab_bpl.simulation.single_domain.schema import MAX_SLOTS, TASK_COMPLETE, Schema
from convlab_bpl.tasks.single_domain.task import SingleDomainData, SingleDomainTask
from convlab_bpl.tasks.spellings import Spellings

BOOKING = "booking"
_EXTRA_ACT_COUNT = 6
# Match counts are halved until they are at most this, or they would dominate the other features.
_MAX_UNSCALED_ROWS = 4_096


class TaskFile(TableSettings):
    """The settings in the TOML file of a single-domain task."""

    constraints: list[Text] = Field(min_length=1)
    """Columns that a user may search by."""
    requests: list[Text] = Field(default_factory=list)
    """Columns that a user may request."""
    details: dict[Text, Annotated[list[Text], Field(min_length=1)]] = Field(default_factory=dict)
    """The booking slots, which the table does not have, and their possible values."""
    max_turns: int | None = Field(None, ge=4, le=400)
    sampled_goals: int = Field(2_500, gt=0, le=100_000)


def load_table_task(path: Path, data_directory: Path | None) -> SingleDomainTask:
    """Load the task file at `path`. `data_directory`, if set, replaces its table's directory."""
    values = read_table(path)
    try:
        settings = TaskFile.parse(values)
        schema = _build_schema(normalize_text(path.stem), settings)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    table_path = path.parent / settings.table.expanduser()
    table_path = (data_directory or table_path.parent) / table_path.name
    columns = list(dict.fromkeys(settings.constraints + settings.requests))
    table = load_table(table_path, settings, columns, settings.constraints)
    for column, evidence in table.list_columns.items():
        raise make_list_error(table_path, column, evidence, "a [domains.NAME] table")
    rows = table.rows
    time_columns = normalize_times(rows, columns)
    column_values = {
        column: sorted(
            {normalize_text(row[column]): row[column] for row in rows if column in row}.values(),
            key=normalize_text,
        )
        for column in columns
    }
    data = SingleDomainData(
        rows,
        _sample_goals(schema.name, settings, rows),
        column_values | settings.details,
        {path.name: path, table_path.name: table_path},
        clock_slots=frozenset(time_columns),
        verbatim_slots=tuple(column for column in columns if column not in settings.constraints),
    )
    count_shift = ((len(rows) - 1) // _MAX_UNSCALED_ROWS).bit_length()
    task = SingleDomainTask(schema, data, count_shift)
    task.spellings = Spellings(task.ontology.vocabulary)
    return task


def _build_schema(name: str, settings: TaskFile) -> Schema:
    informable_slots = (*dict.fromkeys(settings.constraints), *settings.details)
    requestable_slots = tuple(dict.fromkeys(settings.requests))
    non_table_slots = (*settings.details, BOOKING, TASK_COMPLETE)
    slots = (*dict.fromkeys((*settings.constraints, *requestable_slots)), *non_table_slots)
    [(most_common, count)] = Counter(map(normalize_slot_name, slots)).most_common(1)
    if count > 1:
        raise InputError(
            f"two slots are named {most_common!r} ({BOOKING} and {TASK_COMPLETE} are reserved)"
        )
    if len(slots) > MAX_SLOTS:
        raise InputError(f"expected at most {MAX_SLOTS - 2} slots, got {len(slots) - 2}")
    act_count = len(informable_slots) + len(requestable_slots) + _EXTRA_ACT_COUNT
    return Schema(
        name,
        slots,
        BOOKING,
        informs=(*requestable_slots, TASK_COMPLETE),
        requests=informable_slots,
        scripted_requests=informable_slots,
        scripted_informs=requestable_slots,
        max_turns=settings.max_turns or 2 * act_count,
        unsearched=non_table_slots,
        uncounted=non_table_slots,
    )


def _sample_goals(domain: str, settings: TaskFile, rows: list[dict[str, str]]) -> list[Goal]:
    """Sample goals with a fixed seed. Each has constraints and requests from one row, and books."""
    rng, goals = np.random.default_rng(0), []
    searchable_rows = [row for row in rows if row.keys() & set(settings.constraints)]
    for row_index in rng.integers(len(searchable_rows), size=settings.sampled_goals):
        row = searchable_rows[row_index]
        candidates = [slot for slot in settings.constraints if slot in row]
        indices = rng.permutation(len(candidates))[: rng.integers(len(candidates)) + 1]
        constraints = {candidates[index] for index in indices}
        requests = [
            Slot(domain, SlotRole.REQUEST, slot)
            for slot in settings.requests
            if slot in row and slot not in constraints and rng.random() < 0.5
        ]
        values = {slot: row[slot] for slot in candidates if slot in constraints} | {
            slot: options[rng.integers(len(options))] for slot, options in settings.details.items()
        }
        informs = (Slot(domain, SlotRole.CONSTRAINT, *pair) for pair in values.items())
        goals.append(Goal((domain,), (*informs, *requests)))
    return goals
