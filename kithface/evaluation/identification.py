"""Open-set 1:N identification: the true positive rate (TPIR) at each false positive rate (FPIR)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kithface.common.arrays import Embeddings
from kithface.evaluation.bootstrap import (
    Interval,
    ResampleCounts,
    Statistic,
    compute_confidence_interval,
    compute_fraction_above,
    list_supported_rates,
    resample_identities,
)
from kithface.evaluation.preprocessing import (
    MIN_IDENTITIES,
    Indices,
    find_identities_with_pairs,
    preprocess_embeddings,
)
from kithface.evaluation.thresholds import find_threshold

_BLOCK_ROWS = 1024


@dataclass(frozen=True)
class OpenSetMetrics:
    enrolled: int
    """The number of identities in the gallery, with one image each."""
    probes: int
    """The number of their other images."""
    strangers: int
    """The number of impostor probes: the images of all other identities."""
    rank_1: float
    """The fraction of probes whose top match is correct, regardless of its score."""
    rank_1_interval: Interval
    tpir_at_fpir: dict[str, float]
    """The fraction of probes identified correctly, keyed by the fraction of impostors accepted."""
    intervals: dict[str, Interval]


def evaluate_open_set(
    features: ArrayLike, labels: ArrayLike, seed: int = 0
) -> OpenSetMetrics | None:
    """Enroll half of the identities that have two images. Return None if there are too few."""
    vectors, dense_labels = preprocess_embeddings(features, labels, seed)
    if len(find_identities_with_pairs(dense_labels)) < MIN_IDENTITIES:
        return None
    gallery_rows, probe_rows, impostor_rows = split_open_set(dense_labels, seed)
    probe_labels, impostor_labels = dense_labels[probe_rows], dense_labels[impostor_rows]
    scores, matches = _find_top_matches(vectors[probe_rows], vectors[gallery_rows])
    scores[dense_labels[gallery_rows][matches] != probe_labels] = -np.inf
    impostor_scores, _ = _find_top_matches(vectors[impostor_rows], vectors[gallery_rows])

    resamples = resample_identities(int(dense_labels.max()) + 1, seed)
    no_thresholds = np.full(len(resamples), -np.inf)
    rank_1 = compute_fraction_above(scores, probe_labels, no_thresholds, resamples)
    tpirs = {}
    for fpir in list_supported_rates(len(impostor_rows)):
        thresholds = _find_thresholds(impostor_scores, impostor_labels, float(fpir), resamples)
        tpirs[fpir] = compute_fraction_above(scores, probe_labels, thresholds, resamples)
    return OpenSetMetrics(
        enrolled=len(gallery_rows),
        probes=len(probe_rows),
        strangers=len(impostor_rows),
        rank_1=float(rank_1[0]),
        rank_1_interval=compute_confidence_interval(rank_1),
        tpir_at_fpir={fpir: float(tpir[0]) for fpir, tpir in tpirs.items()},
        intervals={fpir: compute_confidence_interval(tpir) for fpir, tpir in tpirs.items()},
    )


def split_open_set(labels: Indices, seed: int) -> tuple[Indices, Indices, Indices]:
    """Return the rows of the gallery, of the genuine probes and of the impostor probes."""
    rng = np.random.default_rng([seed, 1])
    eligible_labels = find_identities_with_pairs(labels)
    is_enrolled = np.isin(labels, rng.permutation(eligible_labels)[: len(eligible_labels) // 2])
    rows = rng.permutation(np.flatnonzero(is_enrolled))
    gallery_rows = rows[np.unique(labels[rows], return_index=True)[1]]
    return gallery_rows, np.setdiff1d(rows, gallery_rows), np.flatnonzero(~is_enrolled)


def _find_top_matches(
    queries: Embeddings, gallery: Embeddings
) -> tuple[NDArray[np.float32], Indices]:
    top_scores, top_rows = [], []
    for start in range(0, len(queries), _BLOCK_ROWS):
        scores = queries[start : start + _BLOCK_ROWS] @ gallery.T
        top_scores.append(scores.max(axis=1))
        top_rows.append(scores.argmax(axis=1))
    return np.concatenate(top_scores), np.concatenate(top_rows)


def _find_thresholds(
    scores: NDArray[np.float32], labels: Indices, fpir: float, resamples: ResampleCounts
) -> Statistic:
    order = np.argsort(-scores)
    scores, labels = scores[order], labels[order]
    all_weights = (resample[labels] for resample in resamples)
    return np.array(
        [find_threshold(scores, fpir * weights.sum(), weights) for weights in all_weights]
    )
