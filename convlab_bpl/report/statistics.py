"""Confidence intervals and hypothesis tests, as pure functions. All tests are two-sided."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy import stats

CONFIDENCE_LEVEL = 0.95
SIGNIFICANCE_LEVEL = 0.05


def compute_ci_half_width(values: Sequence[float]) -> float | None:
    """Return the half-width of the t interval for the mean, or None for a single value."""
    if len(values) < 2:
        return None
    standard_error = np.std(values, ddof=1) / np.sqrt(len(values))
    return float(_compute_t_quantile(len(values) - 1) * standard_error)


@cache
def _compute_t_quantile(degrees_of_freedom: int) -> float:
    return float(stats.t.ppf((1 + CONFIDENCE_LEVEL) / 2, degrees_of_freedom))


def compute_mean_difference_p_value(
    first: Sequence[float], second: Sequence[float]
) -> float | None:
    """Return the p-value of Welch's test, or None if a sample has fewer than two values.

    Welch's statistic is undefined if both samples are constant. They then hold at most two
    distinct values, so the exact permutation test applies, and equals Fisher's exact test.
    """
    samples = first, second
    if min(map(len, samples)) < 2:
        return None
    if not any(map(np.ptp, samples)):
        return compute_fisher_p_value(*([x == first[0] for x in sample] for sample in samples))
    moments = [(np.mean(sample), np.std(sample, ddof=1), len(sample)) for sample in samples]
    return float(stats.ttest_ind_from_stats(*moments[0], *moments[1], equal_var=False).pvalue)


def compute_fisher_p_value(first: Sequence[bool], second: Sequence[bool]) -> float | None:
    """Return the p-value of Fisher's exact test, or None if a sample is empty."""
    counts = [[sum(sample), len(sample) - sum(sample)] for sample in (first, second)]
    return float(stats.fisher_exact(counts).pvalue) if first and second else None


def apply_holm_correction(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjust `p_values` to control the family-wise error rate. None is not counted as a test."""
    ranked = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    adjusted, running_max = list(p_values), 0.0
    for rank, (p, index) in enumerate(ranked):
        adjusted[index] = running_max = max(running_max, min(1.0, (len(ranked) - rank) * p))
    return adjusted


def compute_wilson_interval(success_count: int, trial_count: int) -> tuple[float, float]:
    """Return Wilson's confidence interval for a proportion."""
    interval = stats.binomtest(success_count, trial_count).proportion_ci(CONFIDENCE_LEVEL, "wilson")
    return float(interval.low), float(interval.high)


def compute_sign_test_p_value(win_count: int, loss_count: int) -> float | None:
    """Return the p-value of the sign test, or None if both counts are 0."""
    trial_count = win_count + loss_count
    return float(stats.binomtest(win_count, trial_count).pvalue) if trial_count else None
