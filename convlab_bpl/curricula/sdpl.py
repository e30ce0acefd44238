"""Scheduled Dialog Policy Learning (Liu et al. 2021).

A goal's difficulty is the prediction error of its latest episodes. The easiest goals come first.
"""

import zlib
from copy import deepcopy

import numpy as np
from pydantic import Field, PositiveInt

from convlab_bpl.curricula.paced import Paced
from convlab_bpl.dialogues import Assignments, Outcomes, Setup
from convlab_bpl.goals import GoalPool

# All stored episodes are rescored when the new ones reach this fraction of their number, so the
# amortized cost of an episode does not grow with the pool.
RESCORING_FRACTION = 0.2
_SCORING_BATCH_SIZE = 64


class SDPL(Paced):
    """Sorts the goals by the prediction error of their latest episodes.

    The error falls as the predictor trains, so only scores from one predictor are comparable. All
    come from `scorer`, a frozen copy, and all are recomputed when that copy is replaced.
    """

    class Settings(Paced.Settings):
        """The `curriculum.*` settings of SDPL."""

        remembered: PositiveInt = 3
        """The number of latest episodes whose mean score is a goal's difficulty (the paper's K)."""
        scoring: float = Field(0.2, ge=0, le=1)
        """The fraction of episodes that score the pool's goals in round-robin order."""

    settings: Settings

    def __init__(
        self, settings: Settings, setup: Setup, rng: np.random.Generator, pool: GoalPool
    ) -> None:
        super().__init__(settings, setup, rng, pool)
        self.scores = np.full((len(pool), settings.remembered), np.nan)
        # The compressed transitions of each episode, by its index in `scores`.
        self.stored_episodes: dict[tuple[int, int], bytes] = {}
        self.episode_counts = np.zeros(len(pool), int)
        self.scoring_order, self.scoring_count = rng.permutation(len(pool)), 0
        self.scorer, self.episodes_since_rescoring = deepcopy(self.predictor), 0

    def needs_surprise(self) -> bool:
        return True

    def assign(self, count: int) -> Assignments:
        goals = super().assign(count).goals
        for index in np.flatnonzero(self.rng.random(count) < self.settings.scoring):
            goals[index] = self.scoring_order[self.scoring_count % len(self.pool)]
            self.scoring_count += 1
        return self.entire(goals)

    def observe(self, outcomes: Outcomes) -> None:
        transitions, keys = outcomes.transitions, []
        rows = np.hstack(
            [transitions.features, transitions.actions, transitions.next_features], dtype=np.float32
        )
        for episode, goal in enumerate(outcomes.assignments.goals.tolist()):
            keys.append((goal, int(self.episode_counts[goal]) % self.settings.remembered))
            self.stored_episodes[keys[-1]] = zlib.compress(
                rows[transitions.dialogue == episode].tobytes(), 1
            )
            self.episode_counts[goal] += 1
        self.episodes_since_rescoring += len(keys)
        if self.episodes_since_rescoring >= RESCORING_FRACTION * len(self.stored_episodes):
            self.scorer, self.episodes_since_rescoring = deepcopy(self.predictor), 0
            self.scores[:], keys = np.nan, list(self.stored_episodes)
        for start in range(0, len(keys), _SCORING_BATCH_SIZE):
            self._score_episodes(keys[start : start + _SCORING_BATCH_SIZE])

    warm_start = observe

    def _score_episodes(self, keys: list[tuple[int, int]]) -> None:
        """Set each episode's score to the sum of its prediction errors (equation 5)."""
        assert self.scorer
        feature_count, action_count = len(self.setup.features), len(self.setup.actions)
        buffers = (zlib.decompress(self.stored_episodes[key]) for key in keys)
        width = 2 * feature_count + action_count
        episodes = [np.frombuffer(buffer, np.float32).reshape(-1, width) for buffer in buffers]
        columns = np.hsplit(np.concatenate(episodes), [feature_count, feature_count + action_count])
        indices = np.repeat(np.arange(len(keys)), [len(rows) for rows in episodes])
        self.scores[*np.transpose(keys)] = np.bincount(
            indices, self.scorer.compute_errors(*columns)
        )

    def get_learned_difficulty(self) -> np.ndarray:
        """Return the mean score of each goal's episodes (equation 6), or NaN if it has none."""
        score_counts = np.isfinite(self.scores).sum(axis=1)
        return np.nansum(self.scores, axis=1) / np.where(score_counts, score_counts, np.nan)

    def get_difficulty(self) -> np.ndarray:
        """Return the learned difficulty, with the median for a goal that has no score."""
        scores = self.get_learned_difficulty()
        is_scored = np.isfinite(scores)
        return np.where(is_scored, scores, np.median(scores[is_scored]) if is_scored.any() else 0)
