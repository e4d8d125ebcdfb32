"""The upper tail of impostor scores, modeled on atanh of the cosine, which is unbounded.

A pair rate is the fraction of single comparisons that exceed a threshold. A gallery of N identities
has an FPIR of about N times its pair rate. A spread is the scale parameter of the tail.
"""

import math
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

Float64Array = NDArray[np.float64]

MIN_TAIL_IDENTITIES = 10
"""A tail is fitted to the highest scores of at least this many identities."""

# Measured tails are heavier than normal: a normal deviate z lies at z (1 + _TAIL_HEAVINESS z²).
_TAIL_HEAVINESS = 0.008
# Limits the effect of one mislabeled score, as a multiple of the median estimate of the spread.
_MAX_SPREAD_RATIO = 1.5
_MAX_COSINE = 0.999999
_STANDARD_NORMAL = NormalDist()


def fisher_transform(cosine: float) -> float:
    return math.atanh(min(max(cosine, -_MAX_COSINE), _MAX_COSINE))


def fisher_transform_array(cosines: NDArray[np.floating]) -> Float64Array:
    return np.asarray(np.arctanh(np.clip(cosines, -_MAX_COSINE, _MAX_COSINE)), np.float64)


def compute_deviate(pair_rate: float) -> float:
    """Return the number of spreads above the mean that `pair_rate` of impostor scores exceed."""
    normal_deviate = -_STANDARD_NORMAL.inv_cdf(min(pair_rate, 0.5))
    return normal_deviate * (1 + _TAIL_HEAVINESS * normal_deviate**2)


def compute_pair_rate(deviate: float) -> float:
    """The inverse of `compute_deviate`."""
    scale = math.sqrt(3 * _TAIL_HEAVINESS)
    return _STANDARD_NORMAL.cdf(-2 / scale * math.sinh(math.asinh(1.5 * deviate * scale) / 3))


def fit_spread(
    excesses: Float64Array,
    comparison_counts: Float64Array | int,
    identity_count: float,
    fpir: float,
) -> float | None:
    """Fit the highest `excesses`, or return None if there are too few.

    An excess is one query's highest impostor score, over its comparison count, minus the mean.
    The queries are from `identity_count` distinct identities.
    """
    tail_fraction = min(max(MIN_TAIL_IDENTITIES / identity_count, 2 * fpir), 0.7)
    order = np.argsort(-excesses)[: math.ceil(tail_fraction * len(excesses))]
    counts = np.broadcast_to(comparison_counts, excesses.shape)
    # The Nelson-Aalen estimate of the pair rate at each score, which allows unequal counts.
    hazards = 1 / (counts.sum() - np.cumsum(counts[order]) + counts[order])
    pair_rates = -np.expm1(hazards / 2 - np.cumsum(hazards))
    deviates = np.array([compute_deviate(rate) for rate in pair_rates.tolist()])
    if not (is_in_tail := deviates > 0.5).any():
        return None
    ratios = np.maximum(excesses[order][is_in_tail] / deviates[is_in_tail], 1e-3)
    ratios = np.minimum(ratios, _MAX_SPREAD_RATIO * np.median(ratios))
    return float(np.average(ratios, weights=deviates[is_in_tail]))
