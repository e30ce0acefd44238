"""DQN's update for a torch module. A recurrent one is trained on whole episodes, as in DRQN."""

from collections.abc import Mapping
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from convlab_bpl.dialogues import Setup
from convlab_bpl.networks.q_model import QModel, QModelSettings
from convlab_bpl.networks.torch_mlp import apply_gradients, to_tensors
from convlab_bpl.networks.trainable_network import TrainableNetwork
from convlab_bpl.policies import BasePolicy

_MAX_GRADIENT_NORM = 1.0


class TorchQModel(QModel):
    """RMSprop on minibatches of `batch_size` transitions, or of as many episodes if recurrent."""

    _EXCLUDED_FROM_STATE = QModel._EXCLUDED_FROM_STATE | {"rng", "is_recurrent", "max_q_value"}

    def __init__(self, settings: QModelSettings, setup: Setup, rng: np.random.Generator) -> None:
        self.settings, self.setup, self.rng = settings, setup, rng
        self.network = TrainableNetwork(settings.network, settings.hidden, setup, rng)
        self.network.output_scale.fill_(setup.reward_bounds.scale)
        self.is_recurrent, self.target_network = self.network.is_recurrent, deepcopy(self.network)
        self.optimizer = torch.optim.RMSprop(
            self.network.parameters(), settings.learning_rate, foreach=True
        )

    def to_policy(self) -> BasePolicy:
        return self.network.to_policy(self.setup, is_multi_binary=False)

    def load_policy(self, policy: BasePolicy) -> None:
        for network in (self.network, self.target_network):
            network.load_policy(policy)

    def fit(self, batch: Mapping[str, np.ndarray]) -> None:
        row_count, batch_size = len(batch["reward"]), self.settings.batch_size
        # To a network without state, each transition is the first of a separate episode.
        _, episodes = np.unique(batch.get("episode", np.arange(row_count)), return_inverse=True)
        arrays = {**batch, "episode": episodes, "timestep": batch.get("timestep", 0 * episodes)}
        columns = dict(zip(arrays, to_tensors(self.setup.device, arrays.values()), strict=True))
        inputs = [columns[name] for name in ("features", "allowed", "episode", "timestep")]
        targets = columns["reward"] + columns["discount"] * self._compute_next_values(columns)
        actions = columns["actions"].argmax(dim=1, keepdim=True)
        order = np.argsort(episodes, kind="stable")
        with self.network.use_training_mode(self.rng):
            for rows in np.split(order, np.bincount(episodes // batch_size).cumsum()[:-1]):
                scores = self.network.score_episodes(*(column[rows] for column in inputs))
                loss = mse_loss(scores.gather(1, actions[rows]).squeeze(1), targets[rows])
                apply_gradients(self.optimizer, loss, _MAX_GRADIENT_NORM)
        self._update_target(1 - (1 - self.settings.target_rate) ** (row_count / batch_size))

    @torch.no_grad()
    def _compute_next_values(self, columns: Mapping[str, Tensor]) -> Tensor:
        """Return the target network's greatest Q-value in each row's next state."""
        inputs = [columns[name] for name in ("next_features", "next_allowed", "episode")]
        inputs.append(columns["timestep"] + 1)
        if self.is_recurrent:  # the state of each next observation includes the episode's first
            is_first, names = (
                columns["timestep"] == 0,
                ("features", "allowed", "episode", "timestep"),
            )
            inputs = [
                torch.cat([column, columns[name][is_first]])
                for column, name in zip(inputs, names, strict=True)
            ]
        scores = self.target_network.score_episodes(*inputs)[: len(columns["reward"])]
        values = scores.masked_fill(columns["next_allowed"] == 0, -torch.inf).amax(dim=1)
        # A terminal state may have no valid action.
        return values.nan_to_num(torch.nan, neginf=0).clamp(max=self.max_q_value)

    @torch.no_grad()
    def _update_target(self, rate: float) -> None:
        target, online = self.target_network, self.network
        for parameter, source in zip(target.parameters(), online.parameters(), strict=True):
            parameter.lerp_(source, rate)
        for buffer, source_buffer in zip(target.buffers(), online.buffers(), strict=True):
            buffer.copy_(source_buffer)
