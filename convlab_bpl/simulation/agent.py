"""The base class of agents that run a policy against an external user."""

from abc import ABC, abstractmethod
from copy import copy

from convlab_bpl.dialogues import Act, Actor
from convlab_bpl.simulation.base import SINGLE_ENV, LazyObservationBatch, Simulator


class LiveAgent(ABC):
    """Tracks the system state of one dialogue, which has no goal and no simulated user."""

    def __init__(self, simulator: Simulator, policy: Actor) -> None:
        # A policy may have episode state, so each agent needs a copy.
        self._simulator, self._policy = simulator, copy(policy)
        self.reset()

    def reset(self) -> None:
        """Start a new dialogue."""
        self._simulator.allocate_batch(1)

    def reply(self, acts: list[Act]) -> list[Act]:
        """Track the user's `acts`, and return the system's acts."""
        simulator = self._simulator
        self._write_user_turn(acts)
        simulator.update_belief_state(SINGLE_ENV)
        timestep = int(simulator.get_step_counts(SINGLE_ENV)[0])
        actions = self._policy(LazyObservationBatch(simulator, SINGLE_ENV, timestep))
        simulator.apply_system_actions(SINGLE_ENV, actions)
        return simulator.get_last_turn(0)[0]

    @abstractmethod
    def _write_user_turn(self, acts: list[Act]) -> None:
        """Encode `acts` in the simulator's `user_turn` field."""
