"""The distribution of an encoder's impostor scores."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kithface.common.arrays import Embeddings, compute_centroid, l2_normalize
from kithface.gallery.tails import MIN_TAIL_IDENTITIES, fisher_transform


class Impostors(NamedTuple):
    """A normal distribution of atanh(cosine), fitted to the upper tail of impostor scores."""

    mean: float
    spread: float

    @classmethod
    def measure(cls, features: Embeddings, labels: NDArray[np.integer]) -> "Impostors":
        """Fit each feature's scores against the other labels' centroids. It needs two labels."""
        unique_labels, frames = np.unique(labels), l2_normalize(features)
        centroids = np.stack([compute_centroid(frames[labels == label]) for label in unique_labels])
        scores = (frames @ centroids.T)[labels[:, None] != unique_labels]
        tail_fraction = min(MIN_TAIL_IDENTITIES / len(scores), 0.1)
        median, tail_start = (
            fisher_transform(float(score))
            for score in np.quantile(scores, (0.5, 1 - tail_fraction))
        )
        return cls(median, (median - tail_start) / NormalDist().inv_cdf(tail_fraction))
