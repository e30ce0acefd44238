"""The syntax of an inform act's value.

A value is `dontcare`, `thai`, `thai|greek` (either), `!=thai`, `!=thai|greek` (neither), a bound
such as `<=30` or `<09:00`, or an inclusive span such as `20-30`. If a turn has several acts for one
slot, all of them apply.
"""

import re
from typing import NamedTuple

_OPERATOR = re.compile(r"(!=|[<>]=?)? ?(.*)", re.DOTALL)
_SPAN = re.compile(r"(-?\d[\d.:]*) ?- ?(-?\d[\d.:]*)")


class Constraint(NamedTuple):
    """A parsed value. `operator` is `=`, `!=`, `<`, `<=`, `>`, `>=` or `between`."""

    operator: str
    operands: tuple[str, ...]


def parse_constraint(value: str) -> Constraint:
    """Parse `value`. The caller first rules out a literal cell of the table, such as `5-12`."""
    if span := _SPAN.fullmatch(value):
        return Constraint("between", span.groups())
    [(operator, operands), *_] = _OPERATOR.findall(value)
    return Constraint(operator or "=", tuple(operands.split("|")))
