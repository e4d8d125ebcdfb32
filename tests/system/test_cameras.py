"""Clips, cameras and a real RTSP server, against one running service with SFace.

Each test uses its own camera names, and restores the model and the calibration that it changes.
"""

import json
import signal
import sqlite3
import time
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler
from itertools import cycle

import av
import numpy as np
import pytest
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families
from standardwebhooks import Webhook
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect

from kithface.video.frame_sampler import SAMPLE_INTERVAL_SECONDS
from kithface.vision.crops import encode_face
from kithface.vision.decode import decode_photo
from tests.support.cli import CliRunner, enroll, identify
from tests.support.rtsp import PASSWORD
from tests.support.servers import run_http_server, wait_until
from tests.support.shared_data import DETECTOR_FILE, ENCODER_FILE, read_people
from tests.support.videos import (
    GRID,
    create_crossing_frames,
    create_empty_frames,
    encode_video,
    read_frames,
    stack_horizontally,
)

pytestmark = [pytest.mark.slow, pytest.mark.realtime]

NAMES = ["Speaker 0", "Speaker 1", "Speaker 2", "Zoë 李", "Speaker 4", "Speaker 5"]
ACTOR_PROCESS_TITLE = "ray::CameraActor"
RECEIVE_TIMEOUT_SECONDS = 60


@pytest.fixture(scope="module")
def kithface(shared, tmp_path_factory):
    kithface = CliRunner(tmp_path_factory.mktemp("cameras"))
    kithface("model", "add", ENCODER_FILE, "--detector", DETECTOR_FILE)
    kithface("up")
    yield kithface
    kithface("down")


@pytest.fixture(autouse=True)
def camera_cleanup(kithface):
    yield
    with kithface.connect_http() as api:
        for camera in list_cameras(api):
            remove_camera(api, camera["name"])
    wait_until(lambda: not kithface.list_processes(ACTOR_PROCESS_TITLE))


@pytest.fixture
def enrolled_speakers(api):
    enrolled_names = list_enrolled_names(api)
    for speaker_index, name in enumerate(NAMES):
        if name not in enrolled_names:
            enroll(api, name, [encode_frame(speaker_index)]).raise_for_status()


def encode_frame(speaker_index, frame_index=0):
    return encode_face(read_frames(speaker_index)[frame_index])


def list_enrolled_names(api):
    return [person["name"] for person in api.get("/people").raise_for_status().json()["people"]]


def forget_person(api, name):
    api.post("/forget", data={"name": name}).raise_for_status()


def identify_names(api, content):
    """Ordered from left to right."""
    results = identify(api, content)
    assert not any(result["learned"] for result in results)
    return [result["name"] for result in sorted(results, key=lambda result: result["box"][0])]


def list_decisions(api, **query):
    return api.get("/decisions", params=query).raise_for_status().json()["decisions"]


def list_cameras(api):
    return api.get("/cameras").raise_for_status().json()["cameras"]


def get_camera(api, name):
    return next(camera for camera in list_cameras(api) if camera["name"] == name)


def add_push_camera(api, name, **form):
    api.post("/cameras", data={"name": name, "url": "push", **form}).raise_for_status()


def remove_camera(api, name):
    api.post("/cameras/remove", data={"name": name}).raise_for_status()


def read_gallery_updates(kithface, decisions):
    """The id of the updated person, for each of `decisions` that updated the gallery."""
    decision_ids = {decision["id"] for decision in decisions}
    with closing(sqlite3.connect(kithface.home / "kithface.db")) as database:
        rows = database.execute("SELECT decision, person FROM crops WHERE decision NOT NULL")
        return {decision_id: person for decision_id, person in rows if decision_id in decision_ids}


def get_frame_socket_url(api, camera_name):
    return str(api.base_url.join("frames").copy_with(scheme="ws", params={"camera": camera_name}))


