"""PLR's state-value network, since a curriculum has no access to the learner's."""

import numpy as np
import torch
from torch.nn.functional import mse_loss

from convlab_bpl.core.components import Checkpointable
from convlab_bpl.dialogues import Setup, Transitions
from convlab_bpl.networks.advantages import compute_gae
from convlab_bpl.networks.torch_mlp import MLP, apply_gradients, to_array, to_tensors

_HIDDEN_SIZE, _LEARNING_RATE, _DISCOUNT, _GAE_LAMBDA = 64, 0.005, 0.99, 0.95


class Critic(Checkpointable):
    """Learns the state values of the base reward, with one gradient step in each epoch."""

    def __init__(self, setup: Setup, rng: np.random.Generator) -> None:
        self.setup = setup
        self.network = MLP([len(setup.features), _HIDDEN_SIZE, 1], rng, setup.device)
        self.optimizer = torch.optim.Adam(self.network.parameters(), _LEARNING_RATE, fused=True)

    def learn(self, transitions: Transitions) -> np.ndarray:
        """Take one gradient step, and return each transition's advantage before the step."""
        values = self.network(*to_tensors(self.setup.device, [transitions.features])).squeeze(1)
        old_values, scale = to_array(values), self.setup.reward_bounds.scale
        advantages = compute_gae(transitions, old_values, scale, _DISCOUNT, _GAE_LAMBDA)
        [targets] = to_tensors(self.setup.device, [old_values + advantages])
        apply_gradients(self.optimizer, mse_loss(values, targets))
        return advantages
