"""A network's weights as a flat vector: each layer's (input, output) matrix, then its biases."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, TypeAlias

import numpy as np
from pydantic import BeforeValidator

from convlab_bpl.errors import InputError
from convlab_bpl.policies import BasePolicy, Layer, Policy


def _validate_hidden_sizes(hidden: Any) -> Any:
    sizes = get_hidden_sizes(hidden)
    if not (sizes and all(type(size) is int and size > 0 for size in sizes)):
        raise ValueError("expected a width above 0, or a list of them such as [100, 100]")
    return sizes if len(sizes) > 1 else sizes[0]


# The type of a setting: the width of one hidden layer, or a list with the width of each.
HiddenSizes: TypeAlias = Annotated[int | list[int], BeforeValidator(_validate_hidden_sizes)]


def get_hidden_sizes(hidden: HiddenSizes) -> list[int]:
    """Return the width of each hidden layer."""
    return list(hidden) if isinstance(hidden, list | tuple) else [hidden]


def init_weights(sizes: Sequence[int], rng: np.random.Generator) -> np.ndarray:
    """Sample a flat weight vector, uniform within ±1 / sqrt(fan_in) as in `torch.nn.Linear`."""
    layers = [rng.uniform(-1, 1, (m + 1) * n) / np.sqrt(m) for m, n in pairwise(sizes)]
    return np.concatenate(layers).astype(np.float32)


def as_layers(vector: np.ndarray, sizes: Sequence[int]) -> list[Layer]:
    """Return the weights and biases of each layer, as views of `vector`."""
    layers = []
    for input_size, output_size in pairwise(sizes):
        rows = vector[: (input_size + 1) * output_size].reshape(-1, output_size)
        layers.append((rows[:-1], rows[-1]))
        vector = vector[rows.size :]
    return layers


def copy_policy_weights(
    policy: BasePolicy, layers: Sequence[Layer], extra_outputs: int = 0
) -> None:
    """Copy the weights of `policy` into `layers`, except for their last `extra_outputs` outputs."""
    assert isinstance(policy, Policy)
    *hidden_sizes, output_size = (len(bias) for _, bias in layers)
    if hidden_sizes != policy.hidden_sizes:
        raise InputError(
            f"initial_policy needs learner.hidden = {policy.hidden_sizes}, not {hidden_sizes}"
        )
    expected = len(layers[0][0]), output_size - extra_outputs
    if (actual := (len(policy.layers[0][0]), len(policy.actions))) != expected:
        raise InputError(
            "initial_policy is for learners whose policy is one network: "
            f"expected (inputs, actions) = {expected}, got {actual}"
        )
    for (weight, bias), (source_weight, source_bias) in zip(layers, policy.layers, strict=True):
        weight[:, : len(source_bias)], bias[: len(source_bias)] = source_weight, source_bias