@contextmanager
def open_frame_socket(api, camera_name):
    url = get_frame_socket_url(api, camera_name)
    headers = {"Authorization": api.headers["Authorization"]}
    with connect(url, additional_headers=headers, proxy=None) as socket:
        assert receive_json(socket) == {"ready": True}
        yield socket


def receive_json(socket):
    return json.loads(socket.recv(RECEIVE_TIMEOUT_SECONDS))


def test_each_clip_is_one_tracklet_that_matches_once_its_speaker_is_enrolled(api):
    for name in list_enrolled_names(api):
        forget_person(api, name)
    for speaker_index, name in enumerate(NAMES):
        assert identify_names(api, GRID[speaker_index].read_bytes()) == [None]
        if speaker_index == 3:
            all_speakers = encode_video(stack_horizontally(*range(6)))
            assert identify_names(api, all_speakers) == NAMES[:3] + [None] * 3
        enroll(api, name, [encode_frame(speaker_index)]).raise_for_status()
    assert [identify_names(api, clip.read_bytes()) for clip in GRID] == [[name] for name in NAMES]


def test_enrollment_from_a_clip_requires_one_primary_person(
    kithface, api, enrolled_speakers, tmp_path
):
    pair_clip = tmp_path / "pair.mp4"
    pair_clip.write_bytes(encode_video(stack_horizontally(4, 5)))
    assert "pair.mp4: The clip shows 2 people" in kithface.get_error("enroll", "A", pair_clip)
    forget_person(api, NAMES[5])
    assert kithface("enroll", NAMES[5], GRID[5])["photos"] >= 3
    assert identify_names(api, encode_frame(5, frame_index=60)) == [NAMES[5]]


