"""Evaluates a greedy policy on full goals, in memory that is constant in the number of goals."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from convlab_bpl.core.parallel import parallel_map
from convlab_bpl.dialogues import Actor
from convlab_bpl.envs.rollouts import EpisodeRunner, Transcript, iterate_steps
from convlab_bpl.envs.seeding import RngStream, sample_episode_seeds
from convlab_bpl.evaluation.metrics import (
    CHANNEL_COUNTS,
    EPISODE_SCORES,
    SCORES,
    has_channel_counts,
    summarize_channel,
)
from convlab_bpl.goals import GoalPool
from convlab_bpl.rewards import Reward
from convlab_bpl.simulation.base import Simulator
from convlab_bpl.tasks.base import Task


def create_episode_runner(simulator: Simulator, policy: Actor) -> EpisodeRunner:
    """Return a function that runs one episode of `policy` for each goal of a batch."""

    def run_episodes(
        goals: GoalPool, seeds: np.ndarray, transcripts: list[Transcript]
    ) -> np.ndarray:
        simulator.recorded_turns = defaultdict(list) if transcripts else None
        simulator.reset(goals, seeds)
        for env_index, transcript in enumerate(transcripts):
            transcript += _pop_turns(simulator, env_index, is_first=True)
        for view, _, _ in iterate_steps(simulator, policy, len(goals)):
            for env_index in view.dialogues if transcripts else ():
                transcripts[env_index] += _pop_turns(simulator, env_index)
        return simulator.get_results()

    return run_episodes


def _pop_turns(simulator: Simulator, env_index: int, is_first: bool = False) -> Transcript:
    """Return the turns of the last step: those that the channel has recorded, if any."""
    if simulator.recorded_turns and env_index in simulator.recorded_turns:
        return simulator.recorded_turns.pop(env_index)
    system_acts, user_acts = simulator.get_last_turn(env_index)
    return [("user", user_acts)] if is_first else [("system", system_acts), ("user", user_acts)]


class ThreadLocalRunner(threading.local):
    """A thread-safe episode runner: `create_runner` is called once in each thread that uses it."""

    def __init__(self, create_runner: Callable[[], EpisodeRunner]) -> None:
        self._run_episodes = create_runner()

    def __call__(
        self, goals: GoalPool, seeds: np.ndarray, transcripts: list[Transcript]
    ) -> np.ndarray:
        return self._run_episodes(goals, seeds, transcripts)


def evaluate_policy(
    task: Task,
    run_episodes: EpisodeRunner,
    batches: Iterable[GoalPool],
    seed: int,
    max_transcripts: int = 0,
) -> dict[str, Any]:
    """Run one episode for each goal in `batches`, and return `ScoreAccumulator.get_summary()`.

    Args:
        run_episodes: Batches run in parallel if this is a `ThreadLocalRunner`.
        seed: The seed of the simulated users.
        max_transcripts: If positive, the first failed episodes are added as `failed_dialogues`.
    """
    accumulator, failed_episodes = ScoreAccumulator(task), list[dict[str, Any]]()
    rng = RngStream.EVALUATION_USERS.create_rng(seed)

    # Recording is slow, so only the failed episodes are rerun with it, where the goal and the seeds
    # determine an episode. Other runners may have custom code, and run each episode exactly once.
    is_reproducible = isinstance(run_episodes, ThreadLocalRunner)

    def run_batch(batch: tuple[GoalPool, np.ndarray]) -> tuple[Any, ...]:
        is_recorded = not is_reproducible and len(failed_episodes) < max_transcripts
        transcripts: list[Transcript] = [[] for _ in range(len(batch[0]) * is_recorded)]
        results = run_episodes(*batch, transcripts)
        return *batch, results, transcripts, task.get_solvable_mask(batch[0])

    seeded_batches = ((goals, sample_episode_seeds(rng, len(goals))) for goals in batches)
    map_batches = parallel_map if is_reproducible else map
    for goals, seeds, results, recorded, is_solvable in map_batches(run_batch, seeded_batches):
        accumulator.add_results(results, is_solvable)
        indices = np.flatnonzero(~results["strict_success"])
        if len(indices := indices[: max_transcripts - len(failed_episodes)]):
            transcripts: list[Transcript] = [
                recorded[index] if recorded else [] for index in indices
            ]
            if not recorded:
                run_episodes(goals.take(indices), seeds[indices], transcripts)
            failures = _list_failures(results[indices])
            failed_episodes += [
                {
                    "goal": goals[index].to_dict(),
                    **accumulator.describe_failure(*failure),
                    "turns": transcript,
                }
                for index, failure, transcript in zip(indices, failures, transcripts, strict=True)
            ]
    summary = accumulator.get_summary()
    return summary | {"failed_dialogues": failed_episodes} if max_transcripts else summary


def _list_failures(results: np.ndarray) -> Iterator[tuple[int, int, bool]]:
    """Yield each result's cause and domain, and whether a turn in that domain was misread."""
    is_misread = np.zeros(len(results), bool)
    if has_channel_counts(results):
        is_misread = results["misread_domains"] >> results["cause_domain"] & 1 == 1
    columns = results["cause"], results["cause_domain"], is_misread
    return zip(*(column.tolist() for column in columns), strict=True)


