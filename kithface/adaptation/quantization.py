"""Quantizes a model to 8 bits, and gates the result against the floating-point model."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from kithface.adaptation.assessment import Assessment, TestEmbeddings, compute_metrics
from kithface.adaptation.model import ModelBundle
from kithface.adaptation.preparation.holdout import sample_test_indices, select_test_identities
from kithface.common.progress import ProgressCallback
from kithface.datasets.shards import Dataset, NamedDataset
from kithface.encoders.inference import Embedder, FaceBatch
from kithface.encoders.quantization import quantize_encoder
from kithface.errors import KithfaceError
from kithface.evaluation.gate import check_regressions
from kithface.evaluation.preprocessing import MIN_IDENTITIES, find_identities_with_pairs
from kithface.vision.crops import decode_face

_CALIBRATION_FACES_PER_DOMAIN = 128
_TEST_FRACTION = 0.5


def quantize_model(
    parent: ModelBundle, calibration: NamedDataset, tolerance: float, progress: ProgressCallback
) -> tuple[ModelBundle, Assessment]:
    """Activation ranges come from half of `calibration` and from the exemplars of `parent`.

    The gate uses the other half, and the test sets of `parent`.
    """
    name, dataset = calibration
    labels = dataset.read_labels()
    identity_count = len(find_identities_with_pairs(labels.astype(np.intp)))
    if identity_count < 2 * MIN_IDENTITIES:
        raise KithfaceError(
            f"Quantising needs {2 * MIN_IDENTITIES} people with two images each, and {name!r} "
            f"has {identity_count}."
        )
    image_counts = np.bincount(labels)
    empty_mask = np.zeros(len(image_counts), bool)
    is_held_out = select_test_identities(
        dataset.read_identities(), image_counts, empty_mask, empty_mask, _TEST_FRACTION
    )
    faces = _sample_faces(dataset, np.flatnonzero(~is_held_out[labels]))
    for domain in parent.domains:
        faces += _sample_faces(domain.exemplars, np.arange(domain.exemplars.image_count))
    progress("Quantising", 0, 0)
    encoder = quantize_encoder(parent.encoder, faces)

    test_records = {name: list(dataset.read_records_at(sample_test_indices(labels, is_held_out)))}
    test_records |= {
        key: list(test_set.read_records()) for key, test_set in parent.test_sets.items()
    }
    embedders = Embedder.for_best_device(encoder), Embedder.for_best_device(parent.encoder)
    embeddings = {}
    for domain_name, records in test_records.items():
        images = [record.image for record in records]
        embeddings[domain_name] = TestEmbeddings(
            np.array([record.label for record in records]),
            *(embedder.embed_encoded_images(images, progress) for embedder in embedders),
        )
    assessment = compute_metrics(embeddings)
    verdict = check_regressions(assessment.comparisons, tolerance)
    return replace(parent, encoder=encoder), replace(assessment, verdict=verdict)


def _sample_faces(dataset: Dataset, indices: NDArray[np.int64]) -> list[FaceBatch]:
    sampled_indices = np.random.default_rng(0).permutation(indices)[:_CALIBRATION_FACES_PER_DOMAIN]
    return [
        decode_face(record.image) for record in dataset.read_records_at(np.sort(sampled_indices))
    ]
