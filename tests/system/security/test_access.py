"""Authentication on the connections that only the real service has."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from itertools import product

import httpx
import psutil
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.support.frame_socket import connect_frame_socket

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def status(kithface):
    """The output of `kithface status`, once Prefect's and MLflow's servers have loaded."""
    status = kithface("status")
    for url in (status["prefect_url"], status["mlflow_url"]):
        httpx.get(url, timeout=300)
    return status


@pytest.mark.parametrize(
    ("role", "status_code"), [("camera", 403), ("operator", 200), ("auditor", 200), ("admin", 200)]
)
def test_run_list_authorizes_its_roles(kithface, status, role, status_code):
    with kithface.connect_http(kithface.create_token(f"Runs {role}", role)) as client:
        assert client.get("/runs").status_code == status_code


def test_revoking_a_token_closes_its_connections(kithface, api, camera_cleanup):
    api.post("/cameras", data={"name": "Gate", "url": "push"}).raise_for_status()
    with (
        kithface.connect_http(kithface.create_token("Revoked", "operator")) as client,
        connect_frame_socket(client, "Gate") as socket,
        client.stream("GET", "/decisions/stream", timeout=10) as stream,
    ):
        assert json.loads(socket.recv(60)) == {"ready": True}
        kithface("token", "revoke", "revoked")
        assert client.get("/status").status_code == 401
        with pytest.raises(ConnectionClosed, match="1008"):
            socket.recv(10)
        assert b"data:" not in stream.read()


def test_prefect_and_mlflow_require_the_owner_token(kithface, status):
    prefect_url, mlflow_url = status["prefect_url"], status["mlflow_url"]
    models_url = f"{mlflow_url}/api/2.0/mlflow/registered-models/search"
    flows_url = f"{prefect_url}/api/flows/count"
    urls = [f"{prefect_url}{path}" for path in ("", "/ui-settings", "/api/variables/name/health")]
    urls += [mlflow_url, models_url]
    for login in (None, ("kithface", kithface.create_token("Other admin", "admin"))):
        assert {httpx.get(url, auth=login, timeout=60).status_code for url in urls} == {401}
        assert httpx.post(flows_url, auth=login).status_code == 401

    owner_login = ("kithface", (kithface.home / "token").read_text())
    with httpx.Client(auth=owner_login, timeout=60) as client:
        assert client.get(models_url).json()["registered_models"][0]["name"] == "kithface"
        assert client.post(flows_url, headers={"Origin": prefect_url}).is_success
        assert client.post(flows_url, headers={"Origin": mlflow_url}).status_code == 401
        for url in (prefect_url, mlflow_url):
            assert "<html" in client.get(url, follow_redirects=True).text


@pytest.mark.parametrize("path", ["events/in", "events/out", "logs/out"])
@pytest.mark.parametrize("subprotocols", [None, ["prefect"]])
def test_prefect_websockets_require_the_owner_token(status, path, subprotocols):
    url = f"{status['prefect_url'].replace('http', 'ws')}/api/{path}"
    with (
        pytest.raises((ConnectionClosed, InvalidStatus)),
        connect(url, subprotocols=subprotocols, proxy=None) as socket,
    ):
        socket.send(json.dumps({"type": "auth", "token": "kithface:wrong"}))
        for _ in range(2):
            assert "auth_success" not in socket.recv(10)


def test_ray_requires_its_token(kithface):
    services = json.loads((kithface.home / "services.json").read_text())
    code = "import sys, ray; ray._raylet.GcsClient(sys.argv[1]).internal_kv_keys(b'', None, 5)"

    def query_gcs(**settings):
        command = [sys.executable, "-c", code, services["ray_address"]]
        return subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)

    assert query_gcs(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=services["ray_token"]).returncode == 0
    for settings in ({}, {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "wrong"}):
        result = query_gcs(**settings)
        assert result.returncode and "authentication" in result.stderr.lower()


def test_no_other_port_of_the_service_answers_without_a_token(kithface, api, status):
    ports = set()
    for process in kithface.list_processes():
        with suppress(psutil.NoSuchProcess):
            sockets = process.net_connections("tcp")
            ports |= {socket.laddr.port for socket in sockets if socket.status == "LISTEN"}
    ports.discard(api.base_url.port)
    assert len(ports) > 5
    successful_requests = []
    for port, path in product(ports, ("/", "/metrics", "/api/jobs/", "/logs/")):
        with suppress(httpx.TransportError):  # gRPC
            response = httpx.get(f"http://127.0.0.1:{port}{path}", timeout=5)
            if response.is_success:
                successful_requests.append((port, path, response.text[:200]))
    assert successful_requests == []
