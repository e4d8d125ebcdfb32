"""The paper's threshold, from a Weibull distribution fitted to a query's non-matching scores."""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.stats import gumbel_l

from kithface.common.arrays import Embeddings

MAX_DENSITY = 0.01


def compute_weibull_threshold(other_scores: Embeddings) -> float | None:
    """Return the score above which the density is below `MAX_DENSITY`.

    The fit uses the scores above the median. The result is None without two distinct ones.
    """
    if len(other_scores) < 2:
        return None
    median = float(np.median(other_scores))
    tail = other_scores[other_scores > median] - np.float32(median)
    if len(tail) < 2 or tail.min() == tail.max():
        return None
    shape, scale = fit_weibull(tail)

    def compute_log_density_ratio(hazard: float) -> float:
        """log(density / MAX_DENSITY) at the x whose cumulative hazard is `hazard`."""
        return (1 - 1 / shape) * math.log(hazard) - hazard - math.log(MAX_DENSITY * scale / shape)

    # The density decreases from its mode, which is at zero if shape <= 1.
    hazard = max(1 - 1 / shape, 1e-9)
    if compute_log_density_ratio(hazard) > 0:
        hazard = brentq(compute_log_density_ratio, hazard, 1e3)
    return median + scale * math.pow(hazard, 1 / shape)


def fit_weibull(samples: Embeddings) -> tuple[float, float]:
    """Return the maximum-likelihood shape and scale, with the location fixed at zero."""
    # The logarithm of a Weibull variable is left-skewed Gumbel. SciPy solves that distribution's
    # likelihood equations directly, whereas `weibull_min.fit` runs a much slower simplex search.
    log_scale, inverse_shape = gumbel_l.fit(np.log(samples, dtype=np.float64))
    return 1 / float(inverse_shape), math.exp(log_scale)
