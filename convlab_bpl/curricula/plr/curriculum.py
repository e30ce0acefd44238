"""Prioritized Level Replay (Jiang et al. 2021), with each goal as a level."""

import numpy as np
from pydantic import Field, PositiveFloat

from convlab_bpl.curricula.base import Curriculum
from convlab_bpl.curricula.plr.critic import Critic
from convlab_bpl.dialogues import Assignments, Outcomes, Setup
from convlab_bpl.goals import GoalPool


class PLR(Curriculum):
    """Replays the goals with the highest value error, and those that are most stale."""

    class Settings(Curriculum.Settings):
        """The `curriculum.*` settings of PLR."""

        temperature: PositiveFloat = 1.0
        """The temperature of rank prioritization (the paper's beta). Lower favors the top ranks."""
        staleness: float = Field(0.1, ge=0, le=1)
        """The weight of the time since a goal's latest episode (the paper's rho)."""

    settings: Settings

    def __init__(
        self, settings: Settings, setup: Setup, rng: np.random.Generator, pool: GoalPool
    ) -> None:
        super().__init__(settings, setup, rng, pool)
        self.critic, self.scores = Critic(setup, rng), np.full(len(pool), np.nan)
        self.last_episode_indices = np.zeros(len(pool), int)

    def assign(self, count: int) -> Assignments:
        """Replay a goal with a probability equal to the fraction of the pool that was seen."""
        is_seen = np.isfinite(self.scores)
        replay_count = self.rng.binomial(count, is_seen.mean())
        goals = self.draw(count - replay_count, np.flatnonzero(~is_seen))
        if replay_count:
            replayed = self.rng.choice(
                np.flatnonzero(is_seen), replay_count, p=self.compute_replay_probs()
            )
            goals = np.concatenate([goals, replayed])
        return self.entire(goals)

    def compute_replay_probs(self) -> np.ndarray:
        """Return the mixture of the score and staleness distributions over the seen goals."""
        is_seen, settings = np.isfinite(self.scores), self.settings
        ranks = 1.0 + np.argsort(np.argsort(-self.scores[is_seen]))
        score_probs = ranks ** (-1 / settings.temperature)
        score_probs *= (1 - settings.staleness) / score_probs.sum()
        ages = self.dialogues - self.last_episode_indices[is_seen]
        return score_probs + settings.staleness * ages / ages.sum()

    def observe(self, outcomes: Outcomes) -> None:
        """Set each goal's score to the mean absolute advantage of its latest episode."""
        goals, episodes = outcomes.assignments.goals, outcomes.transitions.dialogue
        errors = np.abs(self.critic.learn(outcomes.transitions))
        self.scores[goals] = np.bincount(episodes, errors) / np.bincount(episodes)
        self.last_episode_indices[goals] = self.dialogues + np.arange(len(goals))

    def report(self) -> dict[str, float]:
        return {"goals_played": int(np.isfinite(self.scores).sum())}
