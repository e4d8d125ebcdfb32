"""Identification, self-updates and review, with SFace and ten enrolled LFW people."""

import io

import psutil
import pytest
from PIL import Image, ImageFilter

from kithface.store.database import connect
from kithface.store.people import PersonRepository
from kithface.workspace import Workspace
from tests.support.cli import enroll, identify
from tests.support.enrollments import identify_names, write_lfw_background
from tests.support.images import encode_image
from tests.support.personal_data import query_database


@pytest.fixture
def template(lfw_home):
    return lfw_home


def read_crops(kithface):
    return query_database(kithface, "SELECT person, decision, image FROM crops")


@pytest.mark.slow
def test_enrolled_people_match_and_impostors_do_not(api, photos, enrolled_names):
    true_matches = [
        identify_names(api, image) == {name}
        for name in enrolled_names
        for image in photos[name][5:]
    ]
    false_matches = [
        bool(identify_names(api, image))
        for name, images in photos.items()
        if name not in enrolled_names
        for image in images
    ]
    print(f"true matches: {sum(true_matches)} of {len(true_matches)}")
    print(f"false matches: {sum(false_matches)} of {len(false_matches)}")
    assert sum(true_matches) >= 0.9 * len(true_matches)
    assert sum(false_matches) <= 0.03 * len(false_matches)


def test_command_and_api_return_the_same_result(kithface, api, photos, enrolled_names, tmp_path):
    name = enrolled_names[0]
    (tmp_path / "query.jpg").write_bytes(photos[name][9])
    command_result = kithface("identify", tmp_path / "query.jpg")["results"][0]
    api_result = identify(api, photos[name][9])[0]
    assert command_result.pop("id") != api_result.pop("id")
    assert command_result == api_result
    assert (api_result["name"], api_result["model"], api_result["calibrated"]) == (name, 1, False)


def test_unknown_query_stores_no_crop(kithface, api, photos):
    crops_before = read_crops(kithface)
    [result, *_] = identify(api, photos[list(photos)[-1]][0], learn=True)
    assert (result["name"], result["person"], result["learned"]) == (None, None, False)
    assert read_crops(kithface) == crops_before


def test_invalid_input_gets_one_error_message(kithface, api, photos, enrolled_names, tmp_path):
    truncated_file, blank_file = tmp_path / "truncated.jpg", tmp_path / "blank.png"
    truncated_file.write_bytes(photos[enrolled_names[0]][0][:2000])
    Image.new("RGB", (200, 200)).save(blank_file)
    assert "truncated.jpg" in kithface.get_error("identify", truncated_file)
    assert "missing.jpg: No such file" in kithface.get_error("identify", tmp_path / "missing.jpg")
    assert "blank.png: No face" in kithface.get_error("enroll", "Ada", blank_file)
    assert "Nobody named 'Ada'" in kithface.get_error("forget", "Ada")
    assert kithface("identify", blank_file) == {"results": []}
    oversized_jpeg = b"\xff\xd8\xff" + bytes(65 * 2**20)
    assert api.post("/identify", files={"file": oversized_jpeg}).status_code == 413


def test_second_name_for_an_enrolled_face_is_rejected(api, photos, enrolled_names):
    name = enrolled_names[1]
    response = enroll(api, "Somebody else", photos[name][5:])
    assert response.status_code == 409
    assert name in response.json()["detail"]
    assert enroll(api, "A twin", photos[name][5:], allow_duplicate=True).is_success
    assert api.post("/forget", data={"name": "a  TWIN"}).is_success


def test_rejected_review_reverts_the_update(kithface, api, photos, enrolled_names):
    image = photos[enrolled_names[2]][7]
    original = identify(api, image)[0]
    update = identify(api, image, learn=True)[0]
    assert (original["learned"], update["learned"]) == (False, True)
    assert identify(api, image)[0]["score"] > original["score"]
    assert kithface("heal") == {"dropped": []}
    assert kithface("review", update["id"], "rejected")["undone"]
    assert identify(api, image)[0]["score"] == pytest.approx(original["score"])
    assert not any(decision_id for _, decision_id, _ in read_crops(kithface))


def test_blurred_face_causes_no_update(api, photos, enrolled_names):
    results = []
    for name in enrolled_names:
        blurred = Image.open(io.BytesIO(photos[name][0])).filter(ImageFilter.GaussianBlur(5))
        results += identify(api, encode_image(blurred, "PNG"), learn=True)
    assert any(result["name"] for result in results)
    assert not any(result["learned"] for result in results)


def test_calibration_applies_to_its_camera_without_a_restart(
    kithface, api, photos, enrolled_names, tmp_path
):
    background = write_lfw_background(tmp_path, 150)
    assert kithface("calibrate", background, "--aligned", "--camera", "Door")["people"] >= 140
    image = photos[enrolled_names[0]][9]
    door_result = identify(api, image, camera="door")[0]
    assert (door_result["name"], door_result["calibrated"]) == (enrolled_names[0], True)
    assert not identify(api, image)[0]["calibrated"]


def test_decision_trace_has_its_members_and_reviews(kithface, api, photos, enrolled_names):
    images = photos[enrolled_names[3]]
    update = identify(api, images[7], learn=True)[0]
    result = identify(api, images[8])[0]
    kithface("review", result["id"], "confirmed")
    trace = kithface("audit", "decision", result["id"])
    assert all(trace[key] == result[key] for key in ("name", "model", "score", "threshold"))
    assert trace["members"] == ["enrolment", update["id"]]
    [review] = trace["reviews"]
    assert (review["verdict"], review["by"]) == ("confirmed", psutil.Process().username())


@pytest.mark.parametrize("kithface", [{"KITHFACE_RULE": "paper"}], indirect=True, ids=["paper"])
def test_members_fitted_against_a_forgotten_person_are_refitted(kithface, enrolled_names):
    def read_negative_source_ids():
        people = PersonRepository(connect(Workspace.open(kithface.home))).iter_enrolled()
        return {person_id for person in people for person_id in person.ensemble.packed().lenders}

    ids_before = read_negative_source_ids()
    forgotten_id = kithface("forget", enrolled_names[5])["id"]
    assert forgotten_id in ids_before
    assert read_negative_source_ids() == ids_before - {forgotten_id}
