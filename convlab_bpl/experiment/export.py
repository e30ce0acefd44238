"""The `export` entry point: writes a policy as a ConvLab-2 checkpoint."""

import json
from pathlib import Path

from convlab_bpl.core.atomic import write_atomically
from convlab_bpl.core.parallel import use_threads
from convlab_bpl.errors import InputError
from convlab_bpl.evaluation.policy_loading import load_named_policy
from convlab_bpl.experiment.comparison import open_environment
from convlab_bpl.policies import Policy
from convlab_bpl.policies.convlab2_files import (
    ARCHITECTURES,
    ConvLab2Checkpoint,
    serialize_convlab2_policy,
)
from convlab_bpl.policies.network_names import NamedNetworks
from convlab_bpl.training.distillation import distill_policy, evaluate_distillation

CHECKPOINT_STEM = "best"


def export(
    policy: str | Path, out: str | Path, network: NamedNetworks = None
) -> ConvLab2Checkpoint:
    """Write the run directory or file `policy` into `out`, for `PPO().load("OUT/best")`.

    A policy of the `convlab2-500` space is written for ConvLab-2's `DQN` class instead. Any network
    other than that class's MLP is distilled into it. The copy's scores and agreement are then
    written next to the checkpoint, to the file that `get_report_path` names.

    Args:
        network: The custom networks, as `module:Class`, that may be imported.
    """
    env = open_environment([str(policy)])
    original, space = load_named_policy(str(policy), env.task, network), env.settings.space
    method = next((name for name in ("ppo", "dqn") if ARCHITECTURES[name].space == space), None)
    if not method:
        raise InputError(
            f"export requires a policy that was trained with --space convlab2, got {policy} "
            f"in the {space} space. To use it in a pipeline, load it with BPLPolicy"
        )
    path = Path(out).expanduser() / f"{CHECKPOINT_STEM}_{method}.pol.mdl"
    if path.exists():
        raise InputError(f"{path} already exists, and is never overwritten. Use another --out")
    checkpoint, sizes = ConvLab2Checkpoint(method, path), ARCHITECTURES[method].sizes
    # PPO's `mask_penalty` teaches an MLP to act without the mask. DQN has no such term.
    needs_mask = method == "dqn" and env.settings.mask
    if type(original) is Policy and original.hidden_sizes == list(sizes[1:-1]) and not needs_mask:
        write_atomically(path, serialize_convlab2_policy(original))
        get_report_path(checkpoint).unlink(missing_ok=True)
        return checkpoint
    with use_threads(1):  # so that the copy does not depend on the number of cores
        copy = distill_policy(original, env, sizes)
        report = evaluate_distillation(original, copy, env)
    write_atomically(get_report_path(checkpoint), json.dumps(report, indent=2).encode())
    write_atomically(path, serialize_convlab2_policy(copy))
    return checkpoint


def get_report_path(checkpoint: ConvLab2Checkpoint) -> Path:
    """Return the path of `evaluate_distillation`'s result. An exact copy has no such file."""
    return checkpoint.path.with_name(f"{CHECKPOINT_STEM}_{checkpoint.method}.distillation.json")
