"""Evaluates a user's constraints on a table, including those that the tracker cannot represent."""

import math
import operator
from collections.abc import Iterable

import numpy as np

from convlab_bpl.assistant.acts import UNCONSTRAINED_VALUES
from convlab_bpl.data.tables.numbers import parse_number
from convlab_bpl.goals.text import is_clock_time
from convlab_bpl.language.constraints import Constraint, parse_constraint
from convlab_bpl.simulation.multi_domain.schema import Domain
from convlab_bpl.tasks.multi_domain import MultiDomain
from convlab_bpl.tasks.multiwoz.schema import WEEK

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ORDINAL_SCALES = (("cheap", "moderate", "expensive"), ("small", "medium", "large"), WEEK)


def is_single_value(constraint: Constraint) -> bool:
    """Return whether `constraint` is equality with one value."""
    return constraint.operator == "=" and len(constraint.operands) == 1


def get_bounds(constraint: Constraint) -> list[tuple[str, str]]:
    """Return the (operator, operand) of each bound of `constraint`."""
    if constraint.operator == "between":
        return list(zip((">=", "<="), sorted(constraint.operands, key=to_number), strict=True))
    is_bound = constraint.operator in _COMPARISONS
    return [(constraint.operator, "|".join(constraint.operands))] * is_bound


def to_number(text: str) -> float:
    """Return the position of `text` on its scale: a number, minutes, or a rank. Else NaN."""
    for scale in _ORDINAL_SCALES:
        if text.lower() in scale:
            return scale.index(text.lower())
    return 0 if text.lower() == "free" else parse_number(text)


def match_bounds(numbers: np.ndarray, constraint: Constraint) -> np.ndarray:
    """Return the mask of the `numbers` within the bounds of `constraint`."""
    masks = [_COMPARISONS[sign](numbers, to_number(text)) for sign, text in get_bounds(constraint)]
    return np.logical_and.reduce(masks)


