"""Liveness checks, with ORL's people and NUAA's webcam recordings enrolled."""

import pytest

from tests.integration.api.workspaces import serve_copy
from tests.support.cli import identify, identify_name
from tests.support.liveness import count_outcomes, encode_clip, enroll_people, read_recordings
from tests.support.shared_data import ENCODER_FILE, LIVENESS_MODEL_FILE


@pytest.fixture(scope="module")
def template(orl_home, tmp_path_factory):
    home = tmp_path_factory.mktemp("nuaa")
    with serve_copy(orl_home, home) as kithface, kithface.connect_http() as api:
        enroll_people(api)
    return home


def test_liveness_is_null_without_a_model(kithface, api):
    [result] = identify(api, read_recordings("print")["0001", "01"][0])
    assert (result["name"], result["liveness"], result["live"]) == ("0001", None, None)
    assert "model liveness" in kithface.get_error("camera", "add", "Gate", "push", "--require-live")
    assert "not a checkpoint" in kithface.get_error("model", "liveness", ENCODER_FILE)


@pytest.mark.slow
def test_printed_faces_cause_no_update_and_live_faces_pass(kithface, api):
    kithface("model", "liveness", LIVENESS_MODEL_FILE)
    printed, live = (list(read_recordings(kind).values()) for kind in ("print", "live"))
    printed_counts = count_outcomes(api, [photo for photos in printed for photo in photos[::3]])
    assert printed_counts.named >= printed_counts.total / 2
    assert printed_counts.learned <= 0.02 * printed_counts.total
    assert count_outcomes(api, map(encode_clip, printed[::3])).learned == 0
    live_counts = count_outcomes(api, map(encode_clip, live[::2]))
    assert live_counts.learned > 0
    assert live_counts.live >= 0.75 * live_counts.total


def test_unknown_and_grayscale_faces_are_unchecked_and_fail_require_live(
    kithface, api, orl_photos, photos
):
    kithface("model", "liveness", LIVENESS_MODEL_FILE)
    grayscale_photo, unknown_photo = orl_photos[0][6], next(iter(photos.values()))[0]
    for photo in (grayscale_photo, unknown_photo):
        assert identify(api, photo)[0]["live"] is None
    kithface("camera", "add", "Gate", "push", "--require-live")
    assert identify_name(api, grayscale_photo) == "0"
    assert identify_name(api, grayscale_photo, camera="GATE") is None
