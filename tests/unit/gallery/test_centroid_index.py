import numpy as np
import pytest

from kithface.common.arrays import l2_normalize
from kithface.gallery.calibrated.centroid_index import CentroidIndex

IDENTITY_COUNT, DIMENSIONS = 9000, 256


@pytest.fixture(scope="module")
def large_index():
    """Large enough for the int8 scan. The centroids form clusters of ten near-duplicates."""
    rng, index = np.random.default_rng(0), CentroidIndex()
    centers = rng.standard_normal((IDENTITY_COUNT // 10, DIMENSIONS)).repeat(10, axis=0)
    centroids = l2_normalize(centers + 0.01 * rng.standard_normal(centers.shape))
    for label, centroid in enumerate(centroids):
        index.put(str(label), centroid)
    for label in range(0, IDENTITY_COUNT, 100):
        index.remove(str(label))
    return index


@pytest.mark.parametrize("seed", range(20))
def test_int8_scan_returns_exact_top_two_scores(large_index, seed):
    rng = np.random.default_rng(seed)
    center = large_index.centroids[-1 - seed] * (seed % 2)
    weights = 3 * l2_normalize(center + 0.05 * rng.standard_normal(DIMENSIONS))
    norms = rng.uniform(2, 2.001 if seed % 4 < 2 else 4, IDENTITY_COUNT).astype(np.float32)
    expected = (large_index.centroids @ weights - 0.1) / norms[: len(large_index.keys)]
    scores = large_index.compute_scores(weights, 0.1, norms)
    top_rows = np.argsort(expected)[-2:]
    np.testing.assert_allclose(scores[top_rows], expected[top_rows], atol=1e-6)
    np.testing.assert_allclose(np.sort(scores)[-2:], expected[top_rows], atol=1e-6)
    assert 1e-5 < np.abs(scores - expected).max() < 0.01


def test_remove_zeroes_every_array():
    index = CentroidIndex()
    index.put("ada", l2_normalize(np.ones(4)))
    index.remove("ada")
    assert not any(array.any() for array in vars(index).values() if isinstance(array, np.ndarray))
