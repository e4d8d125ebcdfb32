"""Embeds the identities of a data set that can serve as a background."""

import numpy as np
from numpy.typing import NDArray

from kithface.common.progress import ProgressCallback
from kithface.datasets.shards import Dataset, sample_per_label
from kithface.encoders.inference import Embedder
from kithface.gallery import Matcher
from kithface.store.backgrounds import BackgroundEmbeddings

MAX_BACKGROUND_IDENTITIES = 2000
PHOTOS_PER_IDENTITY = 4


def embed_background_identities(
    dataset: Dataset, embedder: Embedder, matcher: Matcher, progress: ProgressCallback
) -> BackgroundEmbeddings:
    """One sequence for each identity. Those who are enrolled in `matcher` are excluded."""
    if not (names := dataset.read_identities()):
        return {}
    labels = dataset.read_labels()
    indices = sample_background_indices(labels, len(names))
    images = [record.image for record in dataset.read_records_at(indices)]
    embeddings = embedder.embed_encoded_images(images, progress)
    sequences = {names[i]: embeddings[labels[indices] == i] for i in np.unique(labels[indices])}
    return {name: frames for name, frames in sequences.items() if matcher.duplicate(frames) is None}


def sample_background_indices(labels: NDArray[np.int32], person_count: int) -> NDArray[np.int64]:
    """The indices of the images that a background is computed from."""
    is_selected = np.random.default_rng(0).permutation(person_count) < MAX_BACKGROUND_IDENTITIES
    return sample_per_label(labels, is_selected, PHOTOS_PER_IDENTITY)
