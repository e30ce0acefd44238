"""The `train` entry point: starts or resumes a run in a run directory."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, TypeAlias

from convlab_bpl.core.parallel import resolve_thread_count, use_threads
from convlab_bpl.core.source_hashes import find_stale_modules
from convlab_bpl.envs.run_settings import RunSettings
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.errors import InputError
from convlab_bpl.policies.files import load_as_trained
from convlab_bpl.tasks.base import Task
from convlab_bpl.training.provenance import Provenance, collect_run_provenance
from convlab_bpl.training.run import Run
from convlab_bpl.training.run_directory import (
    CHECKPOINT,
    CONFIG,
    SUMMARY,
    TENSORBOARD,
    RunDirectory,
)

log = logging.getLogger(__name__)

# Receives the number of training episodes so far, and the latest row of metrics.
ProgressCallback: TypeAlias = Callable[[int, dict[str, Any]], None]

# The minimum time between checkpoints. Writing one can take longer than an evaluation interval.
CHECKPOINT_SECONDS = 5.0


def train(
    config: RunSettings,
    out: str | Path | None = None,
    resume: bool = False,
    progress: ProgressCallback = lambda dialogues, metrics: None,
    tensorboard: bool = False,
    threads: int | None = None,
    *,
    expected_provenance: Provenance | None = None,
) -> RunDirectory:
    """Train a policy and return its run directory.

    Args:
        config: The settings, usually from `Config.load`.
        out: The run directory. Defaults to a new one under `runs/`.
        resume: Continue the run in `out`, if there is one.
        progress: Called periodically with the episode count and the latest row of metrics.
        tensorboard: Also write the metrics as TensorBoard events.
        threads: Defaults to one per core. The result does not depend on it.
        expected_provenance: Raise an InputError if the run's provenance differs. A sweep uses this
            to detect inputs that changed after it was planned.
    """
    if tensorboard:
        from convlab_bpl.training.tensorboard import TensorBoardLogger
    path = Path(out).expanduser() if out else None
    stored_run = RunDirectory(path) if resume and path and (path / CONFIG).is_file() else None
    if stored_run:
        config = config.model_copy(update={"split_version": stored_run.read_config().split_version})
    env = TaskEnvironment(config)
    provenance = collect_run_provenance(config, env.input_hashes)
    if expected_provenance:
        provenance.check_equal(expected_provenance, "the run differs from the sweep's plan")
    if stored_run:
        # Before the run is built, so that the error names the change and not a consequence of it.
        provenance.continue_from(stored_run.read_provenance(), str(path))
        _keep_features_and_actions(stored_run, env.task, config.learner.get("network"))
    _check_device(config.device)
    run = Run(config, env, CHECKPOINT_SECONDS)
    provenance.check_imported_code()
    with use_threads(resolve_thread_count(threads)), ExitStack() as stack:
        # Registers the modules that custom code imports during training.
        stack.callback(find_stale_modules, provenance.code)
        directory = stack.enter_context(RunDirectory.create_locked(path, config, resume))
        if directory.has_file(CONFIG):  # another process may have written it before the lock
            provenance.continue_from(directory.read_provenance(), str(path))
        if directory.has_file(SUMMARY):
            return directory
        if directory.has_file(CHECKPOINT):
            run.restore_checkpoint(directory.read_checkpoint(run.trainer))
            _record_resumption(directory, config, provenance)
        else:
            directory.write_config(config, provenance)
        logger = tensorboard and stack.enter_context(
            closing(TensorBoardLogger(directory.path / TENSORBOARD))
        )
        try:
            for _ in run.iterate_training(directory):
                progress(run.trainer.dialogues, run.metrics[-1])
                if logger:
                    logger.write_new_rows(run.metrics)
        except KeyboardInterrupt:
            log.warning("Stopped. To resume: convlab-bpl train --resume --out %s", directory.path)
            raise
    return directory


def _check_device(device: str) -> None:
    if device != "cpu":
        import torch  # slow to import, and DQN does not need it

        try:
            torch.zeros(1, device=device).item()
        except (RuntimeError, AssertionError, ImportError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"device {device!r} cannot be used: {cause}") from None


def _keep_features_and_actions(directory: RunDirectory, task: Task, network: str | None) -> None:
    """Set `task`'s features and actions to those of the checkpoint's weights and replay buffer."""
    if directory.has_file(CHECKPOINT):
        policy = load_as_trained(directory.path, task.features, task.actions, network)
        task.features, task.actions = tuple(policy.features), tuple(policy.actions)


def _record_resumption(
    directory: RunDirectory, config: RunSettings, provenance: Provenance
) -> None:
    """Add this version of the package to `config.json`, if the run was stopped under another."""
    stored = directory.read_provenance()
    continued = provenance.continue_from(stored, str(directory.path))
    if continued.packages != stored.packages:
        directory.write_config(config, continued)
        log.warning(
            "The run was stopped under convlab-bpl %s and continues under %s. %s records both.",
            *continued.packages[-2:],
            CONFIG,
        )
