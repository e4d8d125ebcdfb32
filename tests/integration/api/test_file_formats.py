"""Photos as cameras and editors save them must give the same result as a plain PNG."""

import numpy as np
import pytest
from PIL import Image

from kithface.vision.decode import decode_photo
from tests.integration.api.workspaces import serve_copy
from tests.support.cli import enroll, identify
from tests.support.images import (
    create_png_with_declared_size,
    encode_image,
    encode_with_orientation,
)

NAME = "Resident"


@pytest.fixture(scope="module")
def kithface(mobilefacenet_home, photos, tmp_path_factory):
    """One service for the module, since no test changes the gallery."""
    with serve_copy(mobilefacenet_home, tmp_path_factory.mktemp("formats")) as kithface:
        with kithface.connect_http() as api:
            enroll(api, NAME, next(iter(photos.values()))[:5]).raise_for_status()
        yield kithface


@pytest.fixture(scope="module")
def photo(photos):
    return decode_photo(next(iter(photos.values()))[5])


@pytest.fixture(scope="module")
def png_result(kithface, photo):
    with kithface.connect_http() as api:
        result = identify(api, encode_image(photo, "PNG"))[0]
    assert result["name"] == NAME
    return result


def compute_box_center(result):
    x, y, width, height = result["box"]
    return np.array([x + width / 2, y + height / 2])


def assert_same_result(api, content, expected, file_name="photo.jpg", tolerance=0.05):
    result = identify(api, (file_name, content))[0]
    assert result["name"] == expected["name"]
    assert result["score"] == pytest.approx(expected["score"], abs=tolerance)
    assert compute_box_center(result) == pytest.approx(compute_box_center(expected), abs=8)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "HEIC"])
def test_exif_orientation_is_applied(api, photo, png_result, format):
    for orientation in range(1, 9):
        assert_same_result(api, encode_with_orientation(photo, orientation, format), png_result)


@pytest.mark.parametrize(
    ("mode", "format", "file_name"),
    [
        ("RGB", "BMP", "IMG.JPG"),
        ("RGB", "GIF", "photo.mp4"),
        ("RGBA", "PNG", "photo"),
        ("P", "PNG", "photo.PNG"),
        ("CMYK", "JPEG", "photo.png"),
        ("CMYK", "TIFF", "photo.tif"),
        ("L", "PPM", "photo.pgm"),
        ("L", "JPEG", "photo.jpeg"),
    ],
)
def test_mode_format_and_extension_do_not_change_the_result(
    api, photo, png_result, mode, format, file_name
):
    image = Image.fromarray(photo).convert(mode, palette=Image.Palette.ADAPTIVE)
    tolerance = 0.1 if mode == "L" else 0.05
    assert_same_result(api, encode_image(image, format), png_result, file_name, tolerance)


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
def test_16_bit_image_gives_the_8_bit_result(api, photo, format):
    gray = np.asarray(Image.fromarray(photo).convert("L"))
    expected = identify(api, encode_image(gray, "PNG"))[0]
    content = encode_image(gray.astype(np.uint16) * 257, format)
    assert_same_result(api, content, expected, tolerance=1e-6)


@pytest.mark.parametrize("side", [112, 4000])
def test_face_that_fills_the_photo_matches(api, photo, png_result, side):
    center, half_height = compute_box_center(png_result), png_result["box"][3] / 2
    face = Image.fromarray(photo).crop((*(center - half_height), *(center + half_height)))
    [result] = identify(api, encode_image(face.resize((side, side)), "JPEG", quality=90))
    assert result["name"] == NAME


@pytest.mark.parametrize("side", [9_000, 60_000])
def test_image_over_the_pixel_limit_is_rejected(api, side):
    response = api.post("/identify", files={"file": create_png_with_declared_size(side)})
    assert response.status_code == 413
