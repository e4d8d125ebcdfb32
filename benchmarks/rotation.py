"""Rotates real photos, and compares each detected face's embedding with the upright photo's."""

import time
from functools import partial

import numpy as np

from kithface.common.arrays import l2_normalize
from kithface.encoders.inference import Embedder
from kithface.encoders.loading import load_encoder
from kithface.vision.align import align_face
from kithface.vision.decode import decode_photo
from kithface.vision.detect import Detector
from kithface.vision.orientation import detect_at_any_angle
from kithface.vision.primary_face import compute_saliency
from kithface.vision.rotation import rotate_image
from tests.support.shared_data import DETECTOR_FILE, ENCODER_FILE, read_people

ANGLES = (0, 20, 30, 45, 70, 90, 125, 160, 180, 215, 270, 320)
MIN_ALIGNED_COSINE = 0.7
"""A crop counts as aligned if its embedding has this cosine similarity to the upright one."""


def embed_primary_face(detect, embedder, image):
    if not (faces := detect(image)):
        return None
    face = max(faces, key=lambda face: compute_saliency(face.box, image.shape))
    return l2_normalize(embedder.embed([align_face(image, face)])[0])


def main() -> None:
    detector, embedder = Detector(DETECTOR_FILE.read_bytes()), Embedder(load_encoder(ENCODER_FILE))
    detect_rotated = partial(detect_at_any_angle, detector)
    print("Archive, angle: photos, not found, misaligned, median cosine, CPU ms with the encoder")
    for archive, step in (("lfw-photos.zip", 10), ("orl-photos.zip", 10), ("nuaa-webcam.zip", 10)):
        photos = [photo for person in read_people(archive).values() for photo in person.values()]
        images = [decode_photo(photo) for photo in photos[3::step]]
        upright_embeddings = [
            embed_primary_face(detector.detect, embedder, image) for image in images
        ]
        for angle in ANGLES:
            start_time, cosines = time.process_time(), []
            for image, expected in zip(images, upright_embeddings, strict=True):
                rotated = rotate_image(image, angle)[0]
                embedding = embed_primary_face(detect_rotated, embedder, rotated)
                cosines += [] if embedding is None else [embedding @ expected]
            milliseconds = 1000 * (time.process_time() - start_time) / len(images)
            missed_count = len(images) - len(cosines)
            misaligned_count = sum(np.less(cosines, MIN_ALIGNED_COSINE))
            counts = len(images), missed_count, misaligned_count
            print(archive, angle, *counts, f"{np.median(cosines):.2f} {milliseconds:.0f}")


if __name__ == "__main__":
    main()
