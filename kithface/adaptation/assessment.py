"""Evaluates a new model on the held-out identities of every domain, and applies the gate."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kithface.adaptation.executor import Executor
from kithface.adaptation.feature_cache import (
    list_missing_feature_files,
    load_all_features,
)
from kithface.adaptation.model import ModelBundle
from kithface.common.arrays import Embeddings
from kithface.evaluation.gate import GateResult, TarComparison, compare_models, evaluate_gate
from kithface.evaluation.verification import VerificationMetrics, evaluate_verification
from kithface.gallery import Impostors


@dataclass(frozen=True)
class Assessment:
    """The mappings are by domain name. The field names are the keys of `assessment.json`."""

    results: dict[str, VerificationMetrics]
    impostors: dict[str, Impostors]
    comparisons: dict[str, TarComparison | None]
    verdict: GateResult | None
    """None if there is no baseline model."""


class TestEmbeddings(NamedTuple):
    labels: NDArray[np.int32]
    candidate: Embeddings
    baseline: Embeddings | None


def evaluate_and_gate(
    model: ModelBundle, baseline: ModelBundle | None, tolerance: float, executor: Executor
) -> Assessment:
    """The last of `model.domains` is the target. The others may lose `tolerance` of TAR."""
    test_sets = model.test_sets
    for encoder in (model.encoder, *([baseline.encoder] if baseline else [])):
        missing_files = list_missing_feature_files(encoder.space, *test_sets.values())
        executor.extract_features(encoder, missing_files)
    embeddings = {
        name: TestEmbeddings(
            test_set.read_labels(),
            load_all_features(model.encoder.space, test_set),
            load_all_features(baseline.encoder.space, test_set) if baseline else None,
        )
        for name, test_set in test_sets.items()
    }
    assessment = compute_metrics(embeddings)
    if baseline is None:
        return assessment
    comparisons = {domain.name: assessment.comparisons.get(domain.name) for domain in model.domains}
    *earlier_comparisons, (_, target_comparison) = comparisons.items()
    verdict = evaluate_gate(target_comparison, dict(earlier_comparisons), tolerance)
    return replace(assessment, comparisons=comparisons, verdict=verdict)


def compute_metrics(embeddings: Mapping[str, TestEmbeddings]) -> Assessment:
    """Returns an assessment whose `verdict` is None."""
    results, impostors, comparisons = {}, {}, {}
    for name, (labels, candidate, baseline) in embeddings.items():
        results[name] = evaluate_verification(candidate, labels)
        if len(np.unique(labels)) > 1:
            impostors[name] = Impostors.measure(candidate, labels)
        if baseline is not None:
            comparisons[name] = compare_models(baseline, candidate, labels)
    return Assessment(results, impostors, comparisons, None)
