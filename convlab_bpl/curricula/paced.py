"""CL-rule (Liu et al. 2021): a growing fraction of the goals, those with the fewest slots first."""

import math

import numpy as np
from pydantic import Field

from convlab_bpl.curricula.base import Curriculum
from convlab_bpl.dialogues import Assignments


class Paced(Curriculum):
    """Samples from the easiest goals, whose fraction of the pool grows as sqrt(progress)."""

    class Settings(Curriculum.Settings):
        """The `curriculum.*` settings of Paced."""

        start: float = Field(0.01, gt=0, le=1)
        """The fraction of the goals that is available at the start (the paper's c0)."""
        duration: float = Field(1.0, gt=0, le=1)
        """The fraction of training after which all goals are available (the paper's N)."""

    settings: Settings

    def needs_budget(self) -> bool:
        return True

    def compute_pace(self) -> float:
        """Return the fraction of the pool that is available (equation 7)."""
        start, elapsed = self.settings.start, self.progress / self.settings.duration
        return min(1.0, math.sqrt(elapsed * (1 - start**2) + start**2))

    def get_difficulty(self) -> np.ndarray:
        """Return the sort key of each goal."""
        return self.slot_counts

    def assign(self, count: int) -> Assignments:
        order = self.sort_by_difficulty(self.get_difficulty())
        return self.entire(self.draw(count, order[: math.ceil(self.compute_pace() * len(order))]))

    def report(self) -> dict[str, float]:
        return {"pace": self.compute_pace()}
