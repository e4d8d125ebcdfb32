"""Synthetic embeddings."""

import numpy as np


class EmbeddingGenerator:
    """Embeddings with a common component, that vary along `rank` axes of decreasing variance."""

    def __init__(self, dimensions=64, rank=64, common_norm=0.3, noise=0.5, seed=0):
        self._rng = np.random.default_rng(seed)
        axes = self._rng.normal(size=(rank, dimensions)) / np.arange(1, rank + 1)[:, None] ** 0.2
        self._axes = axes / np.linalg.norm(axes)
        self._common = common_norm * self._rng.normal(size=dimensions) / dimensions**0.5
        self._noise = noise

    def sample(self, identity_count, *shape):
        """Return new identities, as an array of `identity_count` × `shape` × dimensions."""
        rank = len(self._axes)
        identities = self._rng.normal(size=(identity_count, *[1] * len(shape), rank))
        noise = self._noise * self._rng.normal(size=(identity_count, *shape, rank))
        vectors = self._common + (identities + noise) @ self._axes
        return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)
