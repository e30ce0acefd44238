"""Compares a curriculum's learned goal difficulty with heuristic measures of difficulty."""

from typing import Any

import numpy as np

from convlab_bpl.envs.goal_sets import iterate_batches
from convlab_bpl.envs.rollouts import EpisodeRunner
from convlab_bpl.envs.seeding import EVALUATION_SEED, RngStream, sample_episode_seeds
from convlab_bpl.goals import GoalPool


def compare_difficulty(
    pool: GoalPool, difficulty: np.ndarray, run_episodes: EpisodeRunner
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Rank the goals by `difficulty`, and correlate it with their slots, turns and domains.

    Args:
        difficulty: Shape (len(pool),). Goals without a finite value are skipped.

    Returns:
        The goals with their difficulty, easiest first. And for each heuristic, its Spearman
        correlation with `difficulty` and its mean in each third of that order.
    """
    from scipy.stats import spearmanr  # slow to import

    order = np.argsort(difficulty, kind="stable")[: np.isfinite(difficulty).sum()]
    goals, scores = pool.take(order), difficulty[order]
    rng = RngStream.EVALUATION_USERS.create_rng(EVALUATION_SEED)
    step_counts = [
        run_episodes(batch, sample_episode_seeds(rng, len(batch)), [])["acts"]
        for batch in iterate_batches(goals)
    ]
    heuristics = {
        "slots": goals.slot_counts,
        "turns": 2 * np.concatenate(step_counts),
        "domain_switches": goals.slots.any(axis=2).sum(axis=1) - 1,
    }
    comparison = {
        name: {
            "correlation": float(spearmanr(scores, values).statistic),
            "thirds": [float(third.mean()) for third in np.array_split(values, 3)],
        }
        for name, values in heuristics.items()
        if len(values) >= 3 and np.ptp(values) and np.ptp(scores)
    }
    ranking = zip(goals, scores.tolist(), strict=True)
    return [{"difficulty": score, "goal": goal.to_dict()} for goal, score in ranking], comparison
