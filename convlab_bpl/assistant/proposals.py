"""Converts between table rows, system turns and `Booking`s. Nothing here executes a booking."""

from collections.abc import Mapping

import numpy as np

from convlab_bpl.dialogues import Act
from convlab_bpl.language.booking import Booking
from convlab_bpl.simulation.multi_domain.schema import Domain
from convlab_bpl.simulation.multi_domain.task_data import TaskData
from convlab_bpl.simulation.single_domain.schema import SPECIAL_VALUES, TASK_COMPLETE
from convlab_bpl.tasks.multi_domain import MultiDomain

_AVAILABLE = SPECIAL_VALUES[2]
_NO_VALUES = ("dontcare", "")


def get_entity(task: MultiDomain, booking: Booking) -> dict[str, str]:
    """Return the cells that identify the row of `booking`. A taxi has none."""
    if booking.name:
        return {task.task_data.schema.name: booking.name}
    domain = task.get_domain(booking.domain)
    slots = () if domain.is_taxi else domain.constraints
    return {slot: value for slot, value in booking.slots.items() if slot in slots}


def find_rows(task_data: TaskData, domain: str, values: Mapping[str, str]) -> list[int]:
    """Return the indices of the rows of the domain's table that have all `values`."""
    database, index = task_data.database, task_data.schema.domain_names.index(domain)
    table = database.cells[database.schema.first_row[index] :][: database.schema.row_count[index]]
    columns = [task_data.schema.slots.index(slot) for slot in values]
    codes = [task_data.ontology.vocabulary.get(value, -1) for value in values.values()]
    return np.flatnonzero((table[:, columns] == codes).all(axis=1)).tolist()


def make_row_booking(
    task: MultiDomain, domain: Domain, row: int, values: Mapping[str, str]
) -> Booking:
    """Return a booking of `row` with the booking slots in `values`.

    A row without a name, such as a train, is identified by all of its searchable slots.
    """
    name_slot = task.task_data.schema.name
    cells = task.get_table(domain.name).get_row(row)
    slots = [name_slot] if name_slot in domain.constraints else domain.constraints
    entity = {slot: cells[slot] for slot in slots if slot in cells}
    booking_slots = {slot: values[slot] for slot in domain.booking_slots if slot in values}
    return Booking(domain.name, entity.pop(name_slot, ""), entity | booking_slots)


def make_taxi_booking(domain: Domain, values: Mapping[str, str]) -> Booking:
    """Return an order for the route and time in `values`."""
    slots = {
        slot: value
        for slot, value in values.items()
        if slot in domain.constraints and value not in _NO_VALUES
    }
    return Booking(domain.name, "", slots)


def is_taxi_order(act: Act, domain: Domain) -> bool:
    """Return whether `act` states a taxi's car or phone number, which orders it in ConvLab."""
    return domain.is_taxi and act[:2] == ["inform", domain.name] and act[2] in domain.requests


def find_single_domain_booking(acts: list[Act]) -> Booking | None:
    """Return the booking of a single-domain turn that completes the task, or None."""
    values = {slot: value for _, _, slot, value in acts}
    if values.get(TASK_COMPLETE) != _AVAILABLE:
        return None
    return Booking(
        acts[0][1],
        "",
        {slot: value for slot, value in values.items() if value not in SPECIAL_VALUES},
    )
