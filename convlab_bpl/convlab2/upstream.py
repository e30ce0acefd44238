"""Subclasses of ConvLab-2's user, tracker, database and evaluator, with seeds and caches.

ConvLab-2's code still makes every decision, and none of its modules is patched.
"""

import copy
import io
from functools import lru_cache
from typing import Any

from convlab2.dst.rule.multiwoz import RuleDST, dst_util
from convlab2.evaluator.multiwoz_eval import MultiWozEvaluator
from convlab2.policy.rule.multiwoz import policy_agenda_multiwoz as agenda_module
from convlab2.util.multiwoz.dbquery import Database

from convlab_bpl.convlab_common.randomness import SeededRandom, rebind_globals
from convlab_bpl.convlab_common.upstream import (
    CACHE_SIZE,
    SeededAgenda,
    SeededUser,
    copy_prototype,
    get_prototype,
)

# mypy: allow-subclassing-any


class Agenda(SeededAgenda, agenda_module.Agenda):
    """ConvLab-2's agenda, which samples from `rng`."""


class User(SeededUser, agenda_module.UserPolicyAgendaMultiWoz):
    """ConvLab-2's agenda user, which can start with a specified goal and generator."""

    goal_class, agenda_class = agenda_module.Goal, Agenda


@lru_cache(CACHE_SIZE)
def _normalize_value(domain: str, slot: str, value: str) -> Any:
    normalize = rebind_globals(dst_util.normalize_value, _log=lambda message: None)
    return normalize(get_prototype(Tracker).value_dict, domain, slot, value)


class Tracker(RuleDST):
    """ConvLab-2's tracker, which writes no `unknown_slot.log` or `fuzzy_recognition.log`."""

    update = rebind_globals(
        RuleDST.update,
        normalize_value=lambda values, *key: _normalize_value(*key),
        open=lambda *args: io.StringIO(),
    )


class IndexedDatabase(Database):
    """Caches the rows that match each constraint, and queries only their intersection."""

    def __init__(self) -> None:
        super().__init__()
        self._row_sets: dict[tuple[str, str, str], frozenset[int]] = {}

    def query(self, domain: str, constraints: Any, *args: Any, **kwargs: Any) -> Any:
        # A taxi query generates a random taxi, which would advance the global generator.
        query = rebind_globals(Database.query, deepcopy=copy.copy, random=SeededRandom(1))
        constraints = [(slot, value) for slot, value in constraints if value]
        if domain in ("taxi", "police", "hospital") or args or "ignore_open" in kwargs:
            return query(self, domain, constraints, *args, **kwargs)
        for slot, value in constraints:
            if (domain, slot, value) not in self._row_sets:
                matches = query(self, domain, [(slot, value)])
                self._row_sets[domain, slot, value] = frozenset(int(row["Ref"]) for row in matches)
        table = self.dbs[domain]
        row_sets = sorted((self._row_sets[domain, s, v] for s, v in constraints), key=len)
        rows = sorted(frozenset.intersection(*row_sets)) if row_sets else range(len(table))
        subset = copy.copy(self)
        subset.dbs = {domain: [table[row] for row in rows]}
        matches = query(subset, domain, [], **kwargs)
        return [row | {"Ref": f"{rows[int(row['Ref'])]:08}"} for row in matches]


class Evaluator(MultiWozEvaluator):
    """ConvLab-2's evaluator, with the indexed database."""

    def __init__(self) -> None:
        super().__init__()
        self.database = copy_prototype(IndexedDatabase)
