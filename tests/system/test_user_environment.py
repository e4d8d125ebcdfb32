"""The service with a user's own proxy, Prefect deployments, and paths with `~` and URL syntax."""

import time
from http.server import BaseHTTPRequestHandler

import pytest

from tests.support.cli import CliRunner, enroll, identify
from tests.support.prefect_api import connect_prefect, list_deployments
from tests.support.servers import run_http_server, wait_until
from tests.support.shared_data import read_people
from tests.support.synthetic_data import write_synthetic_images

pytestmark = pytest.mark.slow

WORKSPACE_NAME = "a%20b?c"


def create_recording_handler(request_paths):
    class RecordingHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            request_paths.append(self.path)
            self.send_response(204)
            self.end_headers()

    return RecordingHandler


def assert_no_misplaced_files(root_directory):
    assert (root_directory / WORKSPACE_NAME / "prefect/prefect.db").exists()
    assert {path.name for path in root_directory.iterdir()} == {WORKSPACE_NAME, "user"}
    assert [path.parent for path in root_directory.rglob("faces")] == [root_directory / "user"]


@pytest.fixture(scope="module")
def crops(shared):
    """At least eight of one person."""
    people = read_people("lfw-aligned.zip")
    return next(list(files.values()) for files in people.values() if len(files) >= 8)


@pytest.fixture(scope="module")
def proxy():
    """Yields its URL, and the paths of the requests that it has received."""
    with run_http_server(create_recording_handler(request_paths := [])) as url:
        yield url, request_paths


@pytest.fixture(scope="module")
def kithface(shared, proxy, crops, tmp_path_factory):
    root_directory = tmp_path_factory.mktemp("environment")
    (root_directory / "user").mkdir()
    kithface = CliRunner(
        root_directory / WORKSPACE_NAME,
        HOME=str(root_directory / "user"),
        KITHFACE_STORAGE="~/faces",
        HTTP_PROXY=proxy[0],
        NO_PROXY="127.0.0.2,127.0.1.0/24",
    )
    kithface("model", "add", shared / "models/mobilefacenet.onnx")
    try:
        kithface("up")
        with kithface.connect_http() as api:
            enroll(api, "Resident", crops[:4], aligned=True).raise_for_status()
        yield kithface
    finally:
        kithface("down")
    assert_no_misplaced_files(root_directory)


@pytest.mark.parametrize(
    ("host", "is_exempt"), [("127.0.0.2", True), ("127.0.1.7", True), ("127.0.0.3", False)]
)
def test_webhook_uses_the_proxy_unless_exempt(kithface, api, proxy, crops, host, is_exempt):
    direct_paths, proxied_paths = [], proxy[1]
    proxied_paths.clear()
    with run_http_server(create_recording_handler(direct_paths), host) as url:
        kithface("webhook", "add", host, f"{url}/key")
        identify(api, crops[4], aligned=True)
        wait_until(lambda: direct_paths or proxied_paths)
        kithface("webhook", "remove", host)
        time.sleep(2)  # the supervisor stops the sender at its next poll, and does not report it
    assert (direct_paths, proxied_paths) == ((["/key"], []) if is_exempt else ([], [f"{url}/key"]))


def test_every_process_resolves_the_same_workspace_and_storage_paths(kithface, api, crops):
    assert identify(api, crops[4], aligned=True)[0]["name"] == "Resident"
    assert api.get("/models/1").raise_for_status().json()["method"] == "pretrained"
    with connect_prefect(kithface) as prefect:
        wait_until(lambda: list_deployments(prefect), 240)
    assert api.get("/runs").raise_for_status().json()["runs"] == []
    assert_no_misplaced_files(kithface.home.parent)


def test_up_preserves_the_users_prefect_deployments_and_runs(kithface, tmp_path):
    def list_deployment_names(prefect):
        return {deployment["name"] for deployment in list_deployments(prefect)}

    photos = write_synthetic_images(tmp_path / "photos", range(4))
    kithface("data", "import", photos, "--name", "source", "--aligned")
    cron = ("--cron", "0 0 29 2 *")
    kithface("schedule", "add", "Old", photos, *cron, "--source", "source", "--aligned")
    with connect_prefect(kithface) as prefect:
        [obsolete_name] = wait_until(
            lambda: list_deployment_names(prefect) - {"gallery", "kithface"}, 240
        )
        flow_id = prefect.post("/flows/", json={"name": "nightly"}).json()["id"]
        fields = {"flow_id": flow_id, "name": "user-owned", "tags": ["kithface"]}
        deployment = prefect.post("/deployments/", json=fields).raise_for_status().json()
        run = fields | {"deployment_id": deployment["id"], "state": {"type": "RUNNING"}}
        run_id = prefect.post("/flow_runs/", json=run).raise_for_status().json()["id"]
    kithface("down")
    kithface("schedule", "remove", "Old")
    kithface("up")
    with connect_prefect(kithface) as prefect:
        wait_until(lambda: obsolete_name not in list_deployment_names(prefect), 240)
        time.sleep(2)  # a wrong deletion could follow that one, and no event shows its absence
        assert "user-owned" in list_deployment_names(prefect)
        assert prefect.get(f"/flow_runs/{run_id}").json()["state_type"] == "RUNNING"
