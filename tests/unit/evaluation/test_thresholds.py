import numpy as np
import pytest

from kithface.evaluation.thresholds import find_threshold

SCORES = np.arange(100.0)[::-1]


@pytest.mark.parametrize(
    ("max_false_accepts", "expected"), [(0, 99), (2.9, 97), (0.29 * 100, 70), (100, 0)]
)
def test_threshold_is_exceeded_by_at_most_max_false_accepts(max_false_accepts, expected):
    assert find_threshold(SCORES, max_false_accepts) == expected


@pytest.mark.parametrize("max_false_accepts", [0, 1, 7.5, 40])
def test_weights_are_equivalent_to_repeated_scores(max_false_accepts):
    weights = np.random.default_rng(0).integers(3, size=len(SCORES))
    expected = find_threshold(SCORES.repeat(weights), max_false_accepts)
    assert find_threshold(SCORES, max_false_accepts, weights) == expected
