"""The interface of a space, which maps states to observations and actions to coded acts."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from convlab_bpl.errors import InputError
from convlab_bpl.simulation.multi_domain.acts import CodedAct
from convlab_bpl.simulation.multi_domain.database import Database
from convlab_bpl.simulation.multi_domain.schema import Schema
from convlab_bpl.simulation.multi_domain.task_data import TaskData
from convlab_bpl.simulation.records import BatchBuffer


class Space(ABC):
    """Define the features and actions for one batch of environments.

    A space receives only `system_states`, the records that a deployed system has, so it cannot
    read the goal. `env_indices` selects the environments to process; `env_count` is its length.
    """

    features: tuple[str, ...]
    actions: tuple[str, ...]
    is_multi_binary: ClassVar[bool] = True
    """Whether a turn may have more than one action."""
    none_is_value: ClassVar[bool] = False
    """Whether the value `none` from a live user fills a slot, as in ConvLab-2's tracker."""
    memory_type: ClassVar[np.dtype[Any]]
    """The record type of the space's own state. It is zeroed at the start of each episode."""
    feature_bounds: tuple[float, float] = (-np.inf, np.inf)
    """The minimum and maximum of all features. Not inherited, since a subclass may add features."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.feature_bounds = vars(cls).get("feature_bounds", Space.feature_bounds)

    def __init__(self, schema: Schema, database: Database) -> None:
        self.schema, self.database = schema, database
        self.memory = BatchBuffer(self.memory_type)

    @classmethod
    def build(cls, task_data: TaskData, mask: bool) -> Self:
        """Create a space for one simulator. With `mask=False`, all actions must be valid."""
        if not mask:
            raise InputError(f"mask=False requires a convlab2 space, got {cls.__name__}")
        return cls(task_data.schema, task_data.database)

    def listen(self, system_states: np.ndarray, env_indices: np.ndarray) -> None:  # noqa: B027
        """Process each `user_turn`. Override this to store more than the tracker does."""

    @abstractmethod
    def observe(
        self, system_states: np.ndarray, env_indices: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Compute the observations and the action mask.

        Returns:
            Arrays of shape `(env_count, feature_count)` and `(env_count, action_count)`.
        """

    @abstractmethod
    def render(
        self, system_states: np.ndarray, env_indices: np.ndarray, actions: np.ndarray
    ) -> None:
        """Convert `actions` to coded acts in `system_turn`, and modify no other field.

        Args:
            actions: Boolean array of shape `(env_count, action_count)`.
        """

    @abstractmethod
    def get_expert_actions(
        self, system_states: np.ndarray, env_indices: np.ndarray, is_noisy: bool
    ) -> np.ndarray:
        """Return the rule policy's actions, boolean with shape `(env_count, action_count)`.

        Args:
            is_noisy: Whether the channel may corrupt the user's acts.
        """

    @abstractmethod
    def find_nearest_actions(self, turn: Sequence[CodedAct]) -> np.ndarray:
        """Return the actions closest to an external policy's acts, shape `(action_count,)`."""

    @abstractmethod
    def get_domain_features(self, domain: str) -> tuple[str, ...]:
        """Return the features that indicate that `domain` is active, for hierarchical learners."""
