"""Input preparation for every metric: L2 normalization, dense labels, and subsampling."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kithface.common.arrays import Embeddings, l2_normalize
from kithface.errors import KithfaceError

Indices = NDArray[np.intp]

MAX_IMAGES = 20_000
"""The time to compare all pairs is quadratic in this."""
MIN_IDENTITIES = 8
"""The bootstrap is unreliable with fewer identities that have two images."""
_IMAGES_PER_SAMPLED_IDENTITY = 20


def l2_normalize_checked(features: ArrayLike) -> Embeddings:
    vectors = np.asarray(features, np.float32)
    if not np.isfinite(vectors).all():
        raise KithfaceError("The model's embeddings are not finite, so it cannot be evaluated.")
    return l2_normalize(vectors)


def subsample_indices(labels: ArrayLike, seed: int = 0) -> Indices:
    """Return every row or, above `MAX_IMAGES`, a sample of identities and of their images."""
    dense_labels = _encode_labels(labels)
    if len(dense_labels) <= MAX_IMAGES:
        return np.arange(len(dense_labels))
    rng = np.random.default_rng(seed)
    identity_count = int(dense_labels.max()) + 1
    shuffled_labels = rng.permutation(identity_count)[dense_labels]
    rows = np.lexsort((rng.random(len(dense_labels)), shuffled_labels))
    sorted_labels = shuffled_labels[rows]
    rank_in_identity = np.arange(len(rows)) - np.searchsorted(sorted_labels, sorted_labels)
    max_per_identity = max(_IMAGES_PER_SAMPLED_IDENTITY, MAX_IMAGES // identity_count)
    return np.sort(rows[rank_in_identity < max_per_identity][:MAX_IMAGES])


def preprocess_embeddings(
    features: ArrayLike, labels: ArrayLike, seed: int
) -> tuple[Embeddings, Indices]:
    """Return the unit vectors to score, and their labels as consecutive integers from 0."""
    features, labels = np.asarray(features), np.asarray(labels)
    if len(features) != len(labels):
        raise ValueError(f"{len(features)} features do not match {len(labels)} labels")
    rows = subsample_indices(labels, seed)
    return l2_normalize_checked(features[rows]), _encode_labels(labels[rows])


def find_identities_with_pairs(labels: Indices) -> Indices:
    return np.flatnonzero(np.bincount(labels) >= 2)


def _encode_labels(labels: ArrayLike) -> Indices:
    return np.unique(np.asarray(labels), return_inverse=True)[1]
