"""The interface of a simulated user."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from convlab_bpl.core import settings
from convlab_bpl.simulation.multi_domain.database import Database
from convlab_bpl.simulation.multi_domain.noise import ConfusionTable
from convlab_bpl.simulation.records import BatchBuffer


class User(ABC):
    """Simulate the users of one batch of environments, in coded acts and independent of the space.

    `system_states` and `user_states` are the simulator's records, and `env_indices` selects those
    to process. A user reads `system_turn` and `goal`, and writes `user_turn`, `goal_status` and
    `out_of_turns`.
    """

    class Settings(settings.Settings):
        """The keys of the `user` setting, other than `name`."""

    memory_type: ClassVar[np.dtype[Any]]
    """The record type of the user's own state. It is zeroed at the start of each episode."""

    def __init__(self, settings: Any, database: Database, confusions: ConfusionTable) -> None:
        self.settings, self.database, self.confusions = settings, database, confusions
        self.memory = BatchBuffer(self.memory_type)
        self.memories = [self.memory]

    @abstractmethod
    def begin(self, user_states: np.ndarray, env_indices: np.ndarray, seeds: np.ndarray) -> None:
        """Initialize the users for newly loaded goals. `seeds` has one seed for each."""

    @abstractmethod
    def reply(
        self, system_states: np.ndarray, user_states: np.ndarray, env_indices: np.ndarray
    ) -> np.ndarray:
        """Write each `user_turn` in reply to `system_turn`, which is empty in the first turn.

        Returns:
            Whether each user ended the dialogue, shape `(len(env_indices),)`.
        """
