"""Records the subgoals of one run, and replays them for another learner."""

import hashlib
import io
import zlib
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from convlab_bpl.core.components import Checkpointable
from convlab_bpl.curricula.base import Curriculum
from convlab_bpl.dialogues import Assignments, Setup
from convlab_bpl.errors import InputError, check_format
from convlab_bpl.goals import GoalPool

FORMAT = 1


class Recording(Checkpointable):
    """A run's assignments in order, with each slot mask packed into bytes."""

    def __init__(self) -> None:
        self.goals, self.slots = list[np.ndarray](), list[np.ndarray]()

    def record_assignments(self, assignments: Assignments) -> None:
        """Append a batch of assignments."""
        self.goals.append(np.array(assignments.goals, np.int32))
        self.slots.append(np.packbits(assignments.slots.reshape(len(assignments.goals), -1), 1))

    def to_bytes(self, pool: GoalPool) -> bytes:
        """Return the content of `subgoals.npz`, which `Recorded` reads."""
        goals, slots, file = np.concatenate(self.goals), np.concatenate(self.slots), io.BytesIO()
        np.savez_compressed(file, format=FORMAT, pool=_hash_pool(pool), goals=goals, slots=slots)
        return file.getvalue()


class Recorded(Curriculum):
    """Replays another run's subgoals in order, resampled to this run's budget."""

    class Settings(Curriculum.Settings):
        """The `curriculum.*` settings of Recorded."""

        file: str
        """The path of the `subgoals.npz` that a run with `record_subgoals` wrote."""

    _EXCLUDED_FROM_STATE = Curriculum._EXCLUDED_FROM_STATE | {"goals", "slots"}

    def __init__(
        self, settings: Settings, setup: Setup, rng: np.random.Generator, pool: GoalPool
    ) -> None:
        super().__init__(settings, setup, rng, pool)
        path, self.assigned_count = Path(settings.file).expanduser(), 0
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
                check_format(path, int(arrays["format"]), FORMAT)
                pool_hash, self.goals, self.slots = arrays["pool"], arrays["goals"], arrays["slots"]
        except (OSError, KeyError, BadZipFile, zlib.error) as error:
            raise InputError(f"{path} is not the subgoals.npz of a run: {error}") from None
        if str(pool_hash) != _hash_pool(pool):
            raise InputError(
                f"curriculum.file {path} was recorded on other training goals. Set that run's "
                "task, domains, training_goals and split_version, and its seed as goals_seed"
            )

    def needs_budget(self) -> bool:
        return True

    def assign(self, count: int) -> Assignments:
        budget, length = self.setup.dialogues - self.demonstrations, len(self.goals)
        indices = ((self.assigned_count + np.arange(count)) * length // budget).clip(max=length - 1)
        self.assigned_count += count
        slots = np.unpackbits(self.slots[indices], 1, count=self.pool.values[0].size).astype(bool)
        return Assignments(self.goals[indices], slots.reshape(count, *self.pool.values.shape[1:]))


def _hash_pool(pool: GoalPool) -> str:
    """Hash the goals' slots and domain order, which are all that a subgoal's mask depends on."""
    return hashlib.sha256(pool.slots.tobytes() + pool.order.tobytes()).hexdigest()
