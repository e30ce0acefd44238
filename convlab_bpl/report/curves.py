"""Learning curves aggregated over seeds, and the dialogue count at which they reach a threshold."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from convlab_bpl.report.cells import Bounds
from convlab_bpl.report.options import ReportOptions
from convlab_bpl.report.results import Run, RunsByMethod
from convlab_bpl.report.statistics import compute_ci_half_width


class Curve(NamedTuple):
    """The mean over seeds and its confidence interval, at each training dialogue count."""

    dialogue_counts: list[int]
    means: np.ndarray
    lower_bounds: np.ndarray
    upper_bounds: np.ndarray


class SampleEfficiency(NamedTuple):
    """The training dialogues until a threshold was first reached. Infinite if it never was."""

    dialogue_counts: list[float]
    """One for each seed."""

    @property
    def median_count(self) -> float:
        """Unlike the mean, this is defined while more than half of the seeds are finite."""
        return median(self.dialogue_counts)

    @property
    def reached_count(self) -> int:
        """The number of seeds that reached the threshold."""
        return sum(map(math.isfinite, self.dialogue_counts))


def select_methods_with_curves(runs: RunsByMethod) -> RunsByMethod:
    """Drop the externally trained methods, which have only a final result."""
    return {
        method: seed_runs for method, seed_runs in runs.items() if all(run[1:] for run in seed_runs)
    }


def compute_curve(seed_runs: Sequence[Run], metric: str, bounds: Bounds) -> Curve:
    """Aggregate the `Result` field `metric` over seeds, with intervals clipped to `bounds`."""
    samples = defaultdict(list)
    for result in sorted((row for run in seed_runs for row in run[:-1]), key=lambda r: r.dialogues):
        if (value := getattr(result, metric)) is not None:
            samples[result.dialogues].append(value)
    means = np.array([np.mean(values) for values in samples.values()])
    half_widths = np.array([compute_ci_half_width(values) or 0 for values in samples.values()])
    return Curve(
        list(samples), means, *np.clip([means - half_widths, means + half_widths], *bounds)
    )


def compute_sample_efficiency(seed_runs: Sequence[Run], options: ReportOptions) -> SampleEfficiency:
    """Find each seed's first curve point where `options.metric >= options.reach`."""
    dialogue_counts = (
        (
            result.dialogues
            for result in run[:-1]
            if getattr(result, options.metric) >= options.reach
        )
        for run in seed_runs
    )
    return SampleEfficiency([min(counts, default=math.inf) for counts in dialogue_counts])
