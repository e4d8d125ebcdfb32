"""1:1 verification over all pairs: the true accept rate (TAR) at each false accept rate (FAR)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from kithface.evaluation.all_pairs import compute_true_accept_rates, count_pairs
from kithface.evaluation.bootstrap import (
    Interval,
    compute_confidence_interval,
    list_supported_rates,
)
from kithface.evaluation.preprocessing import preprocess_embeddings


@dataclass(frozen=True)
class VerificationMetrics:
    people: int
    images: int
    """The number of images scored, which is lower than the input size if it was subsampled."""
    tar_at_far: dict[str, float]
    """Keys such as "0.001", for the FARs that the data supports. It may be empty."""
    intervals: dict[str, Interval]
    """95% confidence intervals, with the same keys."""


def evaluate_verification(
    features: ArrayLike, labels: ArrayLike, seed: int = 0
) -> VerificationMetrics:
    vectors, dense_labels = preprocess_embeddings(features, labels, seed)
    genuine_count, impostor_count = count_pairs(dense_labels)
    fars = list_supported_rates(impostor_count) if genuine_count else []
    tars = (
        compute_true_accept_rates(vectors, dense_labels, [float(far) for far in fars], seed)
        if fars
        else []
    )
    return VerificationMetrics(
        people=len(np.unique(dense_labels)),
        images=len(dense_labels),
        tar_at_far={far: float(tar[0]) for far, tar in zip(fars, tars, strict=True)},
        intervals={
            far: compute_confidence_interval(tar) for far, tar in zip(fars, tars, strict=True)
        },
    )
