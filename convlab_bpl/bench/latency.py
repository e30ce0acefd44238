"""Measures the wall-clock latency of commands."""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory


def measure_latency() -> dict[str, float]:
    """Return the seconds that each command takes. The first `train` has an empty kernel cache."""
    commands = (
        "--help",
        "train --out first",
        "train --out later",
        "train --domains 7",
        "train --space convlab2",
        "train --config dqn",
        "train --config bpl-ar",
        "train --config ddq",
        "evaluate later --dialogues 1",
        "evaluate later --dialogues 100",
        "evaluate later --dialogues 1000000",
    )
    seconds = {}
    with TemporaryDirectory() as directory:
        environment = os.environ | {"NUMBA_CACHE_DIR": str(Path(directory, "compiled"))}
        for command in commands:
            start_time = time.perf_counter()
            arguments = [sys.executable, "-m", "convlab_bpl", *command.split()]
            subprocess.run(
                arguments, cwd=directory, env=environment, capture_output=True, check=True
            )
            seconds[command] = time.perf_counter() - start_time
    return seconds
