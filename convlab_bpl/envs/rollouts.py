"""Steps a simulator's batch to its end without recording it, as evaluation does."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from convlab_bpl.dialogues import View
from convlab_bpl.goals import GoalPool
from convlab_bpl.simulation.base import LazyObservationBatch, Simulator, Turn

Transcript: TypeAlias = list[Turn]
# Runs an episode for each goal and row of seeds, and returns their EPISODE_RESULT records.
# The list is empty, or has a transcript for each goal, to which the turns are appended.
EpisodeRunner: TypeAlias = Callable[[GoalPool, np.ndarray, list[Transcript]], np.ndarray]


def get_expert_actions(view: View) -> np.ndarray:
    """Return the actions of the task's rule policy. This function is an `Actor`."""
    return view.advice()


def iterate_steps(
    simulator: Simulator, policy: Callable[[LazyObservationBatch], np.ndarray], batch_size: int
) -> Iterator[tuple[LazyObservationBatch, np.ndarray, np.ndarray]]:
    """Step a simulator that has been reset, until all of its episodes are done.

    Yields:
        Each step's observation batch, actions and done mask, for the episodes that were active.
    """
    view = LazyObservationBatch(simulator, np.arange(batch_size), 0)
    while len(view.dialogues):
        actions = policy(view)
        done = simulator.step(view.dialogues, actions)
        yield view, actions, done
        view = LazyObservationBatch(simulator, view.dialogues[~done], view.step + 1)