class ConstraintSet:
    """The constraints in force on one domain's rows.

    Attributes:
        values: By slot, the values in the syntax of `constraints.py`, all of which apply.
    """

    def __init__(self, task: MultiDomain, domain: Domain) -> None:
        self._domain, self._schema, self._ontology = domain, task.task_data.schema, task.ontology
        self._table = task.get_table(domain.name)
        self.values: dict[str, list[str]] = {}

    def is_column(self, slot: str) -> bool:
        """Return whether a value of `slot` constrains the rows."""
        return not self._domain.is_taxi and slot in self._domain.constraints + self._domain.requests

    def can_apply(self, slot: str, value: str) -> bool:
        """Return whether the domain can be searched or booked with `value` for `slot`."""
        domain, constraint = self._domain, self._parse_value(slot, value)
        if slot in domain.booking_slots + domain.prerequisites:
            return is_single_value(constraint)
        if domain.is_taxi and slot in domain.constraints:
            return self.to_tracker_value(slot, [value]) != "dontcare"
        if not self.is_column(slot):
            return False
        operands = [operand for _, operand in get_bounds(constraint)]
        return not operands or (
            all(math.isfinite(to_number(operand)) for operand in operands)
            and bool(np.isfinite(self._get_numbers(slot, operands[0])).any())
        )

    def update_slot(self, slot: str, values: list[str]) -> None:
        """Add one turn's `values` of `slot`, and drop the earlier ones that they replace."""
        new_values = [value for value in values if value not in UNCONSTRAINED_VALUES]
        kept_values = [
            old
            for old in self.values.pop(slot, [])
            if new_values and not any(self._is_replacement(slot, new, old) for new in new_values)
        ]
        if new_values:
            self.values[slot] = list(dict.fromkeys(kept_values + new_values))

    def replace_slot(self, slot: str, value: str) -> None:
        """Make `value` the only constraint of `slot`."""
        self.values[slot] = [value]
        if value in UNCONSTRAINED_VALUES:
            del self.values[slot]

    def to_tracker_value(self, slot: str, values: list[str]) -> str:
        """Return the part of `values` that the tracker can apply, or `dontcare`."""
        sign = {self._schema.start: ">", self._schema.end: "<"}.get(slot)
        for constraint in (self._parse_value(slot, value) for value in values):
            if is_single_value(constraint):
                return constraint.operands[0]
            for bound_operator, operand in get_bounds(constraint):
                is_complete = not self._domain.is_taxi or constraint.operator != "between"
                if bound_operator[0] == sign and is_complete:
                    return operand
        return "dontcare"

    def get_masked_slots(self) -> list[str]:
        """Return the slots whose constraints the tracker does not apply in full."""
        return [
            slot
            for slot, values in self.values.items()
            if slot not in self._domain.constraints
            or values != [self.to_tracker_value(slot, values)]
        ]

    def has_only_upper_bound(self, slot: str) -> bool:
        """Return whether `slot` has an upper bound and no lower one."""
        constraints = (self._parse_value(slot, value) for value in self.values.get(slot, ()))
        return {sign[0] for item in constraints for sign, _ in get_bounds(item)} == {"<"}

    def match_rows(self, slots: Iterable[str]) -> np.ndarray:
        """Return the mask of the rows that satisfy the constraints of `slots`."""
        mask = np.ones(len(self._table), bool)
        for slot in slots:
            for value in self.values.get(slot, ()):
                mask &= self.match_value(slot, value)
        return mask

    def match_value(self, slot: str, value: str) -> np.ndarray:
        """Return the mask of the rows that satisfy one constraint."""
        constraint = self._parse_value(slot, value)
        if get_bounds(constraint):
            return match_bounds(self._get_numbers(slot, constraint.operands[0]), constraint)
        mask = np.zeros(len(self._table), bool)
        for operand in constraint.operands:
            mask |= self._table.match_value(slot, operand)
            if math.isfinite(number := parse_number(operand)):
                mask |= self._table.get_numbers(slot) == number
        return ~mask if constraint.operator == "!=" else mask

    def _parse_value(self, slot: str, value: str) -> Constraint:
        """Parse `value` unless it is a literal. A departure or arrival time is a bound."""
        schema, constraint = self._schema, parse_constraint(value)
        if not is_single_value(constraint) and (
            value in schema.choices.get(slot, ())
            or (self.is_column(slot) and self._table.match_value(slot, value).any())
        ):
            return Constraint("=", (value,))
        operands = tuple(self._ontology.normalize_value(slot, text) for text in constraint.operands)
        is_time = is_single_value(constraint) and is_clock_time(operands[0])
        if is_time and slot in (schema.start, schema.end):
            return Constraint(">=" if slot == schema.start else "<=", operands)
        return Constraint(constraint.operator, operands)

    def _is_replacement(self, slot: str, new_value: str, old_value: str) -> bool:
        new, old = self._parse_value(slot, new_value), self._parse_value(slot, old_value)
        if new.operator == "=":
            return True
        if "!=" in (new.operator, old.operator):
            # An exclusion adds to the other constraints, unless together they exclude all rows.
            is_compatible = self.match_value(slot, new_value) & self.match_value(slot, old_value)
            return new.operator != old.operator and not is_compatible.any()
        # Only a lower and an upper bound around a non-empty interval add up.
        bounds = {sign[0]: to_number(text) for sign, text in get_bounds(new) + get_bounds(old)}
        if "between" in (new.operator, old.operator) or len(bounds) < 2:
            return True
        return bounds[">"] >= bounds["<"]

    def _get_numbers(self, slot: str, operand: str) -> np.ndarray:
        """Return the cells of `slot` on the scale of `operand`, with NaN for those not on it."""
        table = self._table
        for scale in _ORDINAL_SCALES:
            if operand.lower() in scale:
                masks = [table.match_value(slot, word) for word in scale]
                return np.select(masks, list(range(len(scale))), np.nan)
        return np.where(table.match_value(slot, "free"), 0, table.get_numbers(slot))
