import numpy as np
import pytest

from kithface.adaptation.feature_cache import load_all_features
from kithface.adaptation.preparation.exemplars import compute_default_margin, select_exemplars
from kithface.adaptation.preparation.prototypes import compute_class_statistics
from kithface.common.storage_path import StoragePath
from kithface.datasets.shards import write_manifest, write_shard
from tests.support.synthetic_data import create_synthetic_dataset, create_tiny_encoder


@pytest.fixture(scope="module")
def shuffled_dataset(tmp_path_factory, executor):
    """Each identity's images are spread over several shards."""
    directory = StoragePath(str(tmp_path_factory.mktemp("shuffled_dataset")))
    ordered = create_synthetic_dataset(directory / "ordered", range(12), photos=7).dataset
    records = list(ordered.read_records())
    records = [records[i] for i in np.random.default_rng(0).permutation(len(records))]
    shards = [write_shard(directory / "mixed", i, records[i::5]) for i in range(5)]
    dataset = write_manifest(directory / "mixed", ordered.read_identities(), shards)
    statistics = compute_class_statistics(dataset, create_tiny_encoder(), executor)
    return (
        dataset,
        statistics,
        load_all_features(statistics.space, dataset).astype(float),
        dataset.read_labels(),
    )


def normalize(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def test_centroids_and_prototypes_match_the_reference(shuffled_dataset):
    _, statistics, features, labels = shuffled_dataset
    for label in range(12):
        class_rows = features[labels == label]
        weighted = np.average(class_rows, axis=0, weights=np.linalg.norm(class_rows, axis=1))
        np.testing.assert_allclose(
            statistics.centroids[label], normalize(class_rows.mean(0)), atol=1e-5
        )
        np.testing.assert_allclose(statistics.prototypes[label], normalize(weighted), atol=1e-5)


@pytest.mark.parametrize("margin", [0, 0.05, 0.15, 2])
def test_the_exemplar_is_the_image_nearest_the_margin(shuffled_dataset, executor, margin):
    dataset, statistics, features, labels = shuffled_dataset
    expected = []
    for label in range(12):
        class_rows = np.flatnonzero(labels == label)
        distances = 1 - normalize(features[class_rows]) @ normalize(features[class_rows].mean(0))
        expected.append(class_rows[np.abs(distances - margin).argmin()])
    assert select_exemplars(dataset, statistics, margin, executor).tolist() == expected


def test_the_default_margin_is_between_the_median_and_maximum_distance(shuffled_dataset):
    _, statistics, features, labels = shuffled_dataset
    distances = 1 - np.vecdot(normalize(features), statistics.centroids[labels])
    assert np.median(distances) < compute_default_margin(statistics) < np.quantile(distances, 0.97)


def test_a_subset_preserves_each_images_identity(shuffled_dataset, directory):
    dataset, *_ = shuffled_dataset
    indices = np.array([3, 16, 17, 83])
    subset, records = dataset.write_subset(indices, directory), list(dataset.read_records())
    assert [(subset.read_identities()[r.label], r.image) for r in subset.read_records()] == [
        (dataset.read_identities()[records[i].label], records[i].image) for i in indices
    ]