def test_annotated_copies_show_the_matched_box(kithface, enrolled_speakers, tmp_path):
    def has_box(image, result):
        x, y, _, height = map(round, result["box"])
        left_edge = image[y + height // 2, max(x - 8, 0) : x + 8].astype(int)
        return np.abs(left_edge - (0, 200, 90)).max(1).min() < 70

    annotated_clip = tmp_path / "annotated.mp4"
    [result] = kithface("identify", GRID[3], "--annotate", annotated_clip)["results"]
    with av.open(annotated_clip) as container:
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert len(frames) == 75
    assert has_box(frames[40], result)

    photo, annotated_photo = tmp_path / "photo.png", tmp_path / "annotated.png"
    Image.fromarray(read_frames(3)[0]).save(photo)
    [result] = kithface("identify", photo, "--annotate", annotated_photo)["results"]
    assert has_box(np.array(Image.open(annotated_photo)), result)
    assert "exists already" in kithface.get_error("identify", photo, "--annotate", photo)


def test_recording_plays_once_and_crossing_people_update_only_their_own_identity(
    kithface, api, enrolled_speakers, tmp_path
):
    # Mirrored, since frames that nearly duplicate the enrollment do not update the gallery.
    frames = create_crossing_frames(0, 2, reverse_midway=True)[:, :, ::-1]
    (tmp_path / "hall.mp4").write_bytes(encode_video(frames))
    kithface("camera", "add", "Hall", tmp_path / "hall.mp4")
    wait_until(lambda: get_camera(api, "Hall")["state"] == "ended")
    decisions = kithface("decisions", "--camera", "hall", "--since", "2020-01-01")["decisions"]
    assert sorted(
        (decision["name"], decision["final"], decision["model"]) for decision in decisions
    ) == [(NAMES[0], True, 1), (NAMES[2], True, 1)]
    wait_until(lambda: len(read_gallery_updates(kithface, decisions)) == 2)
    assert read_gallery_updates(kithface, decisions) == {
        decision["id"]: decision["person"] for decision in decisions
    }
    [decision] = list_decisions(api, camera="Hall", name=NAMES[2])
    assert decision["name"] == NAMES[2]
    assert list_decisions(api, until="2020-01-01T00:00:00+02:00") == []


def test_pushed_frames_get_decisions_and_an_identity_conflict_prevents_updates(
    kithface, api, enrolled_speakers
):
    camera_name = 'Door "A"\\/1'  # It needs escaping in a URL and in a Prometheus label.
    add_push_camera(api, camera_name)
    with pytest.raises(InvalidStatus):
        connect(get_frame_socket_url(api, camera_name), proxy=None)
    decisions = []
    with open_frame_socket(api, camera_name) as socket:
        for frame in stack_horizontally(1, 1)[::5]:
            socket.send(encode_face(frame))
            time.sleep(SAMPLE_INTERVAL_SECONDS)
        while sum(decision["final"] for decision in decisions) < 2:
            decisions.append(receive_json(socket))
        socket.send("not a frame")
        with pytest.raises(ConnectionClosedError, match="one binary message"):
            receive_json(socket)
    assert [(decision["name"], decision["final"]) for decision in decisions] == [
        (NAMES[1], final) for final in (False, False, True, True)
    ]
    assert len({decision["id"] for decision in decisions}) == 2
    assert read_gallery_updates(kithface, decisions) == {}

    metrics = {
        sample.name.removeprefix("kithface_camera_"): sample.value
        for family in text_string_to_metric_families(api.get("/metrics").text)
        for sample in family.samples
        if sample.labels["camera"] == camera_name
    }
    assert metrics["frames_total"] == 15
    assert (metrics["decisions_total"], metrics["unknowns_total"]) == (2, 0)
    assert metrics["latency_seconds_count"] == 2


def test_api_rejects_local_files_and_duplicate_camera_names(api):
    for url in (str(GRID[0]), GRID[0].as_uri(), f"concat:{GRID[0]}"):
        assert api.post("/cameras", data={"name": "Local", "url": url}).status_code == 422
    assert PASSWORD not in api.post("/cameras", data={"url": f"rtsp://a:{PASSWORD}@b"}).text
    add_push_camera(api, "Yard")
    assert api.post("/cameras", data={"name": "YARD", "url": "push"}).status_code == 409


def test_stream_recovers_from_server_actor_and_service_restarts(
    kithface, api, enrolled_speakers, rtsp
):
    def wait_for_new_match():
        existing_ids = {decision["id"] for decision in list_decisions(api, camera="Gate")}
        new_decisions = wait_until(
            lambda: [
                decision
                for decision in list_decisions(api, camera="Gate")
                if decision["id"] not in existing_ids
            ]
        )
        assert new_decisions[0]["name"] == NAMES[4]

    def wait_for_error(expected_error):
        wait_until(lambda: get_camera(api, "Gate")["error"] == expected_error)

    # The gap exceeds the tracklet timeout, so each repetition is a new tracklet.
    frames = np.concatenate([read_frames(4), create_empty_frames(4, like=read_frames(4))])
    url = rtsp.publish_clip("gate", encode_video(frames))
    assert PASSWORD not in json.dumps(kithface("camera", "add", "Gate", url))
    wait_for_new_match()

    # A stalled stream finalizes its decisions, and blocks no other camera.
    rtsp.process.send_signal(signal.SIGSTOP)
    add_push_camera(api, "Porch", learn=False)
    wait_for_error("The connection to the camera timed out.")
    assert all(decision["final"] for decision in list_decisions(api, camera="Gate"))
    with open_frame_socket(api, "Porch") as socket:
        socket.send(encode_frame(0))
        assert receive_json(socket)["name"] == NAMES[0]
    remove_camera(api, "Porch")

    rtsp.kill()
    kithface("camera", "add", "Lobby", GRID[0], "--no-learn")
    wait_for_error("Connection refused.")
    rtsp.start()
    wait_for_new_match()

    wait_until(lambda: get_camera(api, "Lobby")["state"] == "ended")
    [recorded_decision] = list_decisions(api, camera="Lobby")
    wait_until(lambda: len(kithface.list_processes(ACTOR_PROCESS_TITLE)) == 1)
    [actor] = kithface.list_processes(ACTOR_PROCESS_TITLE)
    actor.kill()
    wait_for_new_match()
    assert PASSWORD not in json.dumps(kithface("camera", "list"))
    for log_file in kithface.list_log_files():
        assert PASSWORD.encode() not in log_file.read_bytes(), log_file

    kithface("down")
    try:
        states = [camera["state"] for camera in kithface("camera", "list")["cameras"]]
    finally:
        api.base_url = f"{kithface('up')['url']}/v1"
    assert states == ["stopped", "ended"]
    wait_for_new_match()
    decision_ids = [decision["id"] for decision in list_decisions(api, camera="Lobby")]
    assert decision_ids == [recorded_decision["id"]]
    kithface("camera", "remove", "gate")
    wait_until(lambda: not kithface.list_processes(ACTOR_PROCESS_TITLE))


def test_webhook_is_signed_and_retried_and_the_event_stream_resumes(
    kithface, api, enrolled_speakers
):
    requests = []

    class WebhookHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            requests.append((body, dict(self.headers)))
            self.send_response(503 if len(requests) < 3 else 204)
            self.end_headers()

    identify(api, encode_frame(2))
    [previous_decision] = list_decisions(api, limit=1)
    with run_http_server(WebhookHandler) as url:
        secret = kithface("webhook", "add", "Alarm", f"{url}/hook")["secret"]
        try:
            for speaker_index in (0, 1):
                identify_names(api, encode_frame(speaker_index))
            wait_until(lambda: len(requests) == 4)
        finally:
            kithface("webhook", "remove", "alarm")
    payloads = [Webhook(secret).verify(body, headers) for body, headers in requests]
    assert [payload["name"] for payload in payloads] == [NAMES[0]] * 3 + [NAMES[1]]
    assert len({headers["webhook-id"] for _, headers in requests}) == 2

    resume_headers = {"Last-Event-ID": str(previous_decision["changed"])}
    with api.stream("GET", "/decisions/stream", headers=resume_headers) as stream:
        events = (
            json.loads(line.removeprefix("data:"))
            for line in stream.iter_lines()
            if line.startswith("data:")
        )
        assert [next(events), next(events)] == payloads[2:]


@pytest.fixture
def footage_calibration(kithface, enrolled_speakers, tmp_path):
    """The result of calibrating on a clip in which each of 30 people appears twice."""
    people = list(read_people("lfw-photos.zip").values())[:30]
    stills = [decode_photo(next(iter(photos.values())))[40:210, 50:200] for photos in people]
    (tmp_path / "street.mp4").write_bytes(encode_video(np.repeat(stills * 2, 15, axis=0)))
    yield kithface("calibrate", tmp_path / "street.mp4")
    kithface("calibrate", "--remove")


def test_footage_calibration_counts_each_person_once(kithface, footage_calibration):
    assert 25 <= footage_calibration["people"] <= 33
    [result] = kithface("identify", GRID[1])["results"]
    assert (result["name"], result["calibrated"]) == (NAMES[1], True)


def test_tracklet_continues_across_a_promotion(kithface, api, enrolled_speakers, shared):
    add_push_camera(api, "Desk", learn=False)
    new_version = kithface("model", "add", shared / "models/mobilefacenet.onnx")["version"]
    frames = map(encode_face, cycle([*read_frames(2)[::5], *read_frames(2)[::-5]]))
    with open_frame_socket(api, "Desk") as socket:

        def push_frame_and_list_models():
            socket.send(next(frames))
            return [decision["model"] for decision in list_decisions(api, camera="Desk")]

        wait_until(lambda: push_frame_and_list_models() == [1])
        try:
            with kithface.start("model", "promote", new_version, "--reason", "It is smaller."):
                wait_until(lambda: push_frame_and_list_models() == [new_version])
            [decision] = list_decisions(api, camera="Desk")
        finally:
            kithface("model", "rollback")
    assert decision["name"] == NAMES[2]
