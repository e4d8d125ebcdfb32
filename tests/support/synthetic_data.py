"""Synthetic faces and a small untrained encoder, for tests that need no real ones."""

import numpy as np

from kithface.datasets.shards import NamedDataset, Record, write_dataset
from kithface.datasets.synthetic.faces import draw_face
from kithface.encoders.graph.backbones import build_random_backbone
from kithface.encoders.graph.standardization import standardize_graph
from kithface.vision.crops import encode_face


def create_synthetic_dataset(directory, person_ids, photos=4, camera=None):
    """`photos` is the count per person. `camera(face, rng)` degrades each face."""
    records = (
        Record(label, f"{person_id}/{index}.jpg", image)
        for label, person_id, index, image in _generate_images(person_ids, photos, camera)
    )
    names = [f"person {person_id}" for person_id in person_ids]
    return NamedDataset(directory.name, write_dataset(directory, names, records))


def write_synthetic_images(directory, person_ids, photos=4, camera=None):
    """Writes the images of `create_synthetic_dataset` as a subdirectory for each person."""
    for _, person_id, index, image in _generate_images(person_ids, photos, camera):
        file = directory / f"person {person_id}/{index}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(image)
    return directory


def create_tiny_encoder(seed=0):
    return standardize_graph(build_random_backbone("tiny", seed))


def _generate_images(person_ids, photo_count, camera):
    rng = np.random.default_rng(0)
    for label, person_id in enumerate(person_ids):
        for index in range(photo_count):
            face = draw_face(person_id, index)
            yield label, person_id, index, encode_face(camera(face, rng) if camera else face)
