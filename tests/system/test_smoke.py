"""One pass through the whole stack: the supervisor, Ray Serve, a camera, Prefect and MLflow."""

import json
import time

import httpx

from kithface.vision.crops import encode_face
from tests.support.cli import CliRunner, enroll, filter_running, identify
from tests.support.frame_socket import connect_frame_socket
from tests.support.servers import wait_until
from tests.support.shared_data import DETECTOR_FILE, ENCODER_FILE
from tests.support.videos import read_frames

NAME = "Speaker"
TIMEOUT_SECONDS = 120


def test_service_identifies_promotes_and_stops(shared, tmp_path, request):
    kithface = CliRunner(tmp_path)
    frames = [encode_face(frame) for frame in read_frames(1)[::5]]
    kithface("model", "add", ENCODER_FILE, "--detector", DETECTOR_FILE)
    kithface("model", "add", shared / "models/mobilefacenet.onnx")
    request.addfinalizer(lambda: kithface.run("down"))
    status = kithface("up")
    assert (status["running"], status["model"], status["people"]) == (True, 1, 0)

    with kithface.connect_http() as api:
        enroll(api, NAME, frames[:1]).raise_for_status()
        [result] = identify(api, frames[-1])
        assert (result["name"], result["model"]) == (NAME, 1)

        api.post("/cameras", data={"name": "Door", "url": "push"}).raise_for_status()
        wait_until(lambda: api.get("/cameras").json()["cameras"][0]["state"] != "starting")
        with connect_frame_socket(api, "Door") as socket:
            assert json.loads(socket.recv(TIMEOUT_SECONDS)) == {"ready": True}
            for frame in frames:
                socket.send(frame)
                time.sleep(0.2)
            decision = json.loads(socket.recv(TIMEOUT_SECONDS))
        assert (decision["name"], decision["camera"]) == (NAME, "Door")

        api.post("/models/2/promote", json={"reason": "It is smaller."}).raise_for_status()
        [result] = identify(api, frames[-1])
        assert (result["name"], result["model"]) == (NAME, 2)

        # Prefect's server loads after the API has started.
        wait_until(lambda: api.get("/runs").is_success, TIMEOUT_SECONDS)
        assert api.get("/runs").json() == {"runs": [], "prefect_url": status["prefect_url"]}

    response = httpx.get(
        f"{status['mlflow_url']}/api/2.0/mlflow/registered-models/alias",
        params={"name": "kithface", "alias": "champion"},
        auth=("kithface", (kithface.home / "token").read_text()),
        timeout=TIMEOUT_SECONDS,
        trust_env=False,
    )
    assert response.raise_for_status().json()["model_version"]["version"] == "2"

    processes = kithface.list_processes()
    assert kithface("down") == {"stopped": True}
    assert not filter_running(processes)
