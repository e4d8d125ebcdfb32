import numpy as np

from kithface.datasets.synthetic.faces import draw_face
from kithface.evaluation.verification import evaluate_verification


def test_face_is_determined_by_person_photo_and_seed():
    face = draw_face(1, 2, seed=3)
    assert (face.shape, face.dtype) == ((112, 112, 3), np.uint8)
    assert np.array_equal(face, draw_face(1, 2, seed=3))
    assert not any(
        np.array_equal(face, draw_face(*seeds)) for seeds in [(0, 2, 3), (1, 0, 3), (1, 2, 0)]
    )


def test_raw_pixels_separate_identities_only_partly():
    faces = np.array([draw_face(n // 4, n % 4).ravel() for n in range(160)], np.float32)
    tar_at_far = evaluate_verification(faces - faces.mean(axis=0), np.arange(160) // 4).tar_at_far
    assert tar_at_far["0.1"] > 0.5
    assert tar_at_far["0.001"] < 0.8
