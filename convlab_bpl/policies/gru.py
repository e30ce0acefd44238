"""The built-in recurrent network. It follows the contract of a custom network."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn


class GRUNetwork(nn.Module):
    """An MLP encoder, a GRU cell as wide as its last layer, and a linear head that reads both."""

    def __init__(self, feature_count: int, action_count: int, hidden_sizes: Sequence[int]) -> None:
        super().__init__()
        self.encoder = nn.Sequential()
        for input_size, output_size in pairwise([feature_count, *hidden_sizes]):
            self.encoder.extend([nn.Linear(input_size, output_size), nn.ReLU()])
        self.cell = nn.GRUCell(hidden_sizes[-1], hidden_sizes[-1])
        self.head = nn.Linear(2 * hidden_sizes[-1], action_count)

    def forward(self, observations: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the scores, (episode, action), and the next state, (episode, hidden)."""
        encoded = self.encoder(observations)
        next_state = self.cell(encoded, state)
        return self.head(torch.cat([encoded, next_state], dim=1)), next_state
