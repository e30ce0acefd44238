"""The interface between DQN and its network, and the implementation for `mlp`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np
from pydantic import PositiveInt

from convlab_bpl.core.components import Checkpointable
from convlab_bpl.dialogues import Setup
from convlab_bpl.errors import InputError
from convlab_bpl.networks.q_function import QFunction, QSettings
from convlab_bpl.networks.weights import as_layers, copy_policy_weights
from convlab_bpl.policies import BasePolicy, Policy
from convlab_bpl.policies.network_names import NetworkName


class QModelSettings(QSettings):
    """The settings of a `QModel`."""

    network: NetworkName = "mlp"
    """The Q-network: `mlp`, `relational`, `gru` or a torch module as `module:Class`."""
    slot_hidden: PositiveInt = 16
    """The number of hidden units for each slot of a `relational` network, which has no `hidden`."""


class QModel(Checkpointable, ABC):
    """A Q-network with its target network and update. It takes `(settings, setup, rng)`."""

    is_recurrent = False
    """Whether `fit` requires whole episodes, with the columns `episode` and `timestep`."""
    max_q_value = math.inf
    """The upper bound on the value of the next state in the targets."""

    @abstractmethod
    def fit(self, batch: Mapping[str, np.ndarray]) -> None:
        """Train on the columns of `QFunction.fit`, and on `allowed` unless the network is `mlp`."""

    @abstractmethod
    def to_policy(self) -> BasePolicy:
        """Return the greedy policy, with a copy of the weights."""

    @abstractmethod
    def load_policy(self, policy: BasePolicy) -> None:
        """Copy the weights of a policy of this architecture into the online and target networks."""


class MLPQModel(QFunction, QModel):
    """The compiled `QFunction`, from a task's features to its actions."""

    _EXCLUDED_FROM_STATE = QFunction._EXCLUDED_FROM_STATE | {"setup"}

    def __init__(self, settings: QModelSettings, setup: Setup, rng: np.random.Generator) -> None:
        require_cpu(setup, "DQN with learner.network = 'mlp'")
        super().__init__(settings, len(setup.features), len(setup.actions), rng)
        self.setup = setup

    def to_policy(self) -> Policy:
        return Policy(self.setup.features, self.setup.actions, self.copy_layers())

    def load_policy(self, policy: BasePolicy) -> None:
        copy_policy_weights(policy, as_layers(self.weights, self.sizes))
        self.target_weights[:] = self.weights


def require_cpu(setup: Setup, subject: str) -> None:
    """Raise an InputError if `setup.device` is not the CPU, which `subject` is compiled for."""
    if setup.device != "cpu":
        raise InputError(
            f"{subject} is compiled for the CPU: expected device = 'cpu', got {setup.device!r}"
        )
