import numpy as np
import pytest

from kithface.errors import KithfaceError
from kithface.vision.align import align_face
from kithface.vision.decode import decode_photo
from kithface.vision.detect import FaceDetection
from kithface.vision.primary_face import extract_primary_face, select_primary_face
from tests.support.images import encode_image
from tests.support.shared_data import read_people

IMAGE_SHAPE = (600, 1000, 3)


def create_detection(center_x, side):
    return FaceDetection((center_x - side / 2, 300 - side / 2, side, side), (), 0.9)


@pytest.mark.parametrize(
    ("expected", "bystanders"),
    [
        (create_detection(950, 30), []),
        (create_detection(500, 200), [create_detection(900, 200), create_detection(100, 210)]),
        (create_detection(250, 300), [create_detection(500, 80)]),
    ],
)
def test_larger_or_more_central_face_is_primary(expected, bystanders):
    assert select_primary_face([*bystanders, expected], IMAGE_SHAPE) is expected


@pytest.mark.parametrize(
    ("faces", "message"),
    [([], "No face"), ([create_detection(300, 200), create_detection(700, 190)], "2 faces")],
)
def test_missing_or_ambiguous_primary_face_is_an_error(faces, message):
    with pytest.raises(KithfaceError, match=message):
        select_primary_face(faces, IMAGE_SHAPE)


def test_extraction_aligns_the_primary_face_of_a_rotated_photo(detector):
    photos, *_ = read_people("lfw-photos.zip").values()
    image = np.rot90(decode_photo(next(iter(photos.values())))).copy()
    detection, crop = extract_primary_face(detector, encode_image(image, "PNG"))
    assert detection.angle == pytest.approx(-90, abs=25)
    assert detection.center == pytest.approx((125, 125), abs=20)  # LFW centers its faces.
    assert np.array_equal(crop, align_face(image, detection))