class _Breakdown:
    """Strict success by category. An episode's categories are a bitset, bit i for `names[i]`."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names, self._bits = names, 1 << np.arange(len(names), dtype=np.int32)[:, None]
        self._counts = np.zeros((2, len(names)), int)

    def add_episodes(self, present: np.ndarray, solved: np.ndarray) -> None:
        self._counts += [np.count_nonzero(bits & self._bits, axis=1) for bits in (present, solved)]

    def get_summary(self) -> dict[str, dict[str, float]]:
        return {
            name: {"dialogues": count, "strict_success": success_count / count}
            for name, count, success_count in zip(self._names, *self._counts.tolist(), strict=True)
            if count
        }


class ScoreAccumulator:
    """Running sums over batches of episode results."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._sums, self._counts = np.zeros((2, len(SCORES)))
        self._domains, self._behaviors = map(_Breakdown, (task.ontology.domains, task.behaviors))
        self._failure_counts = Counter[tuple[int, int, bool]]()
        self._channel_counts = Counter[str]()

    def add_results(self, results: np.ndarray, is_solvable: np.ndarray) -> None:
        """Add episode `results`. `is_solvable` marks the goals that some policy can achieve."""
        is_success, step_counts = results["strict_success"], results["acts"]
        returns = Reward(self._task.max_turns).compute_returns(is_success, step_counts)
        # Shape (score, episode), in the order of SCORES. NaN marks an undefined score.
        scores = np.array(
            [*(results[name] for name in EPISODE_SCORES), 2 * step_counts, returns, is_solvable]
        )
        is_defined = ~np.isnan(scores)
        self._sums += np.where(is_defined, scores, 0).sum(axis=1)
        self._counts += is_defined.sum(axis=1)
        self._domains.add_episodes(results["domains"], results["solved_domains"])
        self._behaviors.add_episodes(results["behaviors"], results["behaviors"] * is_success)
        self._failure_counts.update(_list_failures(results[~is_success]))
        if has_channel_counts(results):
            self._channel_counts.update({name: int(results[name].sum()) for name in CHANNEL_COUNTS})

    def describe_failure(self, cause: int, domain: int, is_misread: bool) -> dict[str, str]:
        """Return the names of the `cause` and `domain` indices of a failed episode."""
        return {
            "cause": "NLU error, then " * is_misread + self._task.causes[cause],
            "domain": self._task.ontology.domains[domain],
        }

    def get_summary(self) -> dict[str, Any]:
        """Return the mean scores, and the counts by domain, user behavior and failure cause."""
        totals = zip(SCORES, self._sums, self._counts, strict=True)
        by_behavior = self._behaviors.get_summary()
        return {
            **{name: float(total / count) if count else None for name, total, count in totals},
            "dialogues": int(self._counts[0]),
            "by_domain": self._domains.get_summary(),
            **({"by_habit": by_behavior} if by_behavior else {}),
            **summarize_channel(self._channel_counts),
            "failures": [
                {**self.describe_failure(*failure), "dialogues": count}
                for failure, count in self._failure_counts.most_common()
            ],
        }
