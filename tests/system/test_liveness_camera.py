"""Cameras with `--require-live`, on NUAA's recordings of a live and a printed face."""

import pytest

from tests.support.cli import CliRunner, identify_name
from tests.support.enrollments import enroll_orl_people, read_orl_photos
from tests.support.liveness import encode_clip, enroll_people, read_recordings
from tests.support.servers import wait_until
from tests.support.shared_data import DETECTOR_FILE, ENCODER_FILE, LIVENESS_MODEL_FILE

pytestmark = [pytest.mark.slow, pytest.mark.realtime]


@pytest.fixture
def kithface(shared, tmp_path_factory):
    """A separate service, since a liveness model cannot be unset and it gates self-updates."""
    kithface = CliRunner(tmp_path_factory.mktemp("liveness"), KITHFACE_ACTORS_PER_CORE="1")
    kithface("model", "add", ENCODER_FILE, "--detector", DETECTOR_FILE)
    kithface("model", "liveness", LIVENESS_MODEL_FILE)
    kithface("up")
    yield kithface
    kithface("down")


def test_camera_that_requires_live_faces_answers_unknown_for_a_print(kithface, api, tmp_path):
    orl_photos = read_orl_photos()
    enroll_orl_people(api, orl_photos)
    enroll_people(api)
    for kind in ("print", "live"):
        clip = tmp_path / f"{kind}.mp4"
        clip.write_bytes(encode_clip(read_recordings(kind)["0001", "01"]))
        assert kithface("camera", "add", kind, clip, "--require-live")["require_live"]

    def list_outcomes(camera):
        decisions = api.get("/decisions", params={"camera": camera}).json()["decisions"]
        return {(decision["name"], decision["live"]) for decision in decisions if decision["final"]}

    wait_until(lambda: ("0001", True) in list_outcomes("live"))
    wait_until(lambda: (None, False) in list_outcomes("print"))
    assert not any(name == "0001" for name, _ in list_outcomes("print"))
    assert identify_name(api, orl_photos[0][6], camera="LIVE") is None
    assert all(camera["threshold"] for camera in kithface("camera", "list")["cameras"])
    assert kithface("audit", "verify")["ok"]
