"""Measures single-domain simulation speed against the original platform, on one core.

CHALLENGE=e2e_dialog_challenge PYTHON2=python2 python benchmarks/single_domain.py
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.append(str(Path(__file__).parents[1] / "tests/single_domain"))

from challenge import CHECKOUT, run_platform

from convlab_bpl.experiment.comparison import compare
from convlab_bpl.experiment.config import Config
from convlab_bpl.experiment.run import train
from convlab_bpl.tasks import open_task

EPOCHS = 100

for name in ("movie", "restaurant", "taxi"):
    compare(["rule"], 1, task=name, data=CHECKOUT)
    start_time = time.perf_counter()
    [result] = compare(["rule"], 500_000, threads=1, task=name, data=CHECKOUT)
    rate = result["dialogues"] * result["turns"] / 2 / (time.perf_counter() - start_time)
    platform_rate = run_platform(open_task(name, Path(CHECKOUT)), seconds=20)
    # The paper's epoch: 5 training dialogues, then 50 to test.
    budget = {"dialogues": 120 + 5 * EPOCHS, "evaluations": EPOCHS + 24, "validation_goals": 50}
    with TemporaryDirectory() as run_directory:
        run = train(
            Config.load("dqn", task=name, data=CHECKOUT, **budget), run_directory, threads=1
        )
        epoch_seconds = run.read("summary.json")["train_seconds"] / EPOCHS
    print(
        f"{name}: {rate:,.0f} acts a second, the platform {platform_rate:,.0f}, "
        f"ratio {rate / platform_rate:,.0f}; an epoch of DQN takes {epoch_seconds * 1000:.1f} ms"
    )
