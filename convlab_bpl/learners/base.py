"""The base class of learners."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from convlab_bpl.core.components import Component
from convlab_bpl.dialogues import Outcomes, View
from convlab_bpl.errors import InputError
from convlab_bpl.policies import BasePolicy


class Learner(Component, ABC):
    """Trains a policy from rollouts. A subclass implements `policy`, `explore` and `learn`."""

    takes_demonstrations: ClassVar = False
    """Whether it implements `warm_start`."""
    needs_demonstrations: ClassVar = False
    """Whether it requires `demonstrations` above 0."""
    requires_discrete_actions: ClassVar = False
    """Whether it takes one action in each turn. If so, `space = "convlab2"` selects ConvLab-2's
    500 single and combined actions."""

    @abstractmethod
    def policy(self) -> BasePolicy:
        """Return the current greedy policy, with weights that later updates do not modify."""

    @abstractmethod
    def explore(self, policy: BasePolicy, view: View) -> np.ndarray:
        """Return the training actions, a mask of shape (episode, action).

        `policy` is the result of `policy()` at the start of this epoch.
        """

    @abstractmethod
    def learn(self, outcomes: Outcomes) -> None:
        """Update the learner from one epoch's rollouts."""

    def start_from(self, policy: BasePolicy) -> None:
        """Load the weights of the run's `initial_policy`, before the first episode."""
        raise InputError(f"{type(self).__name__} cannot start from an initial_policy")

    def warm_start(self, outcomes: Outcomes) -> None:
        """Update the learner from the expert's demonstrations, if `takes_demonstrations`."""
        raise NotImplementedError


def check_initial_network(policy: BasePolicy, network: str) -> None:
    """Raise an InputError unless `policy` has the architecture of `learner.network`."""
    if policy.architecture != network:
        raise InputError(
            f"initial_policy needs learner.network = {policy.architecture!r}, got {network!r}"
        )
