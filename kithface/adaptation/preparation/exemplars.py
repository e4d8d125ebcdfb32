"""Margin-based exemplar selection (MES): one image per identity, at a margin from its centroid."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from kithface.adaptation.executor import ColumnBatch, Executor
from kithface.adaptation.feature_cache import FeatureFile
from kithface.adaptation.preparation.prototypes import ClassStatistics
from kithface.common.arrays import Embeddings
from kithface.datasets.shards import Dataset
from kithface.evaluation.preprocessing import l2_normalize_checked


def compute_default_margin(statistics: ClassStatistics) -> float:
    """Returns a distance above that of most of an identity's images, but below the maximum.

    In a noisy data set the farthest image is mislabeled, and its distance depends on the encoder.
    """
    return 1.5 * statistics.mean_distance


def select_exemplars(
    dataset: Dataset, statistics: ClassStatistics, margin: float, executor: Executor
) -> NDArray[np.int64]:
    """Returns, for each label, the index of the image whose distance is closest to `margin`."""
    deviations = np.full(len(statistics.centroids), np.inf)
    indices = np.zeros(len(statistics.centroids), np.int64)
    find_candidates = partial(
        _find_shard_candidates, dataset, statistics.space, statistics.centroids, margin
    )
    for candidates in executor.map_shards("Exemplars", find_candidates, len(dataset.shards)):
        best = _select_best_per_label(candidates)
        is_better = best["deviation"] < deviations[best["label"]]
        deviations[best["label"][is_better]] = best["deviation"][is_better]
        indices[best["label"][is_better]] = best["index"][is_better]
    return indices


def _find_shard_candidates(
    dataset: Dataset, space: str, centroids: Embeddings, margin: float, shard_index: int
) -> ColumnBatch:
    shard = dataset.shards[shard_index]
    labels = shard.read_labels()
    features = l2_normalize_checked(FeatureFile(shard, space).read())
    distances = 1 - np.vecdot(features, centroids[labels])
    indices = dataset.shard_offsets[shard_index] + np.arange(shard.row_count)
    return _select_best_per_label(
        {"label": labels, "deviation": np.abs(distances - margin), "index": indices}
    )


def _select_best_per_label(candidates: ColumnBatch) -> ColumnBatch:
    order = np.argsort(candidates["deviation"], kind="stable")
    _, first_indices = np.unique(candidates["label"][order], return_index=True)
    return {name: column[order[first_indices]] for name, column in candidates.items()}
