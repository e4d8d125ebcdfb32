import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import roc_curve
from sklearn.metrics.pairwise import paired_cosine_distances
from sklearn.model_selection import KFold

from kithface.errors import KithfaceError
from kithface.evaluation.pairs import evaluate_pairs


@pytest.mark.parametrize("pair_count", [200, 203])
def test_accuracy_matches_brute_force_threshold_search(pair_count):
    rng = np.random.default_rng(0)
    is_genuine = rng.random(pair_count) < 0.5
    left = rng.normal(size=(pair_count, 16))
    right = 5 * (left * is_genuine[:, None] + 1.5 * rng.normal(size=left.shape))
    scores = 1 - paired_cosine_distances(left, right)
    expected = []
    for train, test in KFold(10).split(scores):
        sorted_scores = np.sort(scores[train])
        best_threshold = max(
            (sorted_scores[1:] + sorted_scores[:-1]) / 2,
            key=lambda threshold, train=train: np.sum(
                (scores[train] > threshold) == is_genuine[train]
            ),
        )
        expected.append(np.mean((scores[test] > best_threshold) == is_genuine[test]))
    result = evaluate_pairs(left, right, is_genuine)
    assert (result.accuracy, result.pairs) == (pytest.approx(np.mean(expected)), pair_count)


def test_interval_matches_wilson_interval():
    is_genuine = np.arange(100) % 2 == 0
    is_similar = is_genuine ^ (np.arange(100) % 10 == 3)
    result = evaluate_pairs(np.ones((100, 1)), np.where(is_similar, 1.0, -1.0)[:, None], is_genuine)
    assert result.accuracy == pytest.approx(0.9)
    assert result.interval == pytest.approx(binomtest(90, 100).proportion_ci(method="wilson"))


def test_fewer_pairs_than_folds_raises():
    with pytest.raises(KithfaceError, match="3 pairs cannot be scored in 10 folds"):
        evaluate_pairs(np.ones((3, 2)), np.ones((3, 2)), [True, False, True])


def test_tar_at_far_matches_roc_curve():
    rng = np.random.default_rng(0)
    is_genuine = np.arange(1500) < 500
    left = rng.normal(size=(1500, 16))
    right = left * is_genuine[:, None] + 1.5 * rng.normal(size=left.shape)
    scores = 1 - paired_cosine_distances(left, right)
    fars, tars, _ = roc_curve(is_genuine, scores, drop_intermediate=False)
    expected = {far: tars[fars <= float(far)].max() for far in ("0.1", "0.01")}
    assert evaluate_pairs(left, right, is_genuine).tar_at_far == pytest.approx(expected)
