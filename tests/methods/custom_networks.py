"""Torch modules for `learner.network`, that follow or break its contract."""

import torch
from torch import nn


class Dropping(nn.Module):
    """Has dropout, batch statistics, a frozen parameter and an unused one, and reads the mask."""

    def __init__(self, feature_count, action_count):
        super().__init__()
        self.hidden = nn.Sequential(
            nn.Linear(feature_count, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.2)
        )
        self.head, self.unused = nn.Linear(8, action_count), nn.Linear(2, 2)
        self.head.bias.requires_grad_(False)

    def forward(self, observations, action_mask):
        return self.head(self.hidden(observations)) * action_mask


class LSTM(nn.Module):
    def __init__(self, feature_count, action_count):
        super().__init__()
        self.cell, self.head = nn.LSTMCell(feature_count, 8), nn.Linear(8, action_count)

    def forward(self, observations, state=None):
        state = self.cell(observations, state)
        return self.head(state[0]), state


class CumulativeSum(nn.Module):
    """Scores the actions with the sum of the episode's observations so far."""

    def __init__(self, feature_count, action_count):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(()))

    def forward(self, observations, total):
        total = observations + (0 if total is None else total)
        return self.weight * total, total


class Alternating(nn.Linear):
    """Takes every valid action at an odd timestep, and none at an even one."""

    def forward(self, observations, sign):
        sign = -torch.ones(len(observations), 1) if sign is None else -sign
        return 1_000 * sign + super().forward(observations), sign


class NoSizes(nn.Module):
    def __init__(self):
        super().__init__()


class WrongWidth(nn.Linear):
    def forward(self, observations):
        return super().forward(observations)[:, 1:]


class WrongInput(nn.Linear):
    def __init__(self, feature_count, action_count):
        super().__init__(feature_count + 1, action_count)


class ExtraParameters(nn.Linear):
    def forward(self, observations, hidden, cell):
        return super().forward(observations)


class NoNextState(nn.Linear):
    def forward(self, observations, state):
        return super().forward(observations)


class LayersFirst(nn.Linear):
    def forward(self, observations, state):
        return super().forward(observations), observations[None]


class StateInAttribute(nn.Linear):
    call_count = 0

    def forward(self, observations):
        self.call_count += 1
        return super().forward(observations) * self.call_count


class UnsavedTensor(nn.Linear):
    def __init__(self, feature_count, action_count):
        super().__init__(feature_count, action_count)
        self.projection = torch.randn(feature_count, feature_count)

    def forward(self, observations):
        return super().forward(observations @ self.projection)


class BatchAsTime(nn.Linear):
    def forward(self, observations):
        return super().forward(observations.cumsum(dim=0))


class Frozen(nn.Linear):
    def __init__(self, feature_count, action_count):
        super().__init__(feature_count, action_count)
        self.requires_grad_(False)
