from functools import cache

import numpy as np
import pytest

from kithface.errors import TooLargeError
from kithface.vision import orientation
from kithface.vision.decode import decode_photo
from kithface.vision.orientation import detect_at_any_angle
from kithface.vision.primary_face import select_primary_face
from kithface.vision.rotation import rotate_image
from tests.support.shared_data import read_people


@cache
def read_first_photos(archive, photo_count):
    people = list(read_people(archive).values())[:photo_count]
    return [decode_photo(next(iter(photos.values()))) for photos in people]


@pytest.mark.parametrize("archive", ["lfw-photos.zip", "orl-photos.zip"])
@pytest.mark.parametrize("angle", [0, 35, 90, 140, 180, 270, 300])
def test_landmarks_follow_a_rotation(detector, archive, angle):
    for image in read_first_photos(archive, 5):
        upright = select_primary_face(detector.detect(image), image.shape)
        rotated, matrix = rotate_image(image, angle)
        expected = np.c_[upright.landmarks, np.ones(5)] @ matrix.T
        face = select_primary_face(detect_at_any_angle(detector, rotated), rotated.shape)
        error = np.linalg.norm(face.landmarks - expected, axis=1).mean()
        assert error < 0.07 * upright.box[3]


@pytest.fixture(scope="module")
def group_photo(shared):
    portraits = [image[50:200, 60:190] for image in read_first_photos("lfw-photos.zip", 8)]
    return np.vstack([np.hstack(portraits[:4]), np.hstack(portraits[4:])])


def test_face_limit_is_inclusive_and_checked_before_orienting(detector, group_photo, monkeypatch):
    face_count = len(detector.detect(group_photo))
    assert len(detect_at_any_angle(detector, group_photo, max_face_count=face_count)) == face_count
    monkeypatch.setattr(orientation, "orient_face", lambda *_: pytest.fail("A face was oriented."))
    with pytest.raises(TooLargeError, match=f"^The photo shows more than {face_count - 1} faces"):
        detect_at_any_angle(detector, group_photo, max_face_count=face_count - 1)


def test_face_limit_applies_to_a_rotated_photo(detector, group_photo):
    face_count, (rotated_group, _) = (
        len(detector.detect(group_photo)),
        rotate_image(group_photo, 180),
    )
    with pytest.raises(TooLargeError):
        detect_at_any_angle(detector, rotated_group, max_face_count=face_count - 1)


@pytest.mark.parametrize("angle", [90, 180])
def test_every_face_in_a_rotated_group_photo_is_detected(detector, group_photo, angle):
    faces = detect_at_any_angle(detector, rotate_image(group_photo, angle)[0])
    assert len(faces) == len(detector.detect(group_photo))
    assert all(abs((face.angle + angle + 180) % 360 - 180) < 25 for face in faces)


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (300, 400)])
def test_noise_has_no_face_at_any_angle(detector, shape):
    noise = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    assert detect_at_any_angle(detector, noise) == []
