"""Tokens, roles and rate limits."""

import re
import stat
import time

import pytest
from websockets.exceptions import InvalidStatus

from tests.integration.api.workspaces import serve_copy
from tests.support.cli import enroll, find_files_containing, identify
from tests.support.frame_socket import connect_frame_socket

ROLES = ("camera", "operator", "auditor", "admin")
ROUTES_BY_ROLES = {
    "camera operator auditor": ["GET /status"],
    "camera operator": ["POST /identify"],
    "operator auditor": [
        *("GET /people", "GET /people/{id}", "GET /cameras", "GET /metrics", "GET /runs"),
        "GET /thresholds",
        *("GET /decisions", "GET /decisions.csv", "GET /decisions/stream"),
        *("GET /models", "GET /models/{version}"),
    ],
    "operator": [
        *("POST /people", "POST /forget", "POST /export", "POST /heal"),
        *("GET /people/{id}/faces/{number}", "DELETE /people/{id}/learned/{decision}"),
        *("GET /decisions/{id}/face", "POST /decisions/{id}/review"),
        *("POST /cameras", "POST /cameras/remove"),
    ],
    "auditor": ["GET /log", "GET /log.csv"],
    "": ["POST /expire", "POST /models/{version}/promote", "POST /rollback"],
}
ROLES_BY_ROUTE = {
    route: {*roles.split(), "admin"}
    for roles, routes in ROUTES_BY_ROLES.items()
    for route in routes
}
PREFECT_ROUTE = "GET /runs"
"""It needs Prefect's server, so tests/system/security checks its roles."""


@pytest.fixture(scope="module")
def kithface(mobilefacenet_home, tmp_path_factory):
    with serve_copy(mobilefacenet_home, tmp_path_factory.mktemp("access")) as kithface:
        yield kithface


@pytest.fixture(scope="module")
def tokens(kithface):
    return {role: kithface.create_token(f"The {role}", role) for role in ROLES}


def get_status_code(api, route):
    method, path = re.sub(r"{\w+}", "1", route).split()
    with api.stream(method, path) as response:
        return response.status_code


def test_role_table_lists_every_route(api):
    routes = {
        f"{method.upper()} {path.removeprefix('/v1')}"
        for path, operations in api.get("/openapi.json").json()["paths"].items()
        for method in operations
    }
    assert routes == {*ROLES_BY_ROUTE, "GET /health"}


@pytest.mark.parametrize("role", ROLES)
def test_role_is_authorized_for_exactly_its_routes(kithface, tokens, role):
    routes = [route for route in ROLES_BY_ROUTE if route != PREFECT_ROUTE]
    with kithface.connect_http(tokens[role]) as client:
        status_codes = {route: get_status_code(client, route) for route in routes}
    authorized_routes = {route for route, code in status_codes.items() if code != 403}
    assert authorized_routes == {route for route in routes if role in ROLES_BY_ROUTE[route]}
    assert not [route for route, code in status_codes.items() if code == 401 or code >= 500]


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer wrong", "Basic a2l0aGZhY2U6"])
def test_only_the_health_check_needs_no_token(api, header):
    api.headers["Authorization"] = header
    routes = [*ROLES_BY_ROUTE, "GET /openapi.json"]
    assert {get_status_code(api, route) for route in routes} == {401}
    assert api.get("/health").json() == {"ok": True}
    with pytest.raises(InvalidStatus, match="403"):
        connect_frame_socket(api, "Gate")


def test_auditor_cannot_send_frames(kithface, tokens):
    with kithface.connect_http(tokens["auditor"]) as client, pytest.raises(InvalidStatus):
        connect_frame_socket(client, "Gate")


def test_tokens_are_stored_hashed_and_their_names_are_unique(kithface, tokens):
    plaintext_tokens = [token.encode() for token in tokens.values()]
    assert not find_files_containing(plaintext_tokens, kithface.home.rglob("*"))
    stored_tokens = {(row["name"], row["role"]) for row in kithface("token", "list")["tokens"]}
    assert stored_tokens >= {(f"The {role}", role) for role in ROLES}
    assert "already" in kithface.get_error("token", "add", "the  CAMERA", "--role", "admin")


def test_workspace_and_owner_token_are_private(mobilefacenet_home):
    assert stat.S_IMODE((mobilefacenet_home / "token").stat().st_mode) == 0o600
    assert stat.S_IMODE(mobilefacenet_home.stat().st_mode) == 0o700


def test_review_is_logged_under_its_token_name(kithface, api, tokens, photos):
    images = next(iter(photos.values()))
    enroll(api, "Resident", images[:5]).raise_for_status()
    with kithface.connect_http(tokens["operator"]) as client:
        decision_id = identify(client, images[5])[0]["id"]
        body = {"verdict": "confirmed", "by": "Someone else"}
        client.post(f"/decisions/{decision_id}/review", json=body)
    [log_entry] = api.get("/log", params={"subject": decision_id}).json()["entries"]
    assert log_entry["entry"]["by"] == "The operator"


def test_revoking_a_token_closes_its_event_stream(kithface):
    with (
        kithface.connect_http(kithface.create_token("Revoked", "operator")) as client,
        client.stream("GET", "/decisions/stream", timeout=10) as stream,
    ):
        assert stream.is_success
        kithface("token", "revoke", "revoked")
        assert client.get("/status").status_code == 401
        assert b"data:" not in stream.read()


def test_default_rate_limit_does_not_affect_a_sequential_client(api):
    assert {api.get("/status").status_code for _ in range(300)} == {200}


def test_rate_limit_applies_to_each_token_separately(mobilefacenet_home, tmp_path):
    with (
        serve_copy(mobilefacenet_home, tmp_path, KITHFACE_REQUESTS_PER_SECOND="3") as kithface,
        kithface.connect_http() as api,
        kithface.connect_http(kithface.create_token("Limited", "camera")) as limited_client,
    ):
        responses = [limited_client.get("/status") for _ in range(60)]
        assert {response.status_code for response in responses} == {200, 429}
        assert api.get("/status").is_success
        time.sleep(max(int(response.headers.get("Retry-After", 0)) for response in responses))
        assert limited_client.get("/status").is_success
