"""Runs an external `Agent`, which has state, as an `Actor`."""

from typing import Any

import numpy as np

from convlab_bpl.dialogues import View
from convlab_bpl.policies.external import Agent, convert_actions
from convlab_bpl.simulation.base import Simulator


class AgentActor:
    """Numbers the episodes of consecutive batches from 0, and resets `agent` for each batch."""

    def __init__(self, agent: Agent, simulator: Simulator, is_multi_binary: bool) -> None:
        self._agent, self._simulator, self._is_multi_binary = agent, simulator, is_multi_binary
        self._first_id = self._episode_count = 0

    def __call__(self, view: View) -> np.ndarray:
        if view.step == 0:
            self._first_id = self._episode_count
            self._episode_count += len(view.dialogues)
            self._agent.reset_episodes(self._first_id + view.dialogues)
        arguments: list[Any] = [self._first_id + view.dialogues, view.features, view.allowed.copy()]
        if getattr(self._agent, "needs_acts", False):
            arguments.append([self._simulator.get_last_turn(index) for index in view.dialogues])
        actions = self._agent.select_actions(*arguments)
        return convert_actions(actions, view.allowed, self._is_multi_binary)
