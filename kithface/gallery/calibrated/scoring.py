"""Scores one query against a gallery, and computes the threshold for each comparison."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kithface.common.arrays import Embeddings, compute_centroid
from kithface.gallery.calibrated.centroid_index import CentroidIndex
from kithface.gallery.calibrated.evidence import Comparison, Evidence
from kithface.gallery.calibrated.scorers import Scorer, WhitenedScorer
from kithface.gallery.calibrated.site import compute_cohort_mean
from kithface.gallery.decision import OperatingPoint, RunnerUp
from kithface.gallery.packed import Packed
from kithface.gallery.tails import fisher_transform

# An ensemble of m members gets a fraction of `fpir` proportional to exp(FPIR_WEIGHT_EXPONENT / m).
# Genuine scores rise with m, so a lower threshold benefits small ensembles most.
FPIR_WEIGHT_EXPONENT = 3.0
# A smaller gallery gets the assumed threshold of this size: it has few scores from its site.
MIN_ASSUMED_GALLERY_SIZE = 5
# Scores this close differ by rounding error, which depends on the insertion order.
TIE_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Scoring:
    """A non-empty gallery, with one camera's scorer and threshold statistics."""

    ensembles: Mapping[str, Packed]
    member_counts: Counter[int]
    """The number of ensembles with each member count."""
    centroid_index: CentroidIndex
    scorer: Scorer
    evidence: Evidence
    fpir: float

    @property
    def small_gallery_factor(self) -> float:
        return min(len(self.ensembles) / MIN_ASSUMED_GALLERY_SIZE, 1)

    def compute_rates(self, key: str, member_count: int) -> tuple[float, float]:
        """Return the pair rate and the assumed rate factor of `key` with `member_count` members."""
        weight = _compute_fpir_weight(member_count)
        other_weight = self._total_weight - _compute_fpir_weight(self.ensembles[key].member_count)
        # Pooling raises impostor scores, which the assumed threshold does not model.
        assumed_rate_factor = self.small_gallery_factor / math.sqrt(member_count)
        return self.fpir * weight / (other_weight + weight), assumed_rate_factor

    def compute_operating_point(self, frame_count: int) -> OperatingPoint:
        gallery_size = len(self.ensembles)
        comparison = Comparison(frame_count, self.small_gallery_factor)
        pair_rate = self.fpir / gallery_size
        return self.evidence.compute_operating_point(pair_rate, comparison, gallery_size)

    @cached_property
    def _total_weight(self) -> float:
        return sum(
            ensemble_count * _compute_fpir_weight(member_count)
            for member_count, ensemble_count in sorted(self.member_counts.items())
        )


@dataclass(frozen=True)
class Match:
    """The comparison of a query with one centroid."""

    score: float
    evidence: Evidence
    comparison: Comparison

    def compute_threshold(self, pair_rate: float, assumed_rate_factor: float = 1) -> float:
        comparison = self.comparison._replace(assumed_rate_factor=assumed_rate_factor)
        return self.evidence.compute_threshold(min(pair_rate, 0.5), comparison)


class Candidate(NamedTuple):
    row: int
    score: float


class Query:
    def __init__(self, scoring: Scoring, frames: Embeddings) -> None:
        self.scoring = scoring
        self._frame_count, self._probe = len(frames), compute_centroid(frames)
        self._transformed_probe = scoring.scorer.transform(self._probe)
        self._scores = scoring.scorer.compute_scores(self._probe)
        self._best_other_by_key: dict[str, Candidate] = {}

    def find_best_key(self) -> str:
        rows = np.flatnonzero(self._scores >= self._scores.max() - TIE_TOLERANCE)
        return min(self.scoring.centroid_index.keys[row] for row in rows)

    def find_best_other(self, key: str) -> Candidate:
        """Return the top identity other than `key`. Its score is -1 if there is none."""
        if key not in self._best_other_by_key:
            scores = self._scores.copy()
            scores[self.scoring.centroid_index.rows[key]] = -1
            row = int(scores.argmax())
            self._best_other_by_key[key] = Candidate(row, float(scores[row]))
        return self._best_other_by_key[key]

    def compare(self, key: str, centroid: Embeddings) -> Match:
        """`centroid` represents `key`, whose score is therefore excluded from the cohort mean."""
        scoring = self.scoring
        transformed = scoring.scorer.transform(centroid)
        score = min(float(self._transformed_probe @ transformed), 1.0)
        raw_score = float(self._probe @ centroid)
        comparison = Comparison(
            self._frame_count,
            assumed_rate_factor=1,
            cohort_mean=compute_cohort_mean(self._scores, [scoring.centroid_index.rows[key]]),
            cohort_size=len(self._scores) - 1,
            identity_offset=scoring.evidence.cross_scores.compute_offset(transformed, [key]),
            whitening_shift=min(fisher_transform(score) - fisher_transform(raw_score), 0),
        )
        return Match(score, scoring.evidence, comparison)

    def measure_runner_up(self, key: str) -> RunnerUp | None:
        """Return None if the gallery is too small for a cohort, or the runner-up is a duplicate."""
        index, scorer = self.scoring.centroid_index, self.scoring.scorer
        cross_scores = self.scoring.evidence.cross_scores
        row, score = self.find_best_other(key)
        if len(self._scores) < 3 or score > cross_scores.duplicate_cosine:
            return None
        centroid = scorer.transform(index.centroids[row])
        offset = cross_scores.compute_offset(centroid, [key, index.keys[row]])
        return RunnerUp(
            score=fisher_transform(score) - offset,
            cohort_mean=compute_cohort_mean(self._scores, [index.rows[key], row]),
            comparison_count=len(self._scores) - 1,
            is_whitened=isinstance(scorer, WhitenedScorer),
        )


def _compute_fpir_weight(member_count: int) -> float:
    return math.exp(FPIR_WEIGHT_EXPONENT / member_count)
