"""One run of a sweep: its settings, the provenance that it must have, and its directory."""

import re
from pathlib import Path

from convlab_bpl.core.settings import Settings
from convlab_bpl.envs.run_settings import RunSettings
from convlab_bpl.experiment.run import train
from convlab_bpl.tasks import get_short_name
from convlab_bpl.training.provenance import Provenance
from convlab_bpl.training.run_directory import RunDirectory

_DIGEST_LENGTH = 8


class PlannedRun(Settings):
    """A run as the sweep planned it. A worker refuses to train it with another provenance."""

    config: RunSettings
    """The settings of the run."""
    provenance: Provenance
    """The provenance when the sweep was planned."""
    has_data: bool = True
    """False in a dry run if the task's data is not downloaded, so that `provenance` lacks it."""

    def train(self, directory: Path) -> RunDirectory:
        """Train or resume the run in `directory`, on one thread."""
        return train(
            self.config, directory, resume=True, threads=1, expected_provenance=self.provenance
        )

    def get_directory(self) -> Path:
        """Return the run's path within the sweep's directory, named by its provenance."""
        return self._format_directory(self.provenance.compute_digest()[:_DIGEST_LENGTH])

    def get_directory_pattern(self) -> Path:
        """Return a glob pattern that matches the run's directory under any provenance."""
        return self._format_directory("?" * _DIGEST_LENGTH)

    def _format_directory(self, digest: str) -> Path:
        config = self.config
        names = f"{get_short_name(config.task)}-{config.domains}", config.preset
        task, preset = (re.sub(r"[^\w.-]", "_", name) for name in names)
        return Path(task, f"{preset}-{digest}", f"seed{config.seed}")
