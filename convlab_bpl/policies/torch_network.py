"""Runs a `torch.nn.Module` as a policy's network, and checks that it follows the contract.

The contract:
    `Class(feature_count, action_count)` constructs it.
    `forward(observations)` returns scores of shape (batch, action).
    `forward(observations, state)` returns `(scores, next_state)`. `state` is None at an episode's
        first step, and otherwise a tensor or a tuple of tensors whose first axis is the batch.
    Either form may also have a parameter named `action_mask`.
"""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from convlab_bpl.core.components import import_object
from convlab_bpl.errors import InputError
from convlab_bpl.policies.gru import GRUNetwork

_FORWARD_FORMS = "forward(observations) or forward(observations, state)"


class EpisodeStates(NamedTuple):
    """A recurrent network's state, in which row i belongs to the episode `episodes[i]`."""

    episodes: Tensor
    state: Any

    def select_state(self, episodes: Tensor) -> Any:
        """Return the state of `episodes`, which are a subset of `self.episodes` in any order."""
        order = self.episodes.argsort()
        rows = order[torch.searchsorted(self.episodes[order], episodes)]
        if isinstance(self.state, Tensor):
            return self.state[rows]
        return tuple(tensor[rows] for tensor in self.state)


class TorchNetwork(nn.Module):
    """The network `gru` or `module:Class`, in evaluation mode.

    Its scores are `module(observations * input_scales) * output_scale + output_offset`. A learner
    sets the last two, so that a module's default initialization suits it.

    Args:
        hidden_sizes: The layer widths of `gru`.
        seed: The seed of the initial weights.
    """

    input_scales: Tensor
    output_scale: Tensor
    output_offset: Tensor

    def __init__(
        self,
        name: str,
        feature_count: int,
        action_count: int,
        hidden_sizes: Sequence[int],
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.name, self.hidden_sizes = name, list(hidden_sizes) if name == "gru" else []
        self.feature_count, self.action_count = feature_count, action_count
        self.register_buffer("input_scales", torch.ones(feature_count))
        self.register_buffer("output_scale", torch.ones(()))
        self.register_buffer("output_offset", torch.zeros(()))
        with seed_torch(seed):
            self.module = self._create_module()
            self._takes_mask, self._state_parameter = self._inspect_forward()
            self.eval()
            self._run_probe([0, 1, 2])  # also initializes lazy modules

    @property
    def is_recurrent(self) -> bool:
        """Whether `forward` of the module takes a state."""
        return self._state_parameter is not None

    def forward(
        self,
        observations: Tensor,
        action_mask: Tensor,
        episodes: Tensor,
        previous: EpisodeStates | None = None,
    ) -> tuple[Tensor, EpisodeStates | None]:
        """Run one timestep of `episodes`. `previous` is the last call's state, or None at first."""
        arguments: dict[str, Any] = {"action_mask": action_mask.bool()} if self._takes_mask else {}
        if self._state_parameter:
            arguments[self._state_parameter] = previous and previous.select_state(episodes)
        outputs, states = self.module(observations * self.input_scales, **arguments), None
        if self._state_parameter:
            outputs, state = self._split_outputs(outputs, len(episodes))
            states = EpisodeStates(episodes, state)
        expected = len(episodes), self.action_count
        if not (isinstance(outputs, Tensor) and outputs.shape == expected):
            raise self._make_error(
                f"forward must return scores of shape (batch, action_count) = {expected}, "
                f"got {_describe_value(outputs)}"
            )
        return outputs * self.output_scale + self.output_offset, states

    def score_episodes(
        self, observations: Tensor, action_mask: Tensor, episodes: Tensor, timesteps: Tensor
    ) -> Tensor:
        """Return the scores of each row, with gradients through time.

        For a recurrent network, the rows must hold whole episodes. Their order is arbitrary.
        """
        if not self.is_recurrent:
            return self(observations, action_mask, episodes)[0]
        order, scores, states = timesteps.argsort(stable=True), [], None
        for rows in order.split(timesteps.long().bincount().tolist()):  # type: ignore[no-untyped-call]
            step_scores, states = self(
                observations[rows], action_mask[rows], episodes[rows], states
            )
            scores.append(step_scores)
        return torch.cat(scores)[order.argsort()]

    def check_trainable(self) -> None:
        """Raise an InputError unless a saved copy scores any subset of episodes as this does."""
        if not any(parameter.requires_grad for parameter in self.parameters()):
            raise self._make_error("expected trainable parameters, got none")
        expected = self._run_probe([0, 1, 2])
        restored = TorchNetwork(self.name, self.feature_count, self.action_count, self.hidden_sizes)
        restored.load_state_dict(self.state_dict())
        restored._run_probe([2, 1, 0])
        if not torch.allclose(restored._run_probe([0, 1, 2]), expected, atol=1e-4):
            raise self._make_error(
                "in eval mode, its scores must depend only on forward's arguments and on "
                "state_dict(), but a copy gave others. Return recurrent state from forward, "
                "register constant tensors as buffers, and sample only if self.training"
            )
        if not torch.allclose(restored._run_probe([2, 0]), expected[:, [2, 0]], atol=1e-4):
            raise self._make_error(
                "the scores of a row must not depend on the other rows of its batch, but they do. "
                "The first axis is the batch, not time"
            )

    def _create_module(self) -> nn.Module:
        sizes = self.feature_count, self.action_count
        if self.name == "gru":
            return GRUNetwork(*sizes, self.hidden_sizes)
        cls = import_object(self.name, "network")
        if not (isinstance(cls, type) and issubclass(cls, nn.Module)):
            raise self._make_error(f"expected a subclass of torch.nn.Module, got {cls!r}")
        try:
            return cls(*sizes)
        except TypeError as error:
            raise self._make_error(
                f"expected a constructor that takes (feature_count, action_count): {error}"
            ) from error

    def _inspect_forward(self) -> tuple[bool, str | None]:
        """Return whether `forward` takes `action_mask`, and the name of its state parameter."""
        names = list(inspect.signature(self.module.forward).parameters)
        state_names = [name for name in names[1:] if name != "action_mask"]
        if not names or len(state_names) > 1:
            raise self._make_error(f"expected {_FORWARD_FORMS}, got forward({', '.join(names)})")
        return "action_mask" in names, next(iter(state_names), None)

    def _split_outputs(self, outputs: Any, batch_size: int) -> tuple[Any, Any]:
        if not (isinstance(outputs, tuple) and len(outputs) == 2):
            raise self._make_error(
                f"forward takes the state {self._state_parameter!r}, so it must return "
                f"(scores, next_state), got {_describe_value(outputs)}"
            )
        scores, state = outputs
        for tensor in state if isinstance(state, tuple | list) else [state]:
            if not (isinstance(tensor, Tensor) and tensor.shape[:1] == (batch_size,)):
                raise self._make_error(
                    "the state must be a tensor or a tuple of tensors whose first axis is the "
                    f"batch, of size {batch_size}, got {_describe_value(state)}"
                )
        return scores, state

    @torch.no_grad()
    def _run_probe(self, rows: list[int]) -> Tensor:
        """Score two timesteps of some of three fixed episodes. Shape (timestep, row, action)."""
        generator, episodes = torch.Generator().manual_seed(0), torch.tensor(rows)
        action_mask, scores, states = torch.ones(len(rows), self.action_count), [], None
        for observations in torch.rand(2, 3, self.feature_count, generator=generator).round():
            try:
                step_scores, states = self(observations[episodes], action_mask, episodes, states)
            except InputError:
                raise
            except Exception as error:
                raise self._make_error(
                    f"forward failed on observations of shape {(len(rows), self.feature_count)}"
                    + (" and the state None" if self.is_recurrent and not states else "")
                    + f": {type(error).__name__}: {error}"
                ) from error
            scores.append(step_scores)
        return torch.stack(scores)

    def _make_error(self, reason: str) -> InputError:
        return InputError(f"invalid network {self.name!r}: {reason}")


@contextmanager
def seed_torch(seed: int) -> Iterator[None]:
    """Seed torch's global generators within the block, and restore them afterwards."""
    devices = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)  # type: ignore[no-untyped-call]
    with torch.random.fork_rng(devices):
        # torch.manual_seed records a stack trace for each uninitialized backend, which is slow.
        for generator in (torch.default_generator, *torch.cuda.default_generators):
            generator.manual_seed(seed)
        yield


def _describe_value(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_describe_value, value))})"
    return f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
