"""Reads and writes the weight files of ConvLab-2's neural policies, without importing ConvLab-2."""

import io
import pickle
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from convlab_bpl.errors import InputError, make_unknown_name_error
from convlab_bpl.policies.mlp import Policy

PREFIX = "convlab2:"


class Architecture(NamedTuple):
    """The space of one of ConvLab-2's networks, and its layer sizes from input to output."""

    space: str
    sizes: tuple[int, ...]


ARCHITECTURES = {
    **dict.fromkeys(("mle", "pg", "ppo", "gdpl"), Architecture("convlab2", (340, 100, 100, 209))),
    "dqn": Architecture("convlab2-500", (631, 50, 50, 500)),
}


class ConvLab2Checkpoint(NamedTuple):
    """A weight file of one of ConvLab-2's neural policies."""

    method: str
    path: Path

    @classmethod
    def from_name(cls, name: str) -> "ConvLab2Checkpoint | None":
        """Resolve `convlab2:METHOD=CHECKPOINT`. Return None for any other policy name."""
        method, _, stem = name.removeprefix(PREFIX).partition("=")
        if not name.startswith(PREFIX) or (method := method.lower()) == "rule":
            return None
        if method not in ARCHITECTURES:
            raise make_unknown_name_error("ConvLab-2 policy", method, ["rule", *ARCHITECTURES])
        if not stem:
            raise InputError(f"{PREFIX}{method} needs its weights: {PREFIX}{method}=CHECKPOINT")
        # The file's path, or the stem that ConvLab-2's `load` takes.
        suffixes = ("", ".pol.mdl", f"_{method}.pol.mdl")
        for path in (Path(stem + suffix).expanduser() for suffix in suffixes):
            if path.is_file():
                return cls(method, path)
        raise InputError(f"there is no checkpoint at {stem}, or with {' or '.join(suffixes[1:])}")

    @property
    def space(self) -> str:
        """The name of the network's space."""
        return ARCHITECTURES[self.method].space

    def read_state_dict(self) -> dict[str, Any]:
        """Load the tensors without executing code, and check them against the architecture."""
        import torch

        try:
            state = torch.load(self.path, map_location="cpu", weights_only=True)
            shapes = {name: tuple(tensor.shape) for name, tensor in state.items()}
        except OSError as error:
            raise self._make_error(str(error)) from error
        except (RuntimeError, EOFError, LookupError, pickle.UnpicklingError) as error:
            # Torch's message recommends weights_only=False, which would execute the file's code.
            raise self._make_error("it is damaged, or has objects other than tensors") from error
        except (TypeError, AttributeError, ValueError) as error:
            raise self._make_error("it is not a state dict") from error
        sizes = ARCHITECTURES[self.method].sizes
        if shapes != _to_state_dict([((n, m), (n,)) for m, n in pairwise(sizes)]):
            raise self._make_error(f"expected layer sizes {list(sizes)}, got shapes {shapes}")
        if not all(tensor.isfinite().all() for tensor in state.values()):
            raise self._make_error("some are not finite")
        return {name: tensor.detach().float() for name, tensor in state.items()}

    def to_policy(self, features: Sequence[str], actions: Sequence[str]) -> Policy:
        """Load the network as a `Policy` with these feature and action names."""
        state = {name: tensor.numpy() for name, tensor in self.read_state_dict().items()}
        layers = [(state[f"net.{n}.weight"].T.copy(), state[f"net.{n}.bias"]) for n in (0, 2, 4)]
        if (len(features), len(actions)) != (len(layers[0][0]), len(layers[-1][1])):
            raise InputError(
                f"{PREFIX}{self.method} acts in the space {self.space} only, got a space with "
                f"{len(features)} features and {len(actions)} actions"
            )
        return Policy(tuple(features), tuple(actions), layers, several=self.method != "dqn")

    def _make_error(self, reason: str) -> InputError:
        return InputError(f"{self.path} does not hold weights of {PREFIX}{self.method}: {reason}")


def serialize_convlab2_policy(policy: Policy) -> bytes:
    """Return a `.pol.mdl` file of `policy`, whose layer sizes are among the `ARCHITECTURES`."""
    import torch

    layers = [(torch.tensor(weight.T.copy()), torch.tensor(bias)) for weight, bias in policy.layers]
    content = io.BytesIO()
    # Torch before 1.6 cannot read the zip format.
    torch.save(_to_state_dict(layers), content, _use_new_zipfile_serialization=False)
    return content.getvalue()


def _to_state_dict(layers: Sequence[tuple[Any, Any]]) -> dict[str, Any]:
    """Name the layers by their indices in an `nn.Sequential`, in which each ReLU has one too."""
    return {
        f"net.{2 * depth}.{name}": value
        for depth, layer in enumerate(layers)
        for name, value in zip(("weight", "bias"), layer, strict=True)
    }
