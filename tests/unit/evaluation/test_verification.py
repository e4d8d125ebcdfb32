import json
from dataclasses import asdict

import numpy as np
import pytest
from sklearn.metrics import roc_curve
from sklearn.metrics.pairwise import cosine_similarity

from kithface.errors import KithfaceError
from kithface.evaluation import all_pairs, preprocessing
from kithface.evaluation.bootstrap import list_supported_rates, resample_identities
from kithface.evaluation.verification import evaluate_verification


def compute_reference_tar(vectors, labels, far, multiplicities=None):
    """scikit-learn's ROC over all pairs, with each identity counted `multiplicities` times."""
    first, second = np.triu_indices(len(labels), 1)
    first_labels, second_labels = labels[first], labels[second]
    weights = (
        None
        if multiplicities is None
        else multiplicities[first_labels]
        * np.where(first_labels == second_labels, 1, multiplicities[second_labels])
    )
    scores = cosine_similarity(vectors)[first, second]
    fars, tars, _ = roc_curve(
        first_labels == second_labels, scores, sample_weight=weights, drop_intermediate=False
    )
    return tars[fars <= far + 1e-12].max()


def test_tar_matches_roc_curve_for_any_scale_order_and_labels(make_clusters):
    vectors, labels = make_clusters([1, 2, 5, 9] * 20)
    rng = np.random.default_rng(1)
    order = rng.permutation(len(labels))
    scaled = vectors * rng.uniform(0.1, 30, (len(labels), 1))
    result = evaluate_verification(scaled[order], 7 * labels[order] + 3)
    assert (result.people, result.images) == (80, 340)
    assert list(result.tar_at_far) == ["0.1", "0.01", "0.001"]
    for far, tar in result.tar_at_far.items():
        assert tar == pytest.approx(compute_reference_tar(vectors, labels, float(far)))
        assert result.intervals[far][0] < tar < result.intervals[far][1]
    assert json.loads(json.dumps(asdict(result), allow_nan=False))["people"] == 80


def test_each_resample_matches_weighted_roc_curve(make_clusters):
    vectors, labels = make_clusters([2, 4, 7] * 10)
    [tars] = all_pairs.compute_true_accept_rates(
        preprocessing.l2_normalize_checked(vectors), labels, [0.01], seed=3
    )
    for tar, multiplicities in zip(tars[:20], resample_identities(30, seed=3), strict=False):
        assert tar == pytest.approx(compute_reference_tar(vectors, labels, 0.01, multiplicities))


def test_sampled_pairs_approximate_all_pairs(make_clusters, monkeypatch):
    monkeypatch.setattr(all_pairs, "MAX_GENUINE_PAIRS", 10_000)
    vectors, labels = make_clusters([40] * 25, noise=1.5)
    tar = evaluate_verification(vectors, labels).tar_at_far["0.1"]
    assert tar == pytest.approx(compute_reference_tar(vectors, labels, 0.1), abs=0.012)


def test_interval_covers_population_rate(make_clusters):
    population_tar = compute_reference_tar(*make_clusters([4] * 400, seed=99), 0.01)
    intervals = (
        evaluate_verification(*make_clusters([4] * 25, seed=seed)).intervals["0.01"]
        for seed in range(30)
    )
    assert sum(low <= population_tar <= high for low, high in intervals) >= 26


@pytest.mark.parametrize(
    ("trial_count", "expected"), [(99, []), (100, ["0.1"]), (9_999, ["0.01"]), (10**6, ["0.00001"])]
)
def test_supported_rate_requires_ten_expected_false_accepts(trial_count, expected):
    assert list_supported_rates(trial_count)[-1:] == expected


@pytest.mark.parametrize("image_counts", [[30], [1] * 30, [2, 2]])
def test_unsupported_rates_are_omitted(make_clusters, image_counts):
    result = evaluate_verification(*make_clusters(image_counts))
    assert (result.tar_at_far, result.intervals, result.images) == ({}, {}, sum(image_counts))


def test_collapsed_embeddings_have_zero_tar():
    assert evaluate_verification(np.zeros((40, 8)), np.arange(40) // 4).tar_at_far == {"0.1": 0.0}


def test_non_finite_features_raise():
    with pytest.raises(KithfaceError, match="not finite"):
        evaluate_verification(np.full((4, 8), np.nan), [0, 0, 1, 1])


def test_large_set_is_subsampled_by_identity():
    labels = np.arange(150_000) % 3000
    rows = preprocessing.subsample_indices(labels)
    assert len(set(rows)) == preprocessing.MAX_IMAGES
    assert set(np.unique(labels[rows], return_counts=True)[1]) == {20}
    assert np.array_equal(rows, preprocessing.subsample_indices(labels))
