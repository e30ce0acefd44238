"""A non-adaptive baseline: train on a few domains of each goal, and test on full goals."""

from pydantic import Field, PositiveInt

from convlab_bpl.curricula.base import Curriculum
from convlab_bpl.dialogues import Assignments
from convlab_bpl.goals.subgoals import sample_domains


class ShortGoals(Curriculum):
    """Keeps a random subset of a goal's domains, sampled again for each episode."""

    class Settings(Curriculum.Settings):
        """The `curriculum.*` settings of ShortGoals."""

        domains: PositiveInt = 1
        """The number of domains to keep of each goal."""
        duration: float = Field(1.0, gt=0, le=1)
        """The fraction of training that uses short goals. Full goals follow."""

    settings: Settings

    def needs_budget(self) -> bool:
        return self.settings.duration < 1

    def assign(self, count: int) -> Assignments:
        goals, slots = super().assign(count)
        if self.progress <= self.settings.duration:
            slots = sample_domains(slots, self.settings.domains, self.rng)
        return Assignments(goals, slots)
