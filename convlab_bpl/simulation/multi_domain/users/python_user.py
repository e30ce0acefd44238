"""The base class of a simulated user in plain Python."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from convlab_bpl.core import settings
from convlab_bpl.dialogues import Act


class PythonUser(ABC):
    """The user of one dialogue. The simulator creates an instance for each, and judges it.

    Acts are `[intent, domain, slot, value]`, with lower-case intents and the names of the goal.

    Attributes:
        rng: A generator with this episode's seed. A run is reproducible if the user samples only
            from it, but nothing else requires that.
    """

    class Settings(settings.Settings):
        """The keys of the `user` setting, other than `name`. A subclass adds pydantic fields."""

    def __init__(self, settings: Any, rng: np.random.Generator) -> None:
        self.settings, self.rng = settings, rng

    @abstractmethod
    def start_dialogue(self, goal: dict[str, Any]) -> None:
        """Receive the goal, or the curriculum's subgoal, in the format of `Goal.to_dict`."""

    @abstractmethod
    def reply(self, system_acts: list[Act]) -> list[Act]:
        """Return the user's next acts. The user speaks first, so the first call gets no acts."""

    @abstractmethod
    def is_done(self) -> bool:
        """Return whether the last reply ended the dialogue. `max_turns` also ends it."""
