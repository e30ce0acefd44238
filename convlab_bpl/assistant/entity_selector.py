"""Restricts and steers the tracker's choice of an entity in one domain."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from convlab_bpl.assistant.acts import get_position, has_value, make_act
from convlab_bpl.assistant.backends import BookingBackend, BookingRefusedError
from convlab_bpl.assistant.confirmation import BackendError, wrap_backend_errors
from convlab_bpl.assistant.constraint_set import to_number
from convlab_bpl.assistant.linked_constraints import LinkedConstraintSet, match_any
from convlab_bpl.assistant.tracker_editor import TrackerEditor
from convlab_bpl.assistant.value_lists import MAX_LISTED_VALUES, describe_values
from convlab_bpl.data.tables.numbers import parse_number
from convlab_bpl.dialogues import Act
from convlab_bpl.language.constraints import parse_constraint
from convlab_bpl.simulation.multi_domain.schema import Domain
from convlab_bpl.tasks.multi_domain import MultiDomain
from convlab_bpl.tasks.multiwoz.schema import WEEK

OPTIONS_PER_TURN = 3
# The number of other entities that are checked after a refusal.
_MAX_ALTERNATIVE_COUNT = 5


class EntitySelector:
    """Keeps full and non-matching rows out of the search, and moves between rows."""

    def __init__(
        self,
        task: MultiDomain,
        domain: Domain,
        constraints: LinkedConstraintSet,
        editor: TrackerEditor,
        backend: BookingBackend,
    ) -> None:
        self._domain, self._editor, self._backend = domain, editor, backend
        self._schema, self._table = task.task_data.schema, task.get_table(domain.name)
        self.constraints = constraints
        self._mask = np.ones(len(self._table), bool)
        # These three hold until the user informs a slot.
        self._unavailable_rows: list[int] = []
        self._replaced_rows: list[int] = []
        self._listed_rows: list[int] = []
        # The rows that a `select` act can refer to: the last list, then each later offer.
        self._offered_rows: list[int] = []
        self._is_list_open = False

    def add_constraints(self, values: Mapping[str, list[str]]) -> dict[str, str]:
        """Apply one turn's `values` by slot. Return the value of each slot for the tracker."""
        constraints, name_slot = self.constraints, self._schema.name
        self._unavailable_rows, self._replaced_rows, self._listed_rows = [], [], []
        for slot in filter(constraints.is_column, values):
            if self._editor.is_inherited(self._domain.name, slot):
                # The user has not chosen that value, so a new constraint does not add to it.
                constraints.replace_slot(slot, "")
            constraints.update_slot(slot, values[slot])
        tracker_values = {
            slot: constraints.to_tracker_value(slot, constraints.values.get(slot, slot_values[-1:]))
            for slot, slot_values in values.items()
            if slot in self._domain.constraints + self._domain.booking_slots
        }
        # As in the tracker, the later of a name and a conflicting constraint replaces the earlier.
        masked_slots = constraints.get_masked_slots()
        if name_slot in constraints.values and name_slot not in masked_slots:
            named_rows = constraints.match_rows([name_slot])
            for slot in masked_slots if named_rows.any() else ():
                is_conflict = not (named_rows & constraints.match_rows([slot])).any()
                if is_conflict and (slot in values) != (name_slot in values):
                    self._set_constraint(name_slot if slot in values else slot, "")
        self._apply_mask()
        return tracker_values

    def reset_constraints(self, values: dict[str, list[str]]) -> None:
        """Replace all constraints by `values`, and forget which rows are unavailable."""
        self.constraints.values, self._unavailable_rows = values, []
        self._apply_mask()

    def _apply_mask(self) -> bool:
        """Pass the allowed rows to the tracker. Return whether they have changed."""
        mask = self.constraints.match_rows(self.constraints.get_masked_slots())
        mask &= self.constraints.match_links()
        mask[self._unavailable_rows] = False
        if has_changed := not np.array_equal(mask, self._mask):
            self._mask = mask
            self._editor.set_row_mask(self._domain.name, mask)
        return has_changed

    def update_entity(self, user_acts: list[Act]) -> tuple[list[Act], bool]:
        """Select an available row for the domain's `user_acts`, which the tracker has seen.

        Returns the acts that explain the selection, and whether the row must be offered.
        """
        name = self._domain.name
        self._read_tracked_constraints()
        for act in user_acts:
            if act[0] == "select":
                row = self._find_offered_row(act)
                return self._offer_row(row, make_act("no_such_offer", name))
            if act[0] == "reqalts" and self.can_reschedule(act):
                row = self._find_adjacent_row(1 if act[2] == "later" else -1)
                return self._offer_row(row, make_act("nooffer", name, act[2]))
        self._exclude_full_rows()
        rows, start_slot = self._editor.find_matching_rows(name), self._schema.start
        if not len(rows) and self._editor.can_offer(name):
            return self._offer_substitute()
        is_new_bound = any(has_value(act) and act[2] == start_slot for act in user_acts)
        if is_new_bound and len(rows) and self.constraints.has_only_upper_bound(start_slot):
            # For a departure before 09:00, select the latest matching train, not the one at 05:00.
            latest_index = self._table.get_numbers(start_slot)[rows].argmax()
            self._editor.set_row(name, int(rows[latest_index]))
        return [], False

    def record_offer(self, row: int) -> None:
        """Record that the system has named `row`."""
        if self._offered_rows[-1:] != [row]:
            self._offered_rows.append(row)
        self._is_list_open = False

    def move_to_row(self, row: int) -> None:
        """Make `row` the current entity, and drop the constraints that it violates."""
        for slot in list(self.constraints.values):
            if not self.constraints.match_rows([slot])[row]:
                is_required = slot in (*self._domain.prerequisites, *self._domain.links)
                self._set_constraint(slot, self._table.get_column(slot)[row] * is_required)
        self._unavailable_rows = [other for other in self._unavailable_rows if other != row]
        self._apply_mask()
        self._editor.search(self._domain.name)
        self._editor.set_row(self._domain.name, row)

    def is_match(self, row: int) -> bool:
        """Return whether `row` satisfies all constraints."""
        return bool(self.constraints.match_rows(self.constraints.values)[row])

    def describe_constraints(self, intent: str) -> list[Act]:
        """Return an act of `intent` for each constraint in force, or one without a slot."""
        name = self._domain.name
        acts = [[intent, name, *pair] for pair in self.constraints.list_constraints()]
        return acts or [make_act(intent, name)]

    def describe_relaxations(self) -> list[Act]:
        """Without a match, list the values that would give one, for the latest two such slots."""
        name, lists = self._domain.name, list[list[Act]]()
        for slot in reversed(self.constraints.values):
            if (
                len(lists) < 2
                and slot != self._schema.name
                and (values := self._find_relaxed_values(slot))
            ):
                lists.append(describe_values(name, slot, values))
        return [act for acts in lists for act in acts] or [make_act("can_relax")]

    def describe_last_offer(self, slots: list[str]) -> list[Act]:
        """Return the name and `slots` of the row that was offered last, if it has any of them."""
        if not self._offered_rows:
            return []
        row = self._offered_rows[-1]
        cells = self._table.get_row(row)
        facts = [["inform", self._domain.name, s, cells[s]] for s in slots if s in cells]
        return facts and self.describe_row("earlier_offer", row) + facts

    def find_similar_rows(self, row: int) -> list[int]:
        """Return available rows to offer instead of `row`, the most similar first."""
        self._replaced_rows.append(row)
        mask, rows = self.constraints.match_substitutes(), self.constraints.rank_similar_rows(row)
        mask[self._replaced_rows + self._unavailable_rows] = False
        return self._filter_available(rows[mask[rows]], _MAX_ALTERNATIVE_COUNT)

    def list_options(self) -> list[Act]:
        """Return the acts that list the next matching rows, if there are several."""
        name, rows = self._domain.name, self._editor.find_matching_rows(self._domain.name)
        if len(rows) < 2:
            return []
        if any(map(self.constraints.has_only_upper_bound, (self._schema.start, self._schema.end))):
            rows = rows[::-1]
        page = self._filter_available(rows[~np.isin(rows, self._listed_rows)], OPTIONS_PER_TURN + 1)
        if not page:
            self._listed_rows = []
            return [make_act("nooffer", name, "other")]
        self._offered_rows, self._is_list_open = page[:OPTIONS_PER_TURN], True
        self._listed_rows += self._offered_rows
        acts = [act for row in self._offered_rows for act in self.describe_row("option", row)]
        return acts + [make_act("more_options", name)] * (len(page) > OPTIONS_PER_TURN)

    def list_values(self, slot: str) -> list[str]:
        """Return the values of `slot` in the rows that satisfy the other constraints."""
        mask = self.constraints.match_other_slots(slot)
        return self.constraints.list_values(slot, mask if mask.any() else ~mask)

    def describe_row(self, intent: str, row: int) -> list[Act]:
        """Return acts of `intent` with the name of `row`, or else its times."""
        schema, values = self._schema, self._table.get_row(row)
        slots = [schema.name] if values.get(schema.name) else [schema.start, schema.end]
        return [[intent, self._domain.name, s, values[s]] for s in slots if values.get(s)]

    def get_schedule_slots(self) -> list[str]:
        """Return the columns of weekdays and of times, in this order."""
        cells = {slot: self._table.get_column(slot)[0] for slot in self._get_searched_slots()}
        return [slot for slot, cell in cells.items() if cell.lower() in WEEK] + [
            slot for slot, cell in cells.items() if ":" in cell and np.isfinite(to_number(cell))
        ]

    def can_reschedule(self, act: Act) -> bool:
        """Return whether `act` requests a later or earlier row that the tracker cannot find."""
        has_start = self._schema.start in self._domain.constraints
        return act[2] in ("later", "earlier") and not has_start and bool(self.get_schedule_slots())

    def _get_searched_slots(self) -> tuple[str, ...]:
        return () if self._domain.is_taxi else self._domain.constraints

    def _find_relaxed_values(self, slot: str) -> list[str]:
        """Return the values of `slot` that have an available row under the other constraints.

        For a number or a time, these are the nearest ones.
        """
        constraints = self.constraints
        mask = constraints.match_other_slots(slot)
        values = constraints.list_values(slot, mask)
        target = parse_number(parse_constraint(constraints.values[slot][-1]).operands[0])
        if is_numeric := bool(np.isfinite(target)):
            values = [value for value in values if np.isfinite(parse_number(value))]
            values.sort(key=lambda value: abs(parse_number(value) - target))
        # Each check is a call of the back end, so only one page of values is checked.
        available_values = [
            value
            for value in values[:MAX_LISTED_VALUES]
            if self._filter_available(
                np.flatnonzero(mask & self._table.match_value(slot, value)), 1
            )
        ]
        if is_numeric:
            return available_values[:OPTIONS_PER_TURN]
        return available_values + values[MAX_LISTED_VALUES:]

    def _set_constraint(self, slot: str, value: str) -> None:
        self.constraints.replace_slot(slot, value)
        self._editor.set_values(self._domain.name, {slot: value})

    def _read_tracked_constraints(self) -> None:
        """Copy the values that the tracker has resolved, inherited or removed."""
        constraints = self.constraints
        for slot in self._get_searched_slots():
            value = self._editor.get_value(self._domain.name, slot)
            expected = constraints.to_tracker_value(slot, constraints.values.get(slot, []))
            if value is not None and value != expected:
                constraints.replace_slot(slot, value)
        # An inherited name gives way to a new search in its domain, also to one without a match.
        stale_slots = [
            slot
            for slot in self._domain.links
            if self._editor.is_inherited(self._domain.name, slot)
            and (mask := constraints.match_rows([slot])).any()
            and not (mask & constraints.match_links([slot])).any()
        ]
        for slot in stale_slots:
            self._set_constraint(slot, "")
        if self._apply_mask() or stale_slots:
            self._editor.search(self._domain.name)

    def _offer_row(self, row: int | None, failure_act: Act) -> tuple[list[Act], bool]:
        if row is None:
            return [failure_act], False
        self.move_to_row(row)
        return [], True

    def _offer_substitute(self) -> tuple[list[Act], bool]:
        """Without a match, select a row like the full ones, or one with another linked entity."""
        constraints = self.constraints
        matches = constraints.match_rows(constraints.values) & constraints.match_links()
        if full_rows := [row for row in self._unavailable_rows if matches[row]]:
            acts, rows = self.describe_constraints("full"), self.find_similar_rows(full_rows[0])
        elif self._domain.links:
            slot_mask = constraints.match_rows(
                constraints.values.keys() - self._domain.links.keys()
            )
            rows = self._filter_available(
                np.flatnonzero(slot_mask & constraints.match_substitutes()), 1
            )
            acts = self.describe_constraints("nooffer") if rows else []
        else:
            return [], False
        if rows:
            self.move_to_row(rows[0])
        return acts, bool(rows)

    def _find_offered_row(self, act: Act) -> int | None:
        rows = self._offered_rows
        if not act[3].startswith("-"):
            rows = list(dict.fromkeys(rows))
        elif not self._is_list_open:
            rows = rows[:-1] or rows
        index = get_position(act, len(rows))
        return None if index is None else rows[index]

    def _find_adjacent_row(self, direction: int) -> int | None:
        """Return the nearest available match after (`direction` 1) or before (-1) the entity."""
        name = self._domain.name
        if (current_row := self._editor.get_row(name)) is None:
            return None
        if current_row not in self._editor.get_committed_rows(name):
            # Before any offer, "the next appointment" is the first.
            self._exclude_full_rows()
            return self._editor.get_row(name)
        slots = self.get_schedule_slots()
        # A bound on the schedule stays in force, but one day, time or name would leave no other.
        fixed_slots = {self._schema.name, slots[-1]} - set(self.constraints.get_masked_slots())
        mask = self.constraints.match_rows(self.constraints.values.keys() - fixed_slots)
        rows, times = np.flatnonzero(mask), np.zeros(len(mask))
        for slot in slots[:2]:
            cells, inverse = np.unique(self._table.get_column(slot), return_inverse=True)
            times = times * 25 * 60 + np.array([to_number(cell) for cell in cells])[inverse]
        gaps = direction * (times[rows] - times[current_row])
        rows = rows[gaps > 0][gaps[gaps > 0].argsort(kind="stable")]
        return next(iter(self._filter_available(rows, 1)), None)

    def _exclude_full_rows(self) -> None:
        """Mask full rows until the entity and the next match are available.

        The rows that the user has named, was offered or has booked stay, so that questions about
        them are answered. The back end's check refuses a booking of one.
        """
        name, editor = self._domain.name, self._editor
        while (row := editor.get_row(name)) is not None and not editor.get_value(name, "name"):
            rows = editor.find_matching_rows(name)
            rows = np.roll(rows, -np.searchsorted(rows, row))
            rows = rows[~np.isin(rows, editor.get_committed_rows(name))]
            available_rows = self._filter_available(rows, 2)
            if len(available_rows) == 2:
                rows = rows[: np.flatnonzero(rows == available_rows[-1])[0]]
            self._unavailable_rows += rows[~np.isin(rows, available_rows)].tolist()
            if not self._apply_mask():
                return
            editor.search(name)

    def _filter_available(self, rows: np.ndarray, limit: int) -> list[int]:
        """Return the first `limit` of `rows` that are not full, as far as the back end knows."""
        domain, name_slot = self._domain, self._schema.name
        if domain.booking_slots and name_slot in domain.constraints and len(rows):
            names = self._table.get_column(name_slot)[rows]
            slots = self._editor.get_booking_slots(domain.name)
            with suppress(BackendError, BookingRefusedError), wrap_backend_errors():
                available_names = self._backend.filter_available(domain.name, names, slots, limit)
                rows = rows[match_any(names, available_names)]
        return [int(row) for row in rows[:limit]]
