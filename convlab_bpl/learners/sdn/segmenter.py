"""The subgoal discovery network (Tang et al. 2018), which splits episodes into segments."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid
from torch.nn.utils.rnn import pad_sequence

from convlab_bpl.networks.torch_mlp import MLP, apply_gradients, to_array, to_tensors
from convlab_bpl.policies import Layer

_MASKED_LOG_PROB = -1e6
_BATCH_SIZE, _LEARNING_RATE, _WEIGHT_DECAY = 8, 0.01, 1e-4


class Segmenter(nn.Module):
    """A model of a state sequence as segments. The predicted end of a segment is a subgoal."""

    def __init__(
        self,
        feature_count: int,
        hidden_size: int,
        code_count: int,
        rng: np.random.Generator,
        device: str,
    ) -> None:
        super().__init__()
        self.device = device
        # The names of these submodules are checkpoint keys.
        self.embedding = MLP([feature_count, hidden_size], rng, device)
        self.predicting = MLP([hidden_size, feature_count], rng, device)
        self.coding = MLP([hidden_size, code_count], rng, device)
        self.codes = MLP([code_count, hidden_size], rng, device)
        self.stopping = MLP([hidden_size, 1], rng, device)
        self.history, self.segment = (_create_lstm(hidden_size, rng, device) for _ in range(2))

    def fit(
        self,
        episodes: Sequence[np.ndarray],
        max_segments: int,
        step_count: int,
        rng: np.random.Generator,
    ) -> None:
        """Maximize the likelihood of `episodes`, each an array of shape (timestep, feature)."""
        tensors = to_tensors(self.device, episodes)
        optimizer = torch.optim.Adam(self.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY)
        for _ in range(step_count):
            batch = [tensors[index] for index in rng.integers(len(tensors), size=_BATCH_SIZE)]
            apply_gradients(
                optimizer, -self.compute_log_likelihood(batch, max_segments).mean(), max_norm=5.0
            )

    def compute_log_likelihood(self, episodes: list[Tensor], max_segments: int) -> Tensor:
        """Compute each episode's log-likelihood, marginalized over its segmentations.

        Consecutive segments share their boundary state.
        """
        log_probs = self._compute_segment_log_probs(pad_sequence(episodes, batch_first=True))
        # Item k has the log_prob of reaching each state in k + 1 segments.
        prefixes = [log_probs[:, 0]]
        for _ in range(max_segments - 1):
            prefixes.append((prefixes[-1][:, :, None] + log_probs).logsumexp(dim=1))
        last_indices = [len(episode) - 1 for episode in episodes]
        return torch.stack(prefixes).logsumexp(dim=0)[range(len(episodes)), last_indices]

    def _compute_segment_log_probs(self, states: Tensor) -> Tensor:
        """Return log p(segment | earlier states), with shape (episode, first index, last index)."""
        batch_size, length, _ = states.shape
        embedded, steps = self.embedding(states).tanh(), torch.arange(length, device=self.device)
        codes = self.codes(self.coding(self.history(embedded)[0]).softmax(dim=2))
        # The input of each segment is its code, and then the states from its first index on.
        indices = (steps[:, None] + steps).clamp(max=length - 1)
        inputs = torch.cat([codes[:, :, None], embedded[:, indices]], dim=2).flatten(0, 1)
        outputs = self.segment(inputs)[0][:, 1:].unflatten(0, (batch_size, length))
        stop_logits = self.stopping(outputs)[..., 0]
        logits, targets = self.predicting(outputs[:, :, :-1]), states.clamp(0, 1)[:, indices[:, 1:]]
        log_probs = -binary_cross_entropy_with_logits(logits, targets, reduction="none").sum(dim=3)
        log_probs = log_probs + logsigmoid(-stop_logits[:, :, :-1]) * (steps[:-1] > 0)
        by_length = log_probs.cumsum(dim=2) + logsigmoid(stop_logits[:, :, 1:])
        lengths = steps - steps[:, None]
        by_last_index = by_length.gather(2, (lengths - 1).clamp(min=0).expand(batch_size, -1, -1))
        return by_last_index.masked_fill(lengths <= 0, _MASKED_LOG_PROB)

    def copy_layers(self) -> list[Layer]:
        """Return a copy of the layers that `OptionPolicy` needs to predict a segment's end."""
        return [
            *self.embedding.copy_layers(),
            _copy_lstm_layer(self.history),
            *self.coding.copy_layers(),
            *self.codes.copy_layers(),
            _copy_lstm_layer(self.segment),
            *self.stopping.copy_layers(),
        ]


def _copy_lstm_layer(lstm: nn.LSTM) -> Layer:
    """Return the gates as one linear layer, whose inputs are the LSTM's input and hidden state."""
    input_weight, hidden_weight, input_bias, hidden_bias = map(to_array, lstm.parameters())
    return np.hstack([input_weight, hidden_weight]).T, input_bias + hidden_bias


def _create_lstm(width: int, rng: np.random.Generator, device: str) -> nn.LSTM:
    """Initialize an LSTM from `rng`, without advancing torch's generator."""
    lstm = nn.LSTM(width, width, batch_first=True, device="meta").to_empty(device=device)
    for parameter in lstm.parameters():
        parameter.data.copy_(torch.tensor(rng.uniform(-1, 1, parameter.shape) / width**0.5))
    return lstm
