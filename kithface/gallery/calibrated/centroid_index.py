"""All identities' centroids as one matrix, so that a query is one matrix-vector product."""

import math

import numkong
import numpy as np
from numpy.typing import NDArray

from kithface.common.arrays import Embeddings

_MAX_FLOAT_SCAN_ELEMENTS = 2**21
"""Above this size a scan is bound by memory bandwidth, so scanning int8 codes is faster."""


class CentroidIndex:
    _centroids: Embeddings
    _codes: NDArray[np.int8]
    _scales: Embeddings

    def __init__(self) -> None:
        self.keys: list[str] = []
        self.rows: dict[str, int] = {}
        self._reset_arrays(0)

    @property
    def centroids(self) -> Embeddings:
        return self._centroids[: len(self.keys)]

    def put(self, key: str, centroid: Embeddings) -> int:
        """Add or replace `key`, and return its row."""
        if not self.keys:
            self._reset_arrays(len(centroid))
        row = self.rows.setdefault(key, len(self.keys))
        if row == len(self.keys):
            self.keys.append(key)
            self._centroids = ensure_capacity(self._centroids, row)
            self._codes = ensure_capacity(self._codes, row)
            self._scales = ensure_capacity(self._scales, row)
        self._centroids[row] = centroid
        self._codes[row], self._scales[row] = _quantize_int8(centroid)
        return row

    def remove(self, key: str) -> int:
        """Move the last identity into the row of `key`, and return that row."""
        row, last_key = self.rows.pop(key), self.keys.pop()
        if last_key != key:
            self.keys[row], self.rows[last_key] = last_key, row
        for array in (self._centroids, self._codes, self._scales):
            array[row] = array[len(self.keys)]
            array[len(self.keys)] = 0
        return row

    def compute_scores(
        self, weights: Embeddings, offset: float = 0, norms: Embeddings | None = None
    ) -> Embeddings:
        """Return (centroid · weights − offset) / norm for each row.

        In a large index, scores that cannot be in the top two are approximate, to about 0.001.
        """
        centroids, row_count = self.centroids, len(self.keys)
        norms = np.ones(row_count, np.float32) if norms is None else norms[:row_count]
        if centroids.size <= _MAX_FLOAT_SCAN_ELEMENTS:
            return np.asarray((centroids @ weights - offset) / norms, np.float32)
        (code, scale), row_scales = _quantize_int8(weights), self._scales[:row_count]
        products = np.asarray(numkong.dot(self._codes[:row_count], code), np.float32)
        scores = np.asarray((products * row_scales * scale - offset) / norms, np.float32)
        # Quantization changes each component by at most half its scale. Centroids have unit norm.
        max_error_norm = math.sqrt(len(weights)) / 2
        weight_norm = float(np.linalg.norm(scale * code))
        max_errors = max_error_norm * (row_scales * weight_norm + scale) / norms
        rows = np.flatnonzero(scores + max_errors >= np.partition(scores - max_errors, -2)[-2])
        scores[rows] = (centroids[rows] @ weights - offset) / norms[rows]
        return scores

    def _reset_arrays(self, dimensions: int) -> None:
        self._centroids = np.zeros((0, dimensions), np.float32)
        self._codes, self._scales = np.zeros((0, dimensions), np.int8), np.zeros(0, np.float32)


def _quantize_int8(vector: Embeddings) -> tuple[NDArray[np.int8], float]:
    """Return the code and the scale, whose product approximates `vector`."""
    scale = max(float(np.abs(vector).max()), 1e-30) / 127
    return np.rint(vector / scale).astype(np.int8), scale


def ensure_capacity[Scalar: np.generic](array: NDArray[Scalar], row: int) -> NDArray[Scalar]:
    """Return `array` if it has `row`, else a copy twice as long, for amortized O(1) appends."""
    if row < len(array):
        return array
    resized = np.zeros((2 * row + 1, *array.shape[1:]), array.dtype)
    resized[: len(array)] = array
    return resized
