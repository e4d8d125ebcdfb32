"""Impostor statistics from a site's own scores: each identity is an impostor to all the others."""

import math
from collections.abc import Collection
from itertools import chain
from typing import NamedTuple

import numpy as np

from kithface.common.arrays import Embeddings
from kithface.gallery.calibrated.runner_ups import RunnerUpWindow
from kithface.gallery.tails import (
    Float64Array,
    fisher_transform,
    fisher_transform_array,
    fit_spread,
)

# A mean of n scores is shrunk by the factor _OFFSET_WEIGHT n / (n + _OFFSET_SHRINKAGE), because it
# includes sampling noise.
_OFFSET_WEIGHT, _OFFSET_SHRINKAGE = 0.7, 4
# Repeated queries of the same identities multiply the effective sample size by at most this factor.
_MAX_REPEAT_GAIN = 1.5


class SiteTail(NamedTuple):
    mean: float
    spread: float
    pair_count: float
    """The effective number of independent comparisons in the estimate."""
    repeat_count: float
    """The number of samples per identity: 1 without traffic."""
    has_traffic: bool

    @property
    def relative_error(self) -> float:
        """The relative standard error of `spread`. It has a floor, as only the tail is fitted."""
        return min(max(1.2 / math.sqrt(self.pair_count), 0.02), 0.25)

    def compute_query_mean(self, cohort_mean: float, cohort_size: int) -> float:
        """The impostor mean for one query: a dark or blurred face scores high against everyone."""
        return self.mean + _compute_shrinkage_weight(cohort_size) * (cohort_mean - self.mean)


class CrossScores:
    """Each enrollment as a query against the other ensembles, in the space of one scorer."""

    def __init__(
        self, keys: list[str], anchors: Embeddings, centroids: Embeddings, duplicate_cosine: float
    ) -> None:
        self.size = size = len(keys)
        self.duplicate_cosine = duplicate_cosine
        self._rows, self._centroids = {key: row for row, key in enumerate(keys)}, centroids
        self._centroid_sum = centroids.sum(axis=0)
        cosine_sums = centroids @ self._centroid_sum - 1
        self._centroid_mean = _compute_mean_pairwise_cosine(centroids)
        self.anchor_mean = _compute_mean_pairwise_cosine(anchors)
        """The mean cosine between two enrollments."""
        self.samples = np.empty((0, 3))
        """A row for each enrollment, with the first three fields of `RunnerUp`."""
        if size < 2:
            return
        scores = anchors @ centroids.T
        np.fill_diagonal(scores, -np.inf)
        # One outlier in a row indicates a twin or a duplicate. Several indicate a weak encoder.
        is_duplicate = scores > duplicate_cosine
        scores[is_duplicate & (is_duplicate.sum(axis=1, keepdims=True) == 1)] = -np.inf
        is_counted = np.isfinite(scores)
        counts = is_counted.sum(axis=1)
        rows = np.flatnonzero(counts)
        counts = counts[rows]
        columns, best_scores = scores.argmax(axis=1)[rows], scores.max(axis=1)[rows]
        sums = scores.sum(axis=1, where=is_counted)[rows]
        means = np.where(counts > 1, (sums - best_scores) / np.maximum(counts - 1, 1), best_scores)
        pair_cosines = np.einsum("ij,ij->i", centroids[rows], centroids[columns])
        other_means = (cosine_sums[columns] - pair_cosines) / max(size - 2, 1)
        offsets = _compute_shrinkage_weight(size - 2) * (other_means - self._centroid_mean)
        self.samples = np.stack(
            [fisher_transform_array(best_scores) - offsets, fisher_transform_array(means), counts],
            axis=1,
        )

    def compute_offset(self, centroid: Embeddings, excluded_keys: Collection[str]) -> float:
        """Return the mean cosine of `centroid` to the cohort, relative to an average ensemble's."""
        rows = [self._rows[key] for key in excluded_keys if key in self._rows]
        if not (count := self.size - len(rows)):
            return 0.0
        cosine_sum = float(centroid @ (self._centroid_sum - self._centroids[rows].sum(axis=0)))
        return _compute_shrinkage_weight(count) * (cosine_sum / count - self._centroid_mean)


def fit_site_tail(
    cross_scores: CrossScores, window: RunnerUpWindow, is_whitened: bool, fpir: float
) -> SiteTail | None:
    """Fit the enrollments' samples and one camera's runner-ups. None if there are too few."""
    runner_ups = np.fromiter(chain(*window.by_decision.values()), float).reshape(-1, 4)
    traffic_samples = runner_ups[runner_ups[:, 3] == is_whitened, :3]
    best_scores, cohort_means, counts = np.concatenate([cross_scores.samples, traffic_samples]).T
    if not len(best_scores):
        return None
    mean = float((best_scores + cohort_means * (counts - 1)).sum() / counts.sum())
    excesses = best_scores - mean - _compute_shrinkage_weight(counts - 1) * (cohort_means - mean)
    identity_count = max(cross_scores.size, window.identity_count)
    # Each pair occurs in both directions, so the tail must include twice as many identities.
    if (spread := fit_spread(excesses, counts, identity_count / 2, fpir)) is None:
        return None
    repeat_count = len(best_scores) / identity_count
    pair_count = float(counts.mean()) * identity_count / 2
    repeat_gain = min(math.sqrt(repeat_count), _MAX_REPEAT_GAIN)
    return SiteTail(mean, spread, pair_count * repeat_gain, repeat_count, len(traffic_samples) > 0)


def compute_cohort_mean(scores: Embeddings, excluded_rows: list[int]) -> float:
    score_sum = float(scores.sum(dtype=np.float64) - scores[excluded_rows].sum())
    return fisher_transform(score_sum / max(len(scores) - len(excluded_rows), 1))


def _compute_mean_pairwise_cosine(vectors: Embeddings) -> float:
    vector_sum, count = vectors.sum(axis=0), len(vectors)
    return (float(vector_sum @ vector_sum) - count) / max(count * (count - 1), 1)


def _compute_shrinkage_weight[Count: (float, Float64Array)](score_count: Count) -> Count:
    return _OFFSET_WEIGHT * score_count / (score_count + _OFFSET_SHRINKAGE)
