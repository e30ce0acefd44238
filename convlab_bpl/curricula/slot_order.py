"""SNA and SND (Saito 2018, as BPL uses them): goals in order of their slot count."""

import numpy as np

from convlab_bpl.curricula.base import Curriculum
from convlab_bpl.dialogues import Assignments


class SlotOrder(Curriculum):
    """Trains on each goal size in turn, for a time proportional to its number of goals."""

    class Settings(Curriculum.Settings):
        """The `curriculum.*` settings of SlotOrder."""

        descending: bool = False
        """Whether the largest goals come first."""
        cumulative: bool = False
        """Whether the earlier sizes remain available."""

    settings: Settings

    def needs_budget(self) -> bool:
        return True

    def assign(self, count: int) -> Assignments:
        keys = -self.slot_counts if self.settings.descending else self.slot_counts
        current_key = np.sort(keys)[min(int(self.progress * len(keys)), len(keys) - 1)]
        is_available = keys <= current_key if self.settings.cumulative else keys == current_key
        return self.entire(self.draw(count, np.flatnonzero(is_available)))
