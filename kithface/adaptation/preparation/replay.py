"""Oversamples an earlier domain's exemplars, with augmentation, to balance the target domain.

Without augmentation, the encoder overfits the few exemplars and still forgets their domain.
"""

import cv2
import numpy as np

from kithface.adaptation.model import DomainState
from kithface.adaptation.plan import TrainingSplit
from kithface.common.storage_path import StoragePath
from kithface.datasets.shards import write_dataset
from kithface.vision import FACE_SIZE
from kithface.vision.crops import Image, decode_face, encode_face, to_uint8

_MAX_AUGMENTED_IMAGES = 4096


def build_replay_split(
    domain: DomainState, sample_count: float, output_directory: StoragePath, seed: int
) -> TrainingSplit:
    """Returns a split with about `sample_count` samples per epoch, and every exemplar."""
    samples_per_exemplar = max(1, int(sample_count / len(domain.classes)))
    copy_count = min(samples_per_exemplar, _MAX_AUGMENTED_IMAGES // len(domain.classes))
    if copy_count < 2:
        return TrainingSplit(
            domain.exemplars, domain.classes, is_replay=True, repeat_count=samples_per_exemplar
        )
    rng = np.random.default_rng(seed)
    records = (
        record._replace(image=encode_face(_augment_face(decode_face(record.image), rng)))
        if copy_index
        else record
        for record in domain.exemplars.read_records()
        for copy_index in range(copy_count)
    )
    dataset = write_dataset(output_directory, domain.exemplars.read_identities(), records)
    return TrainingSplit(
        dataset, domain.classes, is_replay=True, repeat_count=samples_per_exemplar // copy_count
    )


def _augment_face(face: Image, rng: np.random.Generator) -> Image:
    """Applies a small random similarity transform, a gamma change and a shading field."""
    center, size = (FACE_SIZE / 2,) * 2, (FACE_SIZE, FACE_SIZE)
    transform = cv2.getRotationMatrix2D(center, rng.normal(0, 4), rng.normal(1, 0.04))
    transform = transform + np.column_stack([np.zeros((2, 2)), rng.normal(0, 2, 2)])
    warped = cv2.warpAffine(face, transform, size, borderMode=cv2.BORDER_REFLECT)
    shading = cv2.resize(rng.normal(0, 0.6, (3, 3)), size)
    gamma = np.exp(rng.normal(0, 0.25))
    return to_uint8(255 * (warped / 255) ** gamma * np.exp(shading - shading.mean())[..., None])
