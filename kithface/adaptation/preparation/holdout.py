"""Selects the identities and images of a domain that are held out for testing."""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kithface.common.names import normalize_name
from kithface.datasets.shards import sample_per_label
from kithface.evaluation.preprocessing import MIN_IDENTITIES

MAX_TEST_IDENTITIES = 400
MAX_TEST_IMAGES = 4_000


def select_test_identities(
    names: Sequence[str],
    image_counts: NDArray[np.int64],
    was_trained: NDArray[np.bool_],
    was_tested: NDArray[np.bool_],
    fraction: float,
) -> NDArray[np.bool_]:
    """Returns a mask over labels that includes `was_tested` and excludes `was_trained`.

    The remaining identities are ordered by a hash of their names, which is independent of seeds
    and settings, so that every run on a data set has the same test set.
    """
    has_pair = image_counts > 1
    target_count = 0
    if fraction:
        target_count = int(np.clip(fraction * has_pair.sum(), MIN_IDENTITIES, MAX_TEST_IDENTITIES))
    missing_count = min(target_count, 2 * len(names) // 3) - int((was_tested & has_pair).sum())
    candidates = np.flatnonzero(has_pair & ~was_trained & ~was_tested).tolist()
    candidates.sort(key=lambda i: hashlib.sha256(normalize_name(names[i]).encode()).digest())
    is_held_out = was_tested.copy()
    is_held_out[candidates[: max(missing_count, 0)]] = True
    return is_held_out


def sample_test_indices(
    labels: NDArray[np.int32], is_held_out: NDArray[np.bool_]
) -> NDArray[np.int64]:
    """Returns up to `MAX_TEST_IMAGES` image indices, with one limit for each held-out identity."""
    max_per_identity = max(2, MAX_TEST_IMAGES // max(1, int(is_held_out.sum())))
    return sample_per_label(labels, is_held_out, max_per_identity)
