"""Mixins that seed ConvLab's agenda and agenda user, and suppress their output."""

import copy
import io
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import cache, lru_cache
from typing import Any, ClassVar, TypeVar

from convlab_bpl.convlab_common.randomness import (
    GlobalRandom,
    SeededRandom,
    rebind_globals,
    seed_global_rngs,
)
from convlab_bpl.goals import Goal

T = TypeVar("T")
CACHE_SIZE = 2**16


class SeededAgenda:
    """Makes ConvLab's agenda sample from `rng` instead of the `random` module."""

    def __init__(self, goal: Any, rng: SeededRandom | GlobalRandom) -> None:
        self.rng = rng
        self._call_with_rng("__init__", goal)

    def _Agenda__push(self, *act: Any) -> None:
        self._call_with_rng("_Agenda__push", *act)

    def _handle_select(self, *act: Any) -> Any:
        return self._call_with_rng("_handle_select", *act)

    def _call_with_rng(self, method: str, *arguments: Any) -> Any:
        return rebind_globals(getattr(super(), method).__func__, random=self.rng)(self, *arguments)


class SeededUser:
    """Lets ConvLab's agenda user start a dialogue with a specified goal and generator."""

    goal_class: ClassVar[Any]
    agenda_class: ClassVar[type[SeededAgenda]]
    reset_turn: Callable[[], None]

    def __init__(self) -> None:
        # ConvLab-3's goal generator seeds the global generators in its constructor.
        with redirect_stdout(io.StringIO()), seed_global_rngs(0):
            super().__init__()

    def start_dialogue(self, goal: Goal, rng: SeededRandom | GlobalRandom) -> None:
        """Start a dialogue on a copy of `goal`, because ConvLab's user writes answers into it."""
        self.reset_turn()
        self.goal = self.goal_class.__new__(self.goal_class)
        self.goal.set_user_goal(goal.to_dict())
        self.domain_goals = self.goal.domain_goals
        self.agenda = self.agenda_class(self.goal, rng)

    @classmethod
    @lru_cache(CACHE_SIZE)
    def _normalize_value(cls, *act: str) -> Any:
        return super()._normalize_value(*act)  # type: ignore[misc]


def copy_prototype(cls: Callable[[], T]) -> T:
    """Return a shallow copy of the prototype, which shares the data files that it has loaded."""
    return copy.copy(get_prototype(cls))


@cache
def get_prototype(cls: Callable[[], Any]) -> Any:
    """Return the cached instance of `cls`."""
    return cls()
