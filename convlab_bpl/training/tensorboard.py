"""The TensorBoard logger of a run."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from convlab_bpl.errors import require_extra

with require_extra("tensorboard"):
    from tensorboardX import SummaryWriter


class TensorBoardLogger:
    """Writes a run's metrics as TensorBoard events."""

    def __init__(self, directory: Path) -> None:
        # A resumed run rewrites all rows, to drop the events after its checkpoint.
        shutil.rmtree(directory, ignore_errors=True)
        self._writer, self._row_count = SummaryWriter(str(directory)), 0

    def write_new_rows(self, metrics: Sequence[Mapping[str, Any]]) -> None:
        """Write the rows that were appended to `metrics` since the last call."""
        for row in metrics[self._row_count :]:
            for name, value in row.items():
                if value is not None and name != "dialogues":
                    self._writer.add_scalar(name, value, row["dialogues"])
        self._row_count = len(metrics)
        self._writer.flush()

    def close(self) -> None:
        """Flush and close the event file."""
        self._writer.close()
