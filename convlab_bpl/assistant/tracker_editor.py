"""Reads and writes the state of the multi-domain tracker in a running dialogue."""

from collections.abc import Iterable, Mapping

import numpy as np

from convlab_bpl.assistant.proposals import find_rows
from convlab_bpl.goals import ABSENT
from convlab_bpl.simulation.bitsets import list_bits, to_bitset
from convlab_bpl.simulation.multi_domain.acts import BOOK, read_coded_acts
from convlab_bpl.simulation.multi_domain.prerequisites import (
    get_missing_booking_slots,
    get_missing_offer_slots,
)
from convlab_bpl.simulation.multi_domain.schema import MAX_DOMAINS, OUT_OF_VOCABULARY, REFERENCE
from convlab_bpl.simulation.records import Record
from convlab_bpl.tasks.multi_domain_agent import MultiDomainAgent

_BOOKING_FIELDS = ("has_booking", "booked", "booked_row", "booked_values")
_TURN_FIELDS = ("user_informed", "repeated", "turn_requests", "requested_alternative", "read_back")


class TrackerEditor:
    """Gives access to an agent's tracker by names. The tracker alone would book without a yes."""

    def __init__(self, agent: MultiDomainAgent) -> None:
        simulator = agent.simulator
        self._simulator, self._schema = simulator, simulator.task_data.schema
        self.set_row_mask, self.search = agent.set_row_mask, agent.search
        self.find_matching_rows = agent.find_matching_rows
        self._tracker = simulator.system_state[0].tracker
        self._vocabulary = simulator.task_data.ontology.vocabulary

    def save_domain(self, domain: str) -> list[np.ndarray]:
        """Return a copy of the state of `domain`, in the tracker and in the space's memory."""
        return [view.copy() for view in self._get_views(domain)]

    def restore_domain(self, domain: str, snapshot: list[np.ndarray]) -> None:
        """Write back the result of `save_domain`, except for its per-turn fields."""
        for view, saved in zip(self._get_views(domain), snapshot, strict=True):
            view[:] = saved
        for field in _TURN_FIELDS:
            self._get_state(domain)[field] = 0

    def copy_states(self) -> np.ndarray:
        """Return a copy of every domain's state, for `revert_bookings`."""
        return np.array(self._tracker.domains)

    def revert_bookings(self, previous_states: np.ndarray) -> dict[str, int]:
        """Revert the bookings of the last system turn. Return their rows by domain."""
        rows, turn = {}, self._simulator.system_state[0]["system_turn"]
        for intent, index, _, row in read_coded_acts(turn):
            if intent == BOOK:
                state = self._tracker.domains[index]
                for field in _BOOKING_FIELDS:
                    state[field] = previous_states[index][field]
                state.informed_slots &= ~(1 << REFERENCE)
                rows[self._schema.domain_names[index]] = row
        return rows

    def mark_informed(self, domain: str, slots: Iterable[str]) -> None:
        """Record that the system has stated `slots` of the current entity."""
        self._get_state(domain).informed_slots |= to_bitset(*map(self._schema.slots.index, slots))

    def withdraw_offer(self, domain: str) -> None:
        """Clear the informed slots, by which the tracker recognizes an offer or an ordered taxi."""
        self._get_state(domain).informed_slots = 0

    def set_booking(self, domain: str, row: int, informed_slots: list[str]) -> None:
        """Record a booking of `row` with the current belief state."""
        state, index = self._get_state(domain), self._schema.domain_names.index(domain)
        self.mark_informed(domain, informed_slots)
        state.wants_booking = state.declined = False
        if self._schema.domains[index].booking_slots:
            state.has_booking = state.booked = True
            state.entity = state.booked_row = row
            state.booked_values = self._tracker.resolved_belief[index]
            state.informed_slots |= 1 << REFERENCE

    def clear_booking(self, domain: str) -> None:
        """Record that `domain` has no booking, and that the user has declined one."""
        state = self._get_state(domain)
        state.has_booking = state.booked = state.wants_booking = False
        state.declined, state.missing_booking_slots = True, 0
        state.requested &= state.informed_slots
        if self._schema.domains[self._schema.domain_names.index(domain)].is_taxi:
            state.informed_slots = state.requested = 0

    def get_row(self, domain: str) -> int | None:
        """Return the row of the current entity, or None if no row matches the constraints."""
        state = self._get_state(domain)
        return int(state.entity) if state.matches else None

    def set_row(self, domain: str, row: int) -> None:
        """Make `row` the current entity."""
        state = self._get_state(domain)
        if state.entity != row:
            state.entity = state.first_entity = row
            state.informed_slots, state.booked = 0, False

    def get_committed_rows(self, domain: str) -> list[int]:
        """Return the rows that the system has offered or booked."""
        state = self._get_state(domain)
        return [state.entity] * bool(state.informed_slots) + [state.booked_row] * bool(
            state.has_booking
        )

    def get_response_domains(self) -> list[str]:
        """Return the domains that the next system turn may concern."""
        return [self._schema.domain_names[i] for i in list_bits(self._tracker.response_domains)]

    def can_offer(self, domain: str) -> bool:
        """Return whether `domain` has all the slots that an offer requires."""
        return not self._get_state(domain).missing

    def get_value(self, domain: str, slot: str) -> str | None:
        """Return the resolved value of `slot`: "" if it has none, and None if it is in no table."""
        code = self._tracker.resolved_belief[self._get_indices(domain, slot)]
        value_count = len(self._simulator.task_data.database.canonical_names)
        is_known = code != OUT_OF_VOCABULARY and code < value_count
        return self._vocabulary.id_to_value[code] if is_known else None

    def set_values(self, domain: str, values: Mapping[str, str]) -> None:
        """Overwrite slots of the belief state. The value "" removes one."""
        state = self._get_state(domain)
        for slot, value in values.items():
            indices = self._get_indices(domain, slot)
            code, slot_bit = self._vocabulary.get(value, OUT_OF_VOCABULARY), 1 << indices[1]
            self._tracker.belief[indices] = self._tracker.resolved_belief[indices] = code
            state.filled_slots = state.filled_slots & ~slot_bit | slot_bit * (code != ABSENT)
            state.uncertain_slots &= ~slot_bit
            state.inherited_slots = int(state.inherited_slots) & ~slot_bit
            state.searched = False

    def find_row(self, domain: str, values: Mapping[str, str]) -> int:
        """Return a row with `values`, preferring the current entity."""
        rows = find_rows(self._simulator.task_data, domain, values)
        current_row = int(self._get_state(domain).entity)
        return rows[0] if rows and current_row not in rows else max(current_row, 0)

    def is_inherited(self, domain: str, slot: str) -> bool:
        """Return whether the value of `slot` comes from a link, and not from the user."""
        return bool(
            int(self._get_state(domain).inherited_slots) >> self._schema.slots.index(slot) & 1
        )

    def is_declined(self, domain: str) -> bool:
        """Return whether the user's latest act on booking `domain` was a refusal."""
        return bool(self._get_state(domain).declined)

    def get_missing_slots(self, domain: str) -> list[str]:
        """Return the slots without a valid value that a booking in `domain` requires."""
        state, index = self._get_state(domain), self._schema.domain_names.index(domain)
        arguments = (
            self._simulator.task_data.database,
            index,
            self._tracker.resolved_belief[index],
            state.uncertain_slots,
        )
        missing = (
            get_missing_offer_slots(*arguments)
            or get_missing_booking_slots(*arguments) | state.uncertain_slots
        )
        return [self._schema.slots[slot] for slot in list_bits(missing)]

    def get_booking_slots(self, domain: str) -> dict[str, str]:
        """Return the canonical values of the booking slots that are not missing."""
        missing_slots = self.get_missing_slots(domain)
        return {
            slot: self.get_value(domain, slot) or ""
            for slot in self._schema.domains[self._schema.domain_names.index(domain)].booking_slots
            if slot not in missing_slots
        }

    def _get_indices(self, domain: str, slot: str) -> tuple[int, int]:
        return self._schema.domain_names.index(domain), self._schema.slots.index(slot)

    def _get_state(self, domain: str) -> Record:
        return self._tracker.domains[self._schema.domain_names.index(domain)]

    def _get_views(self, domain: str) -> list[np.ndarray]:
        index, memory = self._schema.domain_names.index(domain), self._simulator.space.memory
        arrays = [self._tracker.domains, self._tracker.resolved_belief, self._tracker.belief]
        fields = (memory.records[name][0] for name in memory.records.dtype.names or ())
        arrays += [field for field in fields if field.shape[:1] == (MAX_DOMAINS,)]
        return [array[index : index + 1] for array in arrays]
