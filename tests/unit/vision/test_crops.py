import numpy as np
import pytest

from kithface.datasets.synthetic.degradations import simulate_low_light, simulate_low_resolution
from kithface.datasets.synthetic.faces import draw_face
from kithface.errors import KithfaceError
from kithface.vision.crops import decode_face, encode_face, resize_image, validate_aligned_crop
from tests.support.images import compute_mean_difference, encode_image

FACE = draw_face(0, 0)


def test_encoding_round_trip_keeps_rgb_order():
    assert compute_mean_difference(decode_face(encode_face(FACE)), FACE) < 4
    assert np.array_equal(decode_face(encode_image(FACE, "PNG")), FACE)


def test_small_grayscale_face_decodes_to_the_standard_shape():
    assert decode_face(encode_image(FACE[::2, ::2, 0], "JPEG")).shape == (112, 112, 3)


@pytest.mark.parametrize("encoded", [b"", b"notes"])
def test_corrupt_face_is_rejected(encoded):
    with pytest.raises(KithfaceError, match="damaged"):
        decode_face(encoded)


def test_aligned_crop_is_resized_only_if_square():
    assert compute_mean_difference(validate_aligned_crop(resize_image(FACE, 300, 300)), FACE) < 3
    with pytest.raises(KithfaceError, match="100 × 112"):
        validate_aligned_crop(FACE[:, :100])


@pytest.mark.parametrize("degrade_face", [simulate_low_light, simulate_low_resolution])
def test_degradation_removes_detail_deterministically(degrade_face):
    degraded, same_seed, other_seed = (
        degrade_face(FACE, np.random.default_rng(seed)) for seed in (0, 0, 1)
    )
    assert (degraded.shape, degraded.dtype) == (FACE.shape, np.uint8)
    assert (
        compute_mean_difference(degraded, same_seed)
        == 0
        < compute_mean_difference(degraded, other_seed)
    )
    edges, sharp_edges = (np.diff(face.astype(float), axis=0).std() for face in (degraded, FACE))
    assert edges < 0.6 * sharp_edges
    assert np.corrcoef(degraded.mean(axis=2).ravel(), FACE.mean(axis=2).ravel())[0, 1] > 0.7
