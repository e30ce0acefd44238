"""The Gymnasium spaces of one dialogue."""

from typing import Any

import numpy as np
from gymnasium import spaces

from convlab_bpl.policies.scales import parse_scaled_name
from convlab_bpl.simulation.base import Simulator
from convlab_bpl.simulation.multi_domain.simulator import MultiDomainSimulator
from convlab_bpl.simulation.single_domain.simulator import SingleDomainSimulator
from convlab_bpl.tasks.base import Task


def create_action_space(task: Task) -> spaces.Space[Any]:
    """Return `MultiBinary` if a turn may have several actions, and `Discrete` otherwise."""
    return (spaces.MultiBinary if task.is_multi_binary else spaces.Discrete)(len(task.actions))


def create_observation_space(task: Task, simulator: Simulator) -> spaces.Box:
    """Return the bounds of the features. Those of a custom simulator are infinite."""
    shape = (len(task.features),)
    if type(simulator) is SingleDomainSimulator:
        return spaces.Box(0, _compute_single_domain_maxima(simulator), shape, np.float32)
    if isinstance(simulator, MultiDomainSimulator):
        return spaces.Box(*simulator.space.feature_bounds, shape, np.float32)
    return spaces.Box(-np.inf, np.inf, shape, np.float32)


def _compute_single_domain_maxima(simulator: SingleDomainSimulator) -> np.ndarray:
    """Return each feature's maximum. All are flags, except the turn and the match counts."""
    names, slot_count = simulator.task_data.features, len(simulator.task_data.schema.slots)
    maxima = np.ones(len(names), np.float32)
    last_turn = sum(name.startswith("turn_") for name in names) - 1
    maxima[names.index("turn")] = last_turn / 10
    row_count = simulator.task_data.database.cells.shape[1]
    maxima[-1 - slot_count :] = row_count / 100 / 2 ** parse_scaled_name(names[-1])[1]
    return maxima
