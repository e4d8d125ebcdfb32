import numpy as np
import pytest


@pytest.fixture
def make_clusters():
    """Features around one center per identity. A seed gives the same centers at any `noise`."""

    def make_features_and_labels(image_counts, noise=1.0, seed=0):
        rng = np.random.default_rng(seed)
        labels = np.repeat(np.arange(len(image_counts)), image_counts)
        centers = rng.normal(size=(len(image_counts), 24))
        return centers[labels] + noise * rng.normal(size=(len(labels), 24)), labels

    return make_features_and_labels
