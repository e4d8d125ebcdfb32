"""Finds identities that a model already has. Training would separate a duplicate's two classes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kithface.common.arrays import Embeddings
from kithface.common.names import normalize_name

NO_MATCH = -1
_QUERY_BLOCK_SIZE = 32
"""Against 100,000 identities, each query has 400 kB of similarities."""


def find_overlap(
    new_centroids: Embeddings,
    new_names: Sequence[str],
    known_centroids: Embeddings,
    known_names: Sequence[str],
) -> NDArray[np.int64]:
    """Returns, for each new identity, its index in `known_centroids`, or `NO_MATCH`."""
    neighbors, similarities = _find_nearest_neighbors(new_centroids, known_centroids)
    threshold = _estimate_max_impostor_similarity(known_centroids, new_centroids)
    candidates = np.flatnonzero(similarities >= threshold)
    reverse_neighbors, _ = _find_nearest_neighbors(
        known_centroids[neighbors[candidates]], new_centroids
    )
    mutual_indices = candidates[reverse_neighbors == candidates]
    matches = np.full(len(new_centroids), NO_MATCH)
    matches[mutual_indices] = neighbors[mutual_indices]

    # Two data sets may both number their identities from 0, so equal names count only if most
    # agree with the nearest neighbor. They then also match identities with a low similarity.
    index_by_name = {normalize_name(name): index for index, name in enumerate(known_names)}
    name_matches = np.array([index_by_name.get(normalize_name(n), NO_MATCH) for n in new_names])
    has_name_match = name_matches != NO_MATCH
    is_confirmed = [
        normalize_name(known_names[neighbors[index]]) == normalize_name(new_names[index])
        for index in np.flatnonzero(has_name_match).tolist()
    ]
    if 2 * sum(is_confirmed) > len(is_confirmed):
        matches[has_name_match] = np.where(
            is_confirmed, neighbors[has_name_match], name_matches[has_name_match]
        )
    return matches


def _estimate_max_impostor_similarity(*groups: Embeddings) -> float:
    """Within each of `groups`, all rows are different identities."""
    max_similarity = 0.5
    for group in groups:
        if len(group) > 1:
            sample = group[:: -(-len(group) // 256)]
            blocks = np.array_split(sample, -(-len(sample) // _QUERY_BLOCK_SIZE))
            neighbor_similarities = np.concatenate(
                [np.partition(block @ group.T, -2)[:, -2].copy() for block in blocks]
            )
            q1, median, q3 = np.quantile((1 - neighbor_similarities).clip(1e-6), (0.25, 0.5, 0.75))
            # An outlier fence on the logarithm of the distance, which is unbounded.
            max_similarity = max(max_similarity, float(1 - median * (q1 / q3) ** 3))
    return max_similarity


def _find_nearest_neighbors(
    queries: Embeddings, references: Embeddings
) -> tuple[NDArray[np.int64], Embeddings]:
    indices, values = np.zeros(len(queries), np.int64), np.zeros(len(queries), np.float32)
    for start in range(0, len(queries), _QUERY_BLOCK_SIZE):
        rows = slice(start, start + _QUERY_BLOCK_SIZE)
        similarities = queries[rows] @ references.T
        indices[rows], values[rows] = similarities.argmax(1), similarities.max(1)
    return indices, values
