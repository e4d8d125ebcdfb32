import numpy as np
import PIL.Image
import pytest

from kithface.datasets.synthetic.faces import draw_face
from kithface.errors import KithfaceError, TooLargeError
from kithface.vision.decode import MAX_PHOTO_BYTES, decode_photo
from tests.support.images import (
    compute_mean_difference,
    create_png_with_declared_size,
    encode_image,
    encode_with_orientation,
)

PHOTO = np.ascontiguousarray(draw_face(0, 0)[:, 16:])
GRAY_PHOTO = np.asarray(PIL.Image.fromarray(PHOTO).convert("L"))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "HEIC"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_orientation_decodes_upright(orientation, format):
    image = decode_photo(encode_with_orientation(PHOTO, orientation, format))
    assert compute_mean_difference(image, PHOTO) < 6


@pytest.mark.parametrize(
    ("mode", "format", "tolerance"),
    [
        *[("RGB", format, 0) for format in ("PNG", "TIFF", "BMP", "PPM")],
        *[("RGB", format, 6) for format in ("JPEG", "WEBP", "GIF")],
        ("RGBA", "PNG", 0),
        ("P", "PNG", 20),
        ("CMYK", "TIFF", 0),
        ("CMYK", "JPEG", 6),
    ],
)
def test_color_modes_and_formats_decode_to_rgb(mode, format, tolerance):
    image = decode_photo(encode_image(PIL.Image.fromarray(PHOTO).convert(mode), format))
    assert image.dtype == np.uint8
    assert compute_mean_difference(image, PHOTO) <= tolerance


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
@pytest.mark.parametrize(
    "levels", [GRAY_PHOTO, GRAY_PHOTO.astype(np.uint16) * 257], ids=["8-bit", "16-bit"]
)
def test_grayscale_decodes_to_rgb(levels, format):
    assert np.array_equal(decode_photo(encode_image(levels, format)), np.dstack([GRAY_PHOTO] * 3))


def test_transparent_pixels_become_white():
    assert decode_photo(encode_image(np.zeros((4, 4, 4), np.uint8), "PNG")).min() == 255


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "PPM", "GIF", "HEIC"])
def test_truncated_file_is_rejected(format):
    content = encode_with_orientation(PHOTO, 1, format)
    with pytest.raises(KithfaceError, match=r"truncated|not a readable"):
        decode_photo(content[: len(content) * 3 // 4])


@pytest.mark.parametrize(
    "content", [b"", b"notes", encode_image(PHOTO, "EPS")], ids=["empty", "text", "eps"]
)
def test_unsupported_file_is_rejected(content):
    with pytest.raises(KithfaceError, match="not a readable"):
        decode_photo(content)


@pytest.mark.parametrize("side", [9_000, 60_000])
def test_pixel_limit_is_enforced_from_the_header(side):
    with pytest.raises(TooLargeError, match="pixels"):
        decode_photo(create_png_with_declared_size(side))


def test_byte_limit_is_enforced():
    with pytest.raises(TooLargeError, match="MiB"):
        decode_photo(bytes(MAX_PHOTO_BYTES + 1))
