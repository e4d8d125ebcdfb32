from functools import cache

import pytest
import torch

from kithface.encoders.minifasnet import convert_minifasnet
from kithface.errors import KithfaceError
from kithface.vision.crops import resize_image
from kithface.vision.decode import decode_photo
from kithface.vision.liveness import LivenessModel, crop_context
from kithface.vision.orientation import detect_at_any_angle
from kithface.vision.rotation import rotate_image
from tests.support.liveness import read_recordings
from tests.support.shared_data import LIVENESS_MODEL_FILE


def crop_largest_face(detector, image):
    return crop_context(image, detect_at_any_angle(detector, image)[0])


@pytest.fixture(scope="module")
def model(shared):
    return LivenessModel(convert_minifasnet(LIVENESS_MODEL_FILE.read_bytes(), "model.pth"))


@cache
def read_frame(kind):
    return decode_photo(read_recordings(kind)["0001", "01"][0])


@pytest.mark.parametrize("angle", [0, 90, 180])
def test_print_scores_low_and_live_face_high_at_any_right_angle(
    detector, model: LivenessModel, angle
):
    printed, live = (
        crop_largest_face(detector, rotate_image(read_frame(kind), angle)[0])
        for kind in ("print", "live")
    )
    assert (
        model.predict_live_probability([printed])
        < 0.2
        < 0.8
        < model.predict_live_probability([live])
    )
    expected = (
        model.predict_live_probability([printed]) + model.predict_live_probability([live])
    ) / 2
    assert model.predict_live_probability([printed, live]) == pytest.approx(expected, abs=1e-5)


def test_small_and_grayscale_faces_are_out_of_range(detector):
    image = read_frame("live")
    assert crop_largest_face(detector, resize_image(image, 80, 60)) is None
    assert crop_largest_face(detector, image[..., [1, 1, 1]].copy()) is None


def test_other_architecture_is_rejected(tmp_path):
    torch.save({"conv1.conv.weight": torch.ones(4, 3, 3, 3)}, tmp_path / "other.pth")
    with pytest.raises(KithfaceError, match="not a MiniFASNetV2"):
        convert_minifasnet((tmp_path / "other.pth").read_bytes(), "other.pth")
