"""Measures the throughput of this package, and of upstream ConvLab-2 if it is importable."""

import platform
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from convlab_bpl.core.parallel import resolve_thread_count, use_threads
from convlab_bpl.experiment.comparison import compare
from convlab_bpl.experiment.config import Config
from convlab_bpl.experiment.run import train
from convlab_bpl.training.run_directory import SUMMARY

# Episodes per second of `seconds`, chosen so that both implementations run for a similar time.
_SIMULATION_EPISODES, _PPO_EPISODES, _DQN_EPISODES, _BACKEND_EPISODES = 100_000, 5_000, 100, 300
_UPSTREAM_DQN: dict[str, Any] = {
    "space": "convlab2",
    "learner.hidden": [50, 50],
    "demonstrations": 0,
}


def measure_throughput(seconds: float, threads: int | None = None) -> dict[str, Any]:
    """Return system acts per second on the `all` split.

    Args:
        seconds: The duration of each ConvLab-2 measurement.
        threads: Used by the measurements whose name has a thread count. The others use one.
    """
    threads = resolve_thread_count(threads)
    thread_counts = {"": 1} | ({f", {threads} threads": threads} if threads > 1 else {})
    import_error = None
    try:
        from convlab_bpl.convlab2 import CHECKOUT, BPLPolicy, timing
    except ImportError as error:
        import_error = str(error)

    rates: dict[str, tuple[float, float | None]] = {}
    with TemporaryDirectory() as directory, use_threads(1):
        upstream_rate = None if import_error else timing.measure_ppo_training_rate(seconds)
        for suffix, thread_count in thread_counts.items():
            rate = _measure_training(seconds * _PPO_EPISODES, thread_count, space="convlab2")
            rates[f"training PPO in the convlab2 space{suffix}"] = rate, upstream_rate
        rates["training"] = (
            _measure_training(seconds * _PPO_EPISODES, output_directory=Path(directory, "default")),
            upstream_rate,
        )
        if not import_error:
            rate = _measure_training(seconds * _BACKEND_EPISODES, backend="convlab2")
            rates["training on the convlab2 backend"] = rate, upstream_rate
            rate = _measure_training(
                seconds * _DQN_EPISODES, preset="dqn", data=CHECKOUT, **_UPSTREAM_DQN
            )
            rates["training DQN in the convlab2 space"] = (
                rate,
                timing.measure_dqn_training_rate(seconds),
            )
            policy = BPLPolicy.from_pretrained(Path(directory, "default"))
            rates["predicting"] = timing.measure_prediction_rates(policy, seconds)
        upstream_rate = None if import_error else timing.measure_simulation_rate(seconds)
        for user, name in (("agenda", "simulating"), ("people", "simulating with people")):
            for suffix, thread_count in thread_counts.items():
                rates[name + suffix] = (
                    _measure_simulation(seconds * _SIMULATION_EPISODES, thread_count, user),
                    upstream_rate,
                )
    return {
        "machine": f"{platform.machine()}, Python {platform.python_version()}",
        "convlab2_missing": import_error,
        "acts_per_second": {
            name: {
                "ours": rate,
                "stock": upstream_rate,
                "ratio": rate / upstream_rate if upstream_rate else None,
            }
            for name, (rate, upstream_rate) in rates.items()
        },
    }


def _measure_simulation(episode_count: float, threads: int, user: str) -> float:
    compare(["rule"], 1, user=user)  # loads the compiled code
    start_time = time.perf_counter()
    # Like ConvLab-2, sample from all goals. A test goal costs five samples.
    [result] = compare(["rule"], int(episode_count) + 1, threads=threads, user=user, hold_out=False)
    return result["dialogues"] * result["turns"] / 2 / (time.perf_counter() - start_time)


def _measure_training(
    episode_count: float,
    threads: int = 1,
    output_directory: Path | None = None,
    preset: str = "bpl-ppo",
    **overrides: Any,
) -> float:
    """Return the rate of a run, including evaluations at the preset's interval."""
    default_config = Config.load(preset, **overrides)
    evaluations = max(
        1, round(default_config.evaluations * episode_count / default_config.dialogues)
    )
    config = Config.load(
        preset, dialogues=int(episode_count) + 1, evaluations=evaluations, **overrides
    )
    with TemporaryDirectory() as directory:
        warm_up = {"dialogues": 1, "validation_goals": 1, "test_goals": 1}
        train(config.model_copy(update=warm_up), Path(directory, "warm-up"))
        path = output_directory or Path(directory, "run")
        summary = train(config, path, threads=threads).read(SUMMARY)
    return summary["train_turns"] / 2 / summary["train_seconds"]
