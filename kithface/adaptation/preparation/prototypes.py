"""Class centroids, and the prototypes that initialize new classes (PCE), in one pass."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from kithface.adaptation.executor import ColumnBatch, Executor
from kithface.adaptation.feature_cache import FeatureFile, list_missing_feature_files
from kithface.common.arrays import Embeddings
from kithface.datasets.shards import Dataset
from kithface.encoders.encoder import Encoder
from kithface.evaluation.preprocessing import l2_normalize_checked


@dataclass(frozen=True)
class ClassStatistics:
    """Statistics of a data set's identities in one embedding space. Vectors have unit length."""

    space: str
    centroids: Embeddings
    prototypes: Embeddings
    """Means weighted by feature norm, which increases with image quality."""
    mean_distance: float
    """The mean cosine distance from the centroid, over identities with several images."""


def compute_class_statistics(
    dataset: Dataset, encoder: Encoder, executor: Executor
) -> ClassStatistics:
    executor.extract_features(encoder, list_missing_feature_files(encoder.space, dataset))
    identity_count = len(dataset.read_identities())
    totals: ColumnBatch = {}
    sum_shard = partial(_sum_shard_by_label, dataset, encoder.space)
    for sums in executor.map_shards("Class centroids", sum_shard, len(dataset.shards)):
        labels = sums.pop("label")
        for name, column in sums.items():
            if name not in totals:
                totals[name] = np.zeros((identity_count, *column.shape[1:]), np.float32)
            np.add.at(totals[name], labels, column)
    has_pair = totals["count"] > 1
    similarities = np.linalg.norm(totals["feature"], axis=1)[has_pair] / totals["norm"][has_pair]
    return ClassStatistics(
        encoder.space,
        l2_normalize_checked(totals["feature"]),
        l2_normalize_checked(totals["weighted"]),
        1 - float(similarities.mean()) if has_pair.any() else 0.0,
    )


def _sum_shard_by_label(dataset: Dataset, space: str, shard_index: int) -> ColumnBatch:
    shard = dataset.shards[shard_index]
    labels = shard.read_labels()
    order = np.argsort(labels, kind="stable")
    features = FeatureFile(shard, space).read()[order]
    norms = np.linalg.norm(features, axis=1)
    unique_labels, offsets = np.unique(labels[order], return_index=True)
    columns = {
        "count": np.ones_like(norms),
        "norm": norms,
        "feature": features,
        "weighted": features * norms[:, None],
    }
    sums = {name: np.add.reduceat(column, offsets) for name, column in columns.items()}
    return {"label": unique_labels} | sums
