"""Scores all pairs of images in blocks, and keeps only the scores that determine a TAR."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kithface.common.arrays import Embeddings
from kithface.evaluation.bootstrap import (
    ResampleCounts,
    Statistic,
    compute_fraction_above,
    resample_identities,
)
from kithface.evaluation.preprocessing import Indices
from kithface.evaluation.thresholds import find_threshold

MAX_GENUINE_PAIRS = 1_000_000
MAX_FALSE_ACCEPTS = 10_000
"""A threshold with more false accepts than this is set on a sample: its FAR is within 2%."""
_BLOCK_ROWS = 256


def count_pairs(labels: Indices) -> tuple[int, int]:
    """Return the numbers of genuine pairs and of impostor pairs."""
    image_counts = np.bincount(labels)
    genuine_count = int(image_counts @ (image_counts - 1)) // 2
    return genuine_count, len(labels) * (len(labels) - 1) // 2 - genuine_count


def compute_true_accept_rates(
    vectors: Embeddings, labels: Indices, fars: Sequence[float], seed: int
) -> list[Statistic]:
    """All sampling depends only on `labels` and `seed`, so two models' resamples are paired."""
    rng = np.random.default_rng([seed, 1])
    genuine_count, impostor_count = count_pairs(labels)
    tails = [_ImpostorTail(far, impostor_count) for far in fars]
    genuine_scores, genuine_labels = [], []
    for start in range(0, len(labels), _BLOCK_ROWS):
        row_labels, column_labels = labels[start : start + _BLOCK_ROWS], labels[start:]
        scores = vectors[start : start + _BLOCK_ROWS] @ vectors[start:].T
        is_genuine = row_labels[:, None] == column_labels
        rows, columns = np.divmod(np.flatnonzero(is_genuine), len(column_labels))
        is_kept = (rows < columns) & (rng.random(len(rows)) < MAX_GENUINE_PAIRS / genuine_count)
        genuine_scores.append(scores[rows[is_kept], columns[is_kept]])
        genuine_labels.append(row_labels[rows[is_kept]])
        scores[rows, columns] = -np.inf
        scores[np.tril_indices(len(row_labels))] = -np.inf
        for tail in tails:
            tail.add_block(scores.ravel(), row_labels, column_labels, rng)
    image_counts = np.bincount(labels)
    resamples = resample_identities(len(image_counts), seed)
    genuine = np.concatenate(genuine_scores), np.concatenate(genuine_labels)
    return [
        compute_fraction_above(*genuine, tail.find_thresholds(resamples, image_counts), resamples)
        for tail in tails
    ]


class _ImpostorTail:
    """The highest impostor scores, in descending order, and the two labels of each."""

    def __init__(self, far: float, pair_count: int) -> None:
        self.far = far
        self.sample_fraction = min(1.0, MAX_FALSE_ACCEPTS / (far * pair_count))
        # A resample that omits two similar identities has its threshold at a much lower rank.
        self.capacity = min(4 * MAX_FALSE_ACCEPTS, max(2000, int(10 * far * pair_count)))
        self.scores = np.empty(0, np.float32)
        self.labels = np.empty((2, 0), np.intp)

    def add_block(
        self,
        scores: NDArray[np.float32],
        row_labels: Indices,
        column_labels: Indices,
        rng: np.random.Generator,
    ) -> None:
        min_score = self.scores[-1] if len(self.scores) == self.capacity else -np.inf
        if self.sample_fraction < 1:
            indices = rng.integers(len(scores), size=round(self.sample_fraction * len(scores)))
            indices = indices[scores[indices] > min_score]
        else:
            indices = np.flatnonzero(scores > min_score)
        if len(indices) > self.capacity:
            indices = indices[np.argpartition(scores[indices], -self.capacity)[-self.capacity :]]
        rows, columns = np.divmod(indices, len(column_labels))
        merged_scores = np.concatenate([self.scores, scores[indices]])
        merged_labels = np.hstack([self.labels, [row_labels[rows], column_labels[columns]]])
        order = np.argsort(-merged_scores, kind="stable")[: self.capacity]
        self.scores, self.labels = merged_scores[order], merged_labels.take(order, axis=1)

    def find_thresholds(self, resamples: ResampleCounts, image_counts: Indices) -> Statistic:
        first_labels, second_labels = self.labels
        thresholds = np.empty(len(resamples))
        for index, resample in enumerate(resamples):
            resampled_counts = resample * image_counts
            pair_count = (resampled_counts.sum() ** 2 - resampled_counts @ resampled_counts) / 2
            weights = resample.take(first_labels) * resample.take(second_labels)
            max_false_accepts = self.far * self.sample_fraction * pair_count
            thresholds[index] = find_threshold(self.scores, max_false_accepts, weights)
        return thresholds
