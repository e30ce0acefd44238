"""The abstract base class of tasks."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from convlab_bpl.dialogues import Actor, Setup, Subtask
from convlab_bpl.errors import InputError, make_unknown_name_error
from convlab_bpl.goals import ABSENT, GoalPool, Ontology, SlotRole
from convlab_bpl.goals.subgoals import lacks_booking_constraint, lacks_request_or_booking
from convlab_bpl.goals.text import normalize_slot_name
from convlab_bpl.rewards import Reward
from convlab_bpl.simulation.agent import LiveAgent
from convlab_bpl.simulation.base import Channel, Simulator


class Synonym(NamedTuple):
    """A normalized phrase for a value, for a slot if `value` is empty, or else for the domain."""

    phrase: str
    domain: str
    slot: str = ""
    value: str = ""


class Task(ABC):
    """A dialogue task: its ontology, database, goals, observation features and actions."""

    name: str
    ontology: Ontology
    features: tuple[str, ...]
    """The name of each observation feature."""
    actions: tuple[str, ...]
    """The name of each action."""
    causes: tuple[str, ...]
    """The causes of a failed episode. Index 0 means no failure."""
    behaviors: tuple[str, ...] = ()
    """The behaviors of its simulated users, in the order of an episode result's bits."""
    max_turns: int
    is_multi_binary: bool
    """Whether the system may take several actions in one turn."""
    files: dict[str, Path]
    """The files that were read, by their paths relative to a `--data` directory."""
    goals: GoalPool | None = None
    """A fixed list of goals. A task without one implements `sample`."""
    synonyms: Sequence[Synonym] = ()
    spellings: Mapping[str, str] = {}
    """Maps a normalized value to its spelling in a table, where the two differ."""

    @property
    @abstractmethod
    def subtasks(self) -> tuple[Subtask, ...]:
        """The subtasks of the hierarchical learners."""

    def sample(
        self, size: int, domains: range | None, held_out: bool | None, rng: np.random.Generator
    ) -> GoalPool:
        """Sample `size` goals.

        Args:
            size: The number of goals.
            domains: The allowed domain counts of a goal, or None for the task's default mix.
            held_out: None for any goal: the caller applies the hold-out rule. A bool selects a
                half of split version 1.
            rng: The only source of randomness.
        """
        raise NotImplementedError

    def set_max_turns(self, max_turns: int) -> None:
        """Change the turn limit. Call this before `create_simulator`."""
        raise InputError(f"max_turns of {self.name} is fixed at {self.max_turns}, got {max_turns}")

    def get_solvable_mask(self, goals: GoalPool) -> np.ndarray:
        """Mark the goals that some policy can solve, shape (goal,)."""
        return np.ones(len(goals), bool)

    def explain_unsolvable(self, goals: GoalPool) -> dict[int, str]:
        """Return the reason for each valid goal that no policy can solve, by goal index."""
        return {}

    @abstractmethod
    def create_simulator(self, channel: Channel, user: Mapping[str, Any] = {}) -> Simulator:
        """Return a new simulator. `user` has the simulated user's `name` and settings."""

    @abstractmethod
    def agent(self, policy: Actor) -> LiveAgent:
        """Return an agent that runs `policy` in one dialogue with an external user."""

    @abstractmethod
    def iter_known_values(self) -> Iterator[tuple[str, str, str]]:
        """Yield each (domain, slot, value) that a user may inform."""

    def resolve_slot_name(self, domain: str, name: str) -> str:
        """Return the ontology's name of the slot that a goal or an act calls `name`."""
        for slot in self.ontology.slots:
            if normalize_slot_name(slot) == normalize_slot_name(name):
                return slot
        raise make_unknown_name_error("slot", name, self.ontology.slots)

    @abstractmethod
    def get_unmatched_mask(self, constraints: np.ndarray) -> np.ndarray:
        """Mark the domains in which no entity matches, shape (goal, domain).

        `constraints` has value codes, shape (goal, domain, slot).
        """

    def create_setup(self, dialogues: int, dialogues_per_epoch: int, **fields: Any) -> Setup:
        """Return the `Setup` of a run with this budget. `fields` sets its optional fields."""
        fields.setdefault("reward_bounds", Reward(self.max_turns).bounds(max_slots=0))
        return Setup(
            self.features,
            self.actions,
            self.is_multi_binary,
            self.subtasks,
            self.max_turns,
            dialogues,
            dialogues_per_epoch,
            booking_details=self.ontology.roles[SlotRole.BOOKING],
            **fields,
        )

    def make_subgoals(self, goals: GoalPool, slots: np.ndarray) -> GoalPool:
        """Apply the slot mask `slots`. `fail_info` remains only where it matches no entity."""
        subgoals = goals.mask_slots(slots)
        if subgoals.fail_info.any():
            subgoals.fail_info[~self.get_unmatched_mask(subgoals.fail_info)] = ABSENT
        return subgoals

    def find_goal_errors(self, goals: GoalPool) -> dict[int, str]:
        """Return the first error of each invalid goal, by goal index."""
        slots, constraints = goals.slots, goals.values * goals.constraints
        failures = {
            "{} has neither a request nor a booking": lacks_request_or_booking(goals, slots),
            "{}.book has no constraint to be judged against": lacks_booking_constraint(
                goals, slots
            ),
            "no row matches {}.info {}": self.get_unmatched_mask(constraints),
        }
        errors = dict.fromkeys(np.flatnonzero(goals.slot_counts == 0).tolist(), "it is empty")
        for template, has_failed in failures.items():
            for index, domain in np.argwhere(has_failed).tolist():
                name = self.ontology.domains[domain]
                errors.setdefault(
                    index, template.format(name, goals[index].to_dict()[name]["info"])
                )
        return dict(sorted(errors.items()))
