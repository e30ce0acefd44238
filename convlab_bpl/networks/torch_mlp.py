"""A torch MLP, an optimizer step that checks the loss, and conversions of tensors."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from convlab_bpl.errors import DivergedError
from convlab_bpl.networks.weights import as_layers, copy_policy_weights, init_weights
from convlab_bpl.policies import BasePolicy, Layer


class MLP(nn.Module):
    """Linear layers with ReLU between them, initialized from `rng` and not from torch's generator.

    On the CPU, the parameters are views of the flat array `vector`, which kernels can update.
    """

    def __init__(self, sizes: Sequence[int], rng: np.random.Generator, device: str) -> None:
        super().__init__()
        self.sizes, self.vector = list(sizes), init_weights(sizes, rng)
        parameters = [nn.Parameter(tensor.to(device)) for tensor in self.as_tensors(self.vector)]
        self.layers = list(zip(parameters[::2], parameters[1::2], strict=True))
        self.registered = nn.ParameterList(parameters)  # this name is a checkpoint key

    def as_tensors(self, vector: np.ndarray) -> list[Tensor]:
        """Return views of the flat `vector`, with the shapes of the parameters."""
        return [torch.from_numpy(part) for layer in as_layers(vector, self.sizes) for part in layer]

    def forward(self, inputs: Tensor) -> Tensor:
        """Map `inputs` of shape (..., sizes[0]) to outputs of shape (..., sizes[-1])."""
        for depth, (weight, bias) in enumerate(self.layers):
            inputs = linear(inputs.relu_() if depth else inputs, weight.T, bias)
        return inputs

    @torch.no_grad()
    def load_weights(self, policy: BasePolicy, extra_outputs: int = 0) -> None:
        """Copy the weights of `policy`. The last `extra_outputs` outputs keep their weights."""
        copy_policy_weights(policy, as_layers(self.vector, self.sizes), extra_outputs)
        for parameter, values in zip(self.registered, self.as_tensors(self.vector), strict=True):
            parameter.copy_(values)

    def copy_layers(self) -> list[Layer]:
        """Return a copy of the layers, as arrays."""
        return [(to_array(weight).copy(), to_array(bias).copy()) for weight, bias in self.layers]


def apply_gradients(
    optimizer: torch.optim.Optimizer, loss: Tensor, max_norm: float | None = None
) -> None:
    """Take one optimizer step on `loss`. Raise `DivergedError` if it is not finite."""
    if not np.isfinite(loss.item()):
        raise DivergedError("the loss is not finite")
    optimizer.zero_grad()
    loss.backward()  # type: ignore[no-untyped-call]
    if max_norm is not None:
        nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], max_norm, foreach=True)
    optimizer.step()


def to_tensors(device: str, arrays: Iterable[np.ndarray]) -> list[Tensor]:
    """Convert `arrays` to float32 tensors on `device`."""
    return [torch.from_numpy(np.asarray(array, np.float32)).to(device) for array in arrays]


def to_array(tensor: Tensor) -> np.ndarray:
    """Convert `tensor` to an array, which shares its memory if it is on the CPU."""
    return tensor.detach().cpu().numpy()
