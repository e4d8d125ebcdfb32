"""Operations on arrays of embeddings."""

import numpy as np
from numpy.typing import NDArray

Embeddings = NDArray[np.float32]


def l2_normalize(vectors: Embeddings) -> Embeddings:
    """Scale to unit norm along the last axis. A zero vector is unchanged."""
    norms: Embeddings = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return (vectors / np.maximum(norms, 1e-12)).astype(np.float32, copy=False)


def compute_centroid(frames: Embeddings) -> Embeddings:
    return l2_normalize(frames.mean(axis=0))


def subsample_evenly(frames: Embeddings, max_count: int) -> Embeddings:
    """Return at most `max_count` frames, evenly spaced, since adjacent frames are redundant."""
    if len(frames) <= max_count:
        return frames
    return frames.take(np.linspace(0, len(frames) - 1, max_count).round().astype(int), axis=0)
