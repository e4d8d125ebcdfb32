from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from kithface.datasets.readers.directory import list_photos
from kithface.errors import KithfaceError
from kithface.vision.align import align_face
from kithface.vision.crops import TEMPLATE, resize_image
from kithface.vision.decode import decode_photo
from kithface.vision.detect import Detector
from kithface.vision.primary_face import select_primary_face
from kithface.vision.yunet import YuNet
from tests.support.shared_data import DETECTOR_FILE


@pytest.fixture(scope="module")
def photos(shared):
    return [
        decode_photo(photo.read()) for photo in list_photos(shared / "data/lfw-photos.zip")[::4]
    ]


@pytest.fixture(scope="module")
def crops(detector, photos):
    return [
        align_face(photo, select_primary_face(detector.detect(photo), photo.shape))
        for photo in photos[:9:3]
    ]


def compute_landmark_error(face, side, origin=(0, 0)):
    """In pixels of the 112 px crop that was resized to `side` and pasted at `origin`."""
    landmarks = (np.array(face.landmarks) - origin) * 112 / side
    return np.linalg.norm(landmarks - TEMPLATE, axis=1).mean()


def test_network_matches_opencv(photos):
    network = YuNet(DETECTOR_FILE.read_bytes(), 0.7)
    reference = cv2.FaceDetectorYN.create(DETECTOR_FILE, "", (250, 200), 0.7)
    for photo in photos[:40]:
        _, expected = reference.detect(cv2.cvtColor(photo[:200], cv2.COLOR_RGB2BGR))
        np.testing.assert_allclose(network.detect_faces(photo[:200]), expected, atol=0.01)


def test_primary_face_is_the_centered_lfw_face(detector, photos):
    multi_face_count = 0
    for photo in photos:
        faces = detector.detect(photo)
        x, y, width, height = select_primary_face(faces, photo.shape).box
        assert x < 125 < x + width and y < 125 < y + height
        multi_face_count += len(faces) > 1
    assert multi_face_count >= 10


@pytest.mark.parametrize("side", [48, 112, 500, 900, 4000])
def test_face_that_fills_the_image_is_detected_once(detector, crops, side):
    for crop in crops:
        [face] = detector.detect(resize_image(crop, side, side))
        assert compute_landmark_error(face, side) < 5


def test_small_and_large_faces_are_detected_in_one_photo(detector, crops):
    photo = np.full((3000, 4000, 3), 110, np.uint8)
    placements = [(2000, (100, 200)), (500, (2500, 300)), (100, (3500, 2600))]
    for crop, (side, (x, y)) in zip(crops, placements, strict=True):
        photo[y : y + side, x : x + side] = resize_image(crop, side, side)
    for face, placement in zip(detector.detect(photo), placements, strict=True):
        assert compute_landmark_error(face, *placement) < 6


@pytest.mark.parametrize("shape", [(1, 1), (1, 3000), (300, 400)])
def test_uniform_image_has_no_faces(detector, shape):
    assert detector.detect(np.full((*shape, 3), 128, np.uint8)) == []


def test_detector_is_thread_safe(detector, photos):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(detector.detect, photos[:12])) == [*map(detector.detect, photos[:12])]


def test_other_models_are_rejected(shared):
    for model in (b"", b"notes", (shared / "models/mobilefacenet.onnx").read_bytes()):
        with pytest.raises(KithfaceError, match="not a YuNet"):
            Detector(model)
