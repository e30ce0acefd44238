"""Shares one curriculum among the worker processes of a sampler.

A sampler forks or spawns its workers, each with a copy of the environment. Copies of a curriculum
would sample the same goals in each worker, and lose their updates when it exits. So the curriculum
stays in the process that created it, and the workers make remote calls to that process.
"""

import os
import secrets
import sys
import threading
from functools import cache
from multiprocessing.managers import BaseManager, RemoteError
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from convlab_bpl.curricula import Curriculum
from convlab_bpl.dialogues import Assignments, Outcomes
from convlab_bpl.envs.seeding import sample_episode_seeds


class EpisodeSpec(NamedTuple):
    """The seeds and goals of the next episodes. Without a curriculum, it has only the seeds."""

    seeds: np.ndarray
    assignments: Assignments | None = None
    goal_arrays: tuple[np.ndarray, ...] = ()
    """The full goals: `GoalPool(ontology, *goal_arrays)`. Each worker has the ontology."""


class _Location(NamedTuple):
    address: Any
    authkey: bytes
    name: str


class CurriculumServer:
    """Samples a curriculum's goals and reports outcomes to it, from any thread or process.

    All copies, whether deep-copied, pickled or forked, use the same curriculum. A copy in the
    owning process is the same object. A copy in another process is valid while the owning process
    has a reference to the server.
    """

    def __init__(self, curriculum: Curriculum | None, rng: np.random.Generator) -> None:
        self.curriculum, self._rng, self._lock = curriculum, rng, threading.Lock()
        self._owner_pid: int | None = os.getpid()
        address, authkey = _start_listener(os.getpid())
        self._location = _Location(address, authkey, secrets.token_hex(16))
        self._proxies: dict[int, Any] = {}
        _SERVERS[self._location.name] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _find_server, (self._location,)

    @property
    def is_local(self) -> bool:
        """Whether this process owns the curriculum."""
        return self._owner_pid == os.getpid()

    def sample_episodes(self, count: int = 1) -> EpisodeSpec:
        """Sample the seeds and goals of the next `count` episodes."""
        if not self.is_local:
            return self._call_owner("sample_episodes", count)
        with self._lock:
            if self.curriculum is None:
                return EpisodeSpec(sample_episode_seeds(self._rng, count))
            assignments = self.curriculum.sample_valid_goals(count)
            goals = self.curriculum.pool.take(assignments.goals)
            return EpisodeSpec(sample_episode_seeds(self._rng, count), assignments, goals.arrays)

    def report_rollouts(self, outcomes: Outcomes) -> None:
        """Update the curriculum with the outcomes of episodes from `sample_episodes`."""
        if not self.is_local:
            self._call_owner("report_rollouts", outcomes)
        elif self.curriculum is not None:
            with self._lock:
                self.curriculum.record_rollouts(outcomes)

    def _call_owner(self, method: str, argument: Any) -> Any:
        if (pid := os.getpid()) not in self._proxies:
            address, authkey, name = self._location
            manager = _Manager(address, authkey)
            try:
                manager.connect()
                self._proxies[pid] = manager.server(name)  # type: ignore[attr-defined]
            except (OSError, EOFError, RemoteError) as error:
                raise RuntimeError(
                    "this copy cannot reach its curriculum: keep the original user or environment "
                    "alive, on this machine, for as long as workers use copies of it"
                ) from error
        return getattr(self._proxies[pid], method)(argument)


_SERVERS: WeakValueDictionary[str, CurriculumServer] = WeakValueDictionary()


class _Manager(BaseManager):
    """A subclass, so that `register` does not modify the registry of `BaseManager`."""


_Manager.register("server", _SERVERS.__getitem__, exposed=("sample_episodes", "report_rollouts"))


@cache
def _start_listener(pid: int) -> tuple[Any, bytes]:
    """Start the listener thread, once for each process. Return its address and its authkey."""
    # Neither address is a file. A socket path is limited to about 100 bytes; TMPDIR can be longer.
    socket_name = f"\0convlab-bpl-{pid}-{secrets.token_hex(8)}"
    authkey = secrets.token_bytes(32)
    manager = _Manager(socket_name if sys.platform == "linux" else ("127.0.0.1", 0), authkey)
    server = manager.get_server()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.address, authkey


def _find_server(location: _Location) -> CurriculumServer:
    """Return the server if this process has it, and otherwise a client that calls it."""
    if server := _SERVERS.get(location.name):
        return server
    server = CurriculumServer.__new__(CurriculumServer)
    server.curriculum, server._owner_pid = None, None
    server._location, server._proxies = location, {}
    return server
