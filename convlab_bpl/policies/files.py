"""Saves and loads a policy as a safetensors file, which cannot execute code."""

import inspect
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from convlab_bpl.core.components import import_object, is_built_in
from convlab_bpl.errors import InputError, check_format
from convlab_bpl.migrations.policy import has_v1_names, upgrade_policy
from convlab_bpl.policies.base import ArrayView, BasePolicy
from convlab_bpl.policies.convlab2_files import ConvLab2Checkpoint
from convlab_bpl.policies.hierarchical import OptionPolicy
from convlab_bpl.policies.mlp import Policy
from convlab_bpl.policies.network_names import POLICY_CLASSES, NamedNetworks, resolve_stored_network
from convlab_bpl.policies.scales import remove_scales, rescale_policy

FORMAT = 3
FILE_NAME = "policy.safetensors"


def check_storable(policy: BasePolicy) -> None:
    """Raise `InputError` if `policy` overrides a public method, since a file stores no code."""
    stored_class = next(filter(is_built_in, type(policy).__mro__))
    for name, method in inspect.getmembers(stored_class, inspect.isfunction):
        is_public = name == "__call__" or not name.startswith("_")
        if is_public and getattr(getattr(policy, name), "__func__", None) is not method:
            raise InputError(
                f"{type(policy).__name__} cannot be saved: it has its own {name}(), and a policy "
                "file stores only weights. Return a plain Policy, which has ReLU between its "
                "layers, or set learner.network to a torch module"
            )


def serialize_policy(
    policy: BasePolicy,
    space: str = "summary",
    mask: bool = True,
    hold_out_record: Mapping[str, Any] | None = None,
) -> bytes:
    """Serialize a policy with the space that it was trained in and the goals held out from it."""
    check_storable(policy)
    tensors = {name: np.array(array, order="C") for name, array in policy.get_tensors().items()}
    metadata = {"format": FORMAT, "architecture": policy.architecture} | policy.get_metadata()
    if space != "summary":
        metadata["trained_in"] = {"space": space, "mask": mask}
    if hold_out_record:
        metadata["hold_out"] = hold_out_record
    # One entry, because safetensors writes several in a nondeterministic order.
    return safetensors.numpy.save(tensors, {"convlab_bpl": json.dumps(metadata)})


def load_policy(
    path: str | Path, features: Sequence[str], actions: Sequence[str], network: NamedNetworks = None
) -> BasePolicy:
    """Load a policy for a task with these feature and action names.

    Args:
        path: A policy file, a run directory, or `convlab2:NAME=CHECKPOINT` for the network of one
            of ConvLab-2's policies.
        network: The custom networks, as `module:Class`, that may be imported if the file has one.

    Raises:
        InputError: If the file is invalid, or was trained with other features or actions.
    """
    if checkpoint := ConvLab2Checkpoint.from_name(str(path)):
        return checkpoint.to_policy(features, actions)
    policy = load_as_trained(path, features, actions, network)
    if isinstance(policy, Policy) and has_v1_names(policy.features, features):
        return replace(policy, **upgrade_policy(policy, features, actions))
    return rescale_policy(policy, features)


def load_as_trained(
    path: str | Path, features: Sequence[str], actions: Sequence[str], network: NamedNetworks = None
) -> BasePolicy:
    """Like `load_policy`, but keep the features, scales and actions that the file has."""
    with _open_policy_file(path) as (file, metadata):
        arguments = {k: v for k, v in metadata.items() if k not in ("trained_in", "hold_out")}
        _check_names("feature", remove_scales(arguments["features"]), remove_scales(features))
        _check_names("action", arguments["actions"], actions)
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        architecture = resolve_stored_network(arguments.pop("architecture", "mlp"), network)
        policy = _restore_policy(architecture, tensors, arguments)
        _check_weights(policy)
    return policy


def _restore_policy(
    architecture: str, tensors: Mapping[str, np.ndarray], metadata: Mapping[str, Any]
) -> BasePolicy:
    if "top.0.weight" in tensors and architecture == "mlp":
        return OptionPolicy.from_tensors(tensors, **metadata)
    class_name = POLICY_CLASSES.get(architecture, POLICY_CLASSES["gru"])
    if class_name == POLICY_CLASSES["gru"]:  # the one class with several architectures
        metadata = {**metadata, "architecture": architecture}
    return import_object(class_name, "policy").from_tensors(tensors, **metadata)


def read_training_settings(path: str | Path) -> dict[str, Any]:
    """Return the settings `space` and `mask` that a policy needs. `path` is as in `load_policy`."""
    if checkpoint := ConvLab2Checkpoint.from_name(str(path)):
        return {"space": checkpoint.space, "mask": False}
    with _open_policy_file(path) as (_, metadata):
        stored = metadata.get("trained_in", {"space": "summary", "mask": True})
        # A file must not cause an import, so the user must pass a `module:Class` space explicitly.
        names = ("mask",) if ":" in stored["space"] else ("space", "mask")
        return {name: stored[name] for name in names}


def read_hold_out_record(path: str | Path) -> dict[str, Any] | None:
    """Return the `hold_out_record` that a policy was saved with, if any."""
    if ConvLab2Checkpoint.from_name(str(path)):
        return None
    with _open_policy_file(path) as (_, metadata):
        return metadata.get("hold_out")


def find_policy_file(name: str | Path) -> Path:
    """Return the weights file of a run directory, a policy file or `convlab2:NAME=CHECKPOINT`."""
    if checkpoint := ConvLab2Checkpoint.from_name(str(name)):
        return checkpoint.path
    path = Path(name).expanduser()
    path = path / FILE_NAME if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"there is no policy at {path}")
    return path


@contextmanager
def _open_policy_file(path: str | Path) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yield the open file and its metadata. Errors in the block become `InputError`."""
    path = find_policy_file(path)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = json.loads(file.metadata()["convlab_bpl"])
            check_format("it", metadata.pop("format"), FORMAT)
            yield file, metadata
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        raise InputError(f"cannot use the policy {path}: {error}") from error
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is not a policy of convlab-bpl") from error


def _check_names(role: str, saved: Sequence[str], expected: Sequence[str]) -> None:
    if list(saved) != list(expected) and not has_v1_names(saved, expected):
        unmatched = sorted(set(saved) ^ set(expected))
        difference = (
            f"they differ in {', '.join(unmatched[:4])}" if unmatched else "their order differs"
        )
        raise InputError(f"it was trained with another {role} set than this task's ({difference})")


def _check_weights(policy: BasePolicy) -> None:
    """Call `policy` once, so that NumPy raises `ValueError` for weights of a wrong shape."""
    if not policy.is_finite():
        raise InputError("some of its weights are not finite")
    features = np.zeros((1, len(policy.features)), np.float32)
    policy(ArrayView(features, np.eye(1, len(policy.actions), dtype=bool)))
