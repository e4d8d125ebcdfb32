import json
from dataclasses import asdict

import numpy as np
import pytest

from kithface.evaluation.gate import TarComparison, compare_models, evaluate_gate
from kithface.evaluation.verification import evaluate_verification


def make_comparison(change, half_width=0.01):
    return TarComparison(
        0.001,
        50,
        0.8,
        0.8 + change,
        (0.8 + change) - 0.8,
        (change - half_width, change + half_width),
    )


def test_better_model_has_significant_gain(make_clusters):
    (before, labels), (after, _) = (
        make_clusters([6] * 40, noise=1.2),
        make_clusters([6] * 40, noise=0.8),
    )
    result = compare_models(before, after, labels)
    assert result.before == evaluate_verification(before, labels).tar_at_far["0.001"]
    assert result.after == evaluate_verification(after, labels).tar_at_far["0.001"]
    assert 0 < result.interval[0] < result.after - result.before < result.interval[1]
    assert evaluate_gate(result, {}).passed
    assert not evaluate_gate(compare_models(after, before, labels), {}).passed
    assert json.loads(json.dumps(asdict(result), allow_nan=False))["people"] == 40


def test_unchanged_model_has_zero_change_in_every_resample(make_clusters):
    vectors, labels = make_clusters([6] * 40)
    result = compare_models(vectors, 2 * vectors, labels)
    assert (result.change, result.interval) == (0, (0, 0))
    assert not evaluate_gate(result, {}).passed


def test_equivalent_model_rarely_passes(make_clusters):
    pass_count = 0
    for seed in range(25):
        centers, labels = make_clusters([4] * 20, noise=0, seed=seed)
        before, after = centers + np.random.default_rng([seed, 7]).normal(size=(2, *centers.shape))
        pass_count += evaluate_gate(compare_models(before, after, labels), {}).passed
    assert pass_count <= 2


@pytest.mark.parametrize(
    ("image_counts", "far"),
    [([9] * 7 + [1] * 9, None), ([2] * 8, 0.1), ([8] * 8, 0.01), ([5] * 99, 0.001)],
)
def test_comparison_uses_lowest_supported_far(make_clusters, image_counts, far):
    vectors, labels = make_clusters(image_counts)
    result = compare_models(vectors, vectors, labels)
    assert (result and result.far) == far


@pytest.mark.parametrize(
    ("target", "earlier", "expected_fragments"),
    [
        (
            make_comparison(0.1),
            {"lobby": make_comparison(-0.02), "gate": make_comparison(0.01)},
            [],
        ),
        (
            make_comparison(0.1),
            {"lobby": make_comparison(-0.021)},
            ["'lobby' lost more than 2 points"],
        ),
        (make_comparison(0.1), {"lobby": None}, ["'lobby' could not be measured"]),
        (make_comparison(0.1, half_width=0.1), {}, ["no clear gain"]),
        (
            None,
            {"lobby": make_comparison(-0.5)},
            ["new domain could not be measured", "'lobby' lost"],
        ),
    ],
)
def test_gate_result_lists_every_unmet_condition(target, earlier, expected_fragments):
    result = evaluate_gate(target, earlier)
    assert result.passed == (not expected_fragments)
    assert all(
        fragment in reason
        for fragment, reason in zip(expected_fragments, result.reasons, strict=True)
    )
