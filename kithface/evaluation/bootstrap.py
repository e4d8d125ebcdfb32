"""A cluster bootstrap. One identity's images are correlated, so identities are resampled.

A statistic is an array with one value per resample. Resample 0 is the original data, and gives the
point estimate.
"""

import numpy as np
from numpy.typing import NDArray

from kithface.evaluation.preprocessing import Indices

ResampleCounts = NDArray[np.int16]
"""Resamples × identities: the multiplicity of each identity."""
Statistic = NDArray[np.float64]
Interval = tuple[float, float]

RESAMPLE_COUNT = 1000
MIN_FALSE_ACCEPTS = 10


def resample_identities(identity_count: int, seed: int) -> ResampleCounts:
    rng = np.random.default_rng(seed)
    resamples = np.ones((1 + RESAMPLE_COUNT, identity_count), np.int16)
    for resample in resamples[1:]:
        labels = rng.integers(identity_count, size=identity_count)
        resample[:] = np.bincount(labels, minlength=identity_count)
    return resamples


def compute_confidence_interval(statistic: Statistic) -> Interval:
    """Return the 95% percentile interval, ignoring NaN, extended to include the point estimate."""
    low, high = np.nanquantile(statistic, [0.025, 0.975])
    return float(min(low, statistic[0])), float(max(high, statistic[0]))


def list_supported_rates(trial_count: int) -> list[str]:
    """Return those of "0.1", "0.01" and so on that give `MIN_FALSE_ACCEPTS` in `trial_count`."""
    rates: list[str] = []
    while trial_count >= MIN_FALSE_ACCEPTS * 10 ** (len(rates) + 1):
        rates.append(f"0.{'0' * len(rates)}1")
    return rates


def compute_fraction_above(
    scores: NDArray[np.float32], labels: Indices, thresholds: Statistic, resamples: ResampleCounts
) -> Statistic:
    """Return the fraction of `scores` above each resample's threshold; NaN if it has no scores."""
    identity_count = resamples.shape[1]
    score_counts = np.bincount(labels, minlength=identity_count)
    is_always_above = scores > thresholds.max()
    always_above_counts = np.bincount(labels[is_always_above], minlength=identity_count)
    is_borderline = ~is_always_above & (scores > thresholds.min())
    scores, labels = scores[is_borderline], labels[is_borderline]
    fractions = np.full(len(resamples), np.nan)
    for index, (resample, threshold) in enumerate(zip(resamples, thresholds, strict=True)):
        if total := resample @ score_counts:
            borderline_count = resample[labels[scores > threshold]].sum()
            fractions[index] = (resample @ always_above_counts + borderline_count) / total
    return fractions
