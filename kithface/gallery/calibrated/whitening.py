"""A whitening transform, which down-weights the components common to all faces from a camera."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from kithface.common.arrays import Embeddings, compute_centroid, l2_normalize

MIN_SHRINKAGE = 0.5


@dataclass(frozen=True, eq=False)
class Whitening:
    """A whitened dot product is a least-squares SVM of one vector against the whole background."""

    mean: Embeddings
    matrix: Embeddings
    """Symmetric: the inverse square root of the background's shrunk covariance."""

    @classmethod
    def fit(cls, sequences: list[Embeddings]) -> Self:
        identity_count, dimensions = len(sequences), sequences[0].shape[1]
        mean = np.mean([compute_centroid(frames) for frames in sequences], axis=0)
        # Each identity has equal weight, regardless of its frame count.
        centered = np.concatenate([(frames - mean) / len(frames) ** 0.5 for frames in sequences])
        variances, axes = np.linalg.eigh((centered.T @ centered).astype(np.float64))
        variances /= max(variances.mean(), 1e-12)
        # Fewer identities per dimension give a noisier covariance, which needs more shrinkage.
        shrinkage = MIN_SHRINKAGE + dimensions / identity_count
        scales = np.sqrt((1 + shrinkage) / (variances + shrinkage))
        return cls(mean, ((axes * scales) @ axes.T).astype(np.float32))

    def compute_norms(self, centroids: Embeddings) -> Embeddings:
        norms = np.linalg.norm((centroids - self.mean) @ self.matrix, axis=-1)
        return np.asarray(np.maximum(norms, 1e-6), np.float32)

    def transform(self, vectors: Embeddings) -> Embeddings:
        """Return unit vectors whose dot products are the whitened cosines."""
        return l2_normalize((vectors - self.mean) @ self.matrix)

    def compute_weights(self, probes: Embeddings) -> Embeddings:
        """Return weights w for which w · (centroid − mean) / norm is the whitened cosine.

        Centroids can therefore be stored once, untransformed, for any number of cameras.
        """
        return self.transform(probes) @ self.matrix
