"""Enrollment into an empty gallery, with SFace."""

import io
import unicodedata

import pytest
from PIL import Image

from tests.support.cli import enroll, identify, identify_name
from tests.support.images import encode_image

NAMES = [
    "Zoë Åberg",
    "李 小龙",
    "Ολυμπία",
    "سلمى",
    "a/b\\..",
    "<b>&amp;</b>",
    "'; DROP--",
    "%s {0}",
]


@pytest.fixture
def template(sface_home):
    return sface_home


def rotate_photo(photo, degrees):
    image = Image.open(io.BytesIO(photo))
    return encode_image(image.rotate(degrees, Image.BICUBIC, expand=True), "PNG")


def test_another_face_under_an_enrolled_name_is_rejected(kithface, api, orl_photos, tmp_path):
    own_photos, other_photos = orl_photos[38], orl_photos[39]
    person_id = enroll(api, "John Smith", own_photos[:1], expires="2090-01-01").json()["id"]
    for images in (other_photos[:2], [own_photos[1], other_photos[0]]):
        response = enroll(api, "john smith", images, expires="2099-01-01")
        assert response.status_code == 409
        assert "allow-mismatch option" in response.json()["detail"]
    profile = api.get(f"/people/{person_id}").json()
    assert (profile["expires"], len(profile["faces"])) == ("2090-01-01T00:00:00Z", 1)
    assert enroll(api, "John Smith", own_photos[1:5]).json()["id"] == person_id
    (tmp_path / "other.pgm").write_bytes(other_photos[0])
    assert kithface("enroll", "John Smith", tmp_path / "other.pgm", "--allow-mismatch")["photos"]


@pytest.mark.slow
def test_inverted_enrollment_matches_at_any_angle_and_no_inverted_impostor(api, photos):
    own_photos, *impostor_photos = photos.values()
    inverted_photos = [rotate_photo(photo, 180) for photo in own_photos[:2]]
    enroll(api, "Inverted", inverted_photos).raise_for_status()
    for degrees in (0, 50, 90, 180, 290):
        assert identify_name(api, rotate_photo(own_photos[2], degrees)) == "Inverted"
    assert not any(identify_name(api, rotate_photo(images[0], 180)) for images in impostor_photos)


def test_only_the_primary_face_is_enrolled(api, photos):
    primary, secondary = (images[0] for images in list(photos.values())[10:12])
    scene = Image.new("RGB", (700, 500), "gray")
    scene.paste(Image.open(io.BytesIO(primary)).resize((500, 500)), (100, 0))
    scene.paste(Image.open(io.BytesIO(secondary)).resize((200, 200)), (500, 0))
    assert len(identify(api, encode_image(scene, "PNG"))) >= 2
    enroll(api, "Primary", [encode_image(scene, "PNG")]).raise_for_status()
    assert [identify_name(api, image) for image in (primary, secondary)] == ["Primary", None]


def test_invalid_enrollment_stores_no_person(api, photos):
    photo = list(photos.values())[11][0]
    blank = encode_image(Image.new("RGB", (300, 300), "gray"), "PNG")
    assert enroll(api, "Invalid", [photo, blank]).json()["detail"].startswith("1.jpg: No face")
    assert enroll(api, "Invalid", [b"x"] * 201).status_code == 413
    assert api.get("/people", params={"search": "Invalid"}).json()["total"] == 0


def test_names_are_normalized_and_never_interpreted(api, photos):
    for name, images in zip(NAMES, list(photos.values())[20:], strict=False):
        person_id = enroll(api, unicodedata.normalize("NFD", name), images[:1]).json()["id"]
        assert enroll(api, name, images[1:2]).json()["id"] == person_id
        assert identify_name(api, images[0]) == name
        assert api.get("/decisions", params={"name": name}).json()["decisions"][0]["name"] == name
        assert api.post("/forget", data={"name": name}).json()["id"] == person_id
