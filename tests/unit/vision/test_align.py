import cv2
import numpy as np
import pytest

from kithface.datasets.synthetic.faces import draw_face
from kithface.vision.align import align_face, estimate_similarity_transform
from kithface.vision.crops import TEMPLATE
from kithface.vision.detect import FaceDetection
from tests.support.images import compute_mean_difference


def create_detection(landmarks):
    return FaceDetection((0, 0, 1, 1), tuple(map(tuple, landmarks)), 1.0)


def test_transform_matches_least_squares():
    points = 3 * TEMPLATE + np.random.default_rng(0).normal(40, 8, (5, 2))
    rows = [row for x, y in points for row in ([x, -y, 1, 0], [y, x, 0, 1])]
    a, b, offset_x, offset_y = np.linalg.lstsq(rows, TEMPLATE.ravel())[0]
    assert np.allclose(
        estimate_similarity_transform(points, TEMPLATE), [[a, -b, offset_x], [b, a, offset_y]]
    )


@pytest.mark.parametrize(("degrees", "scale"), [(0, 1), (25, 2), (-40, 5)])
def test_alignment_inverts_rotation_and_scaling(degrees, scale):
    crop = draw_face(0, 0)
    matrix = cv2.getRotationMatrix2D((56, 56), degrees, scale)
    matrix[:, 2] += 400
    photo = cv2.warpAffine(crop, matrix, (900, 900), borderMode=cv2.BORDER_REPLICATE)
    face = create_detection(TEMPLATE @ matrix[:, :2].T + matrix[:, 2])
    assert compute_mean_difference(align_face(photo, face), crop) < 3


def test_large_face_is_antialiased():
    noise = np.random.default_rng(0).integers(0, 256, (1120, 1120, 3), np.uint8)
    assert align_face(noise, create_detection(10 * TEMPLATE + 4.5)).std() < 10
