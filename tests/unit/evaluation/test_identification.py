import json
from dataclasses import asdict

import numpy as np
import pytest
from sklearn.metrics.pairwise import cosine_similarity

from kithface.evaluation.identification import evaluate_open_set, split_open_set


def test_metrics_match_brute_force_search(make_clusters):
    vectors, labels = make_clusters([1, 6, 12] * 110, noise=0.8)
    gallery, probes, impostors = split_open_set(labels, seed=0)
    assert sorted([*gallery, *probes, *impostors]) == list(range(len(labels)))
    assert len(set(labels[gallery])) == len(gallery) == 110
    assert set(labels[probes]) == set(labels[gallery])
    assert not set(labels[impostors]) & set(labels[gallery])

    scores = cosine_similarity(vectors[probes], vectors[gallery])
    is_correct = labels[gallery][scores.argmax(axis=1)] == labels[probes]
    impostor_scores = np.sort(cosine_similarity(vectors[impostors], vectors[gallery]).max(axis=1))
    result = evaluate_open_set(vectors, labels)
    assert result.rank_1 == pytest.approx(is_correct.mean())
    assert result.rank_1_interval[0] < result.rank_1 < result.rank_1_interval[1]
    assert list(result.tpir_at_fpir) == ["0.1", "0.01"]
    for fpir, tpir in result.tpir_at_fpir.items():
        threshold = impostor_scores[-1 - int(float(fpir) * len(impostors))]
        assert tpir == pytest.approx(np.mean(is_correct & (scores.max(axis=1) > threshold)))
        assert result.intervals[fpir][0] < tpir < result.intervals[fpir][1]


def test_few_impostors_give_only_rank_1(make_clusters):
    result = evaluate_open_set(*make_clusters([2] * 8, noise=0.1))
    assert (result.rank_1, result.tpir_at_fpir) == (1.0, {})
    assert json.loads(json.dumps(asdict(result), allow_nan=False))["rank_1_interval"] == [1, 1]


def test_too_few_identities_return_none(make_clusters):
    assert evaluate_open_set(*make_clusters([5] * 7 + [1] * 50)) is None
