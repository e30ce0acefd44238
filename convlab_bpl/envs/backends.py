"""The registry of user simulation backends, which are imported on demand."""

from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from convlab_bpl.envs.rollouts import EpisodeRunner
from convlab_bpl.errors import InputError
from convlab_bpl.simulation.base import Channel, Simulator
from convlab_bpl.tasks.base import Task


class Backend:
    """The built-in backend, and the base class of the others."""

    data: Path | None = None
    """The default directory of the task's data."""

    def create_simulator(self, task: Task, channel: Channel, user: Mapping[str, Any]) -> Simulator:
        """Create a simulator of `task`. `user` has the simulated user's name and settings."""
        return task.create_simulator(channel, user)

    def create_baseline_runner(self, spec: str, simulator: Simulator) -> EpisodeRunner:
        """Create an episode runner for the backend's policy named `BACKEND:SPEC`."""
        raise InputError(f"this backend has no baseline policies, got policy {spec!r}")


class BackendSpec(NamedTuple):
    """A backend's registry entry, which is available without importing it."""

    title: str
    path: str
    """Its subclass of `Backend`, as `module:Class`."""
    only_task: str | None = None


BACKENDS = {
    "builtin": BackendSpec("convlab-bpl", f"{__name__}:Backend"),
    "convlab2": BackendSpec(
        "ConvLab-2", "convlab_bpl.convlab2.backend:ConvLab2Backend", "multiwoz"
    ),
}


def load_backend(name: str, task: str) -> Backend:
    """Import and create the backend `name`. Raise `InputError` if it does not support `task`."""
    title, path, only_task = BACKENDS[name]
    if only_task and task.lower() != only_task:
        raise InputError(f"{title} plays {only_task} only, got task={task!r}")
    return resolve_name(path)()
