"""The data types that tasks, curricula and learners exchange.

An episode is one dialogue, and a step or transition is one system turn. The base reward is BPL's
equation 2, in which L is `Setup.max_turns`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

# A dialogue act in ConvLab's format: [intent, domain, slot, value].
Act: TypeAlias = list[str]

# A task is long if its `max_turns` exceeds this. No published task is long.
LONG_TASK_TURNS = 64


class Subtask(NamedTuple):
    """A part of a task, such as one domain, for hierarchical learners."""

    name: str
    signs: tuple[str, ...]
    """The names of its indicator features. The current subtask is the last one with a nonzero
    indicator feature, or the first one if there is none."""
    constraints: np.ndarray
    """Shape (domain, slot): the constraint and booking slots that belong to it."""
    requests: np.ndarray
    """Shape (domain, slot): the request slots that belong to it."""


class RewardBounds(NamedTuple):
    """The magnitudes of a run's rewards, without act costs and the curiosity bonus."""

    turn: float
    """The base reward of a non-terminal step: by default, -1."""
    failure: float
    """The base reward for failure: by default, -L."""
    success: float
    """The base reward for success on a full goal: by default, 2L."""
    lowest: float
    """A lower bound on the learner's reward for one step."""
    highest: float
    """An upper bound on the learner's return from any step."""

    @property
    def scale(self) -> float:
        """The divisor that normalizes rewards to about 1."""
        return max(-self.failure, self.success / 2)


@dataclass(frozen=True)
class Setup:
    """The specification of a run that a curriculum or a learner receives."""

    features: tuple[str, ...]
    """The name of each feature of an observation."""
    actions: tuple[str, ...]
    """The name of each action."""
    several_actions: bool
    """Whether a step may have more than one action."""
    subtasks: tuple[Subtask, ...]
    max_turns: int
    """L, the maximum number of turns in an episode, counting both speakers."""
    dialogues: int
    """The training budget, in episodes, including demonstrations."""
    dialogues_per_epoch: int
    reward_bounds: RewardBounds
    booking_details: np.ndarray
    """Shape (domain, slot): the booking slots, such as the day."""
    device: str = "cpu"
    curious: bool = False
    """Whether the learner's reward includes the curiosity bonus."""


class Assignments(NamedTuple):
    """The goals of a batch of episodes."""

    goals: np.ndarray
    """Shape (episode,): the index of the full goal in the pool."""
    slots: np.ndarray
    """Shape (episode, domain, slot): the subgoal, as a mask of the full goal's slots."""


class View(Protocol):
    """A policy's observation of the episodes that await an action. It never includes the goal."""

    @property
    def dialogues(self) -> np.ndarray:
        """Shape (episode,): the index of each episode in the batch."""

    @property
    def step(self) -> int:
        """The number of steps that each episode has taken."""

    @property
    def features(self) -> np.ndarray:
        """Shape (episode, feature): the vectorized dialogue state."""

    @property
    def allowed(self) -> np.ndarray:
        """Shape (episode, action): the action mask."""

    def advice(self) -> np.ndarray:
        """Return the rule-based expert's action, one-hot, with shape (episode, action)."""


# A policy function. It returns the actions to take, as a mask of shape (episode, action).
Actor: TypeAlias = Callable[[View], np.ndarray]


class Transitions(NamedTuple):
    """The transitions of a batch of episodes, one in each row, sorted by timestep."""

    dialogue: np.ndarray
    """The index of the episode in the batch."""
    step: np.ndarray
    """The timestep within the episode, from 0."""
    features: np.ndarray
    """Shape (transition, feature): the observation."""
    allowed: np.ndarray
    """Shape (transition, action): the action mask."""
    actions: np.ndarray
    """Shape (transition, action): a mask of the actions taken."""
    reward: np.ndarray
    """For a curriculum, the base reward. For a learner, the run's, with costs and bonuses."""
    next_features: np.ndarray
    next_allowed: np.ndarray
    last: np.ndarray
    """Whether the transition is terminal."""


class Outcomes(NamedTuple):
    """The rollouts of a batch of assignments."""

    assignments: Assignments
    requests: np.ndarray
    """Shape (episode, domain, slot): the request slots of the subgoal."""
    success: np.ndarray
    """Shape (episode,): strict success on the subgoal."""
    returns: np.ndarray
    """Shape (episode,): the sum of the base rewards."""
    prizes: np.ndarray
    """Shape (episode,): the base reward for success on the subgoal, even if the episode failed."""
    met: np.ndarray
    """Shape (transition, domain, slot): the goal's slots that are achieved after the transition."""
    transitions: Transitions
    surprise: np.ndarray | None = None
    """Shape (transition,): the normalized prediction error, error / (error + recent mean error).
    It lies between 0 and 1, and is 0.5 for an average error. None without a state predictor."""
