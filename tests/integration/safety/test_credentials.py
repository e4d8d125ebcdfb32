"""Credentials in a URL are sent to its server, and appear in no message or log."""

import base64
from http.server import BaseHTTPRequestHandler

import pytest

from tests.support.cli import CliRunner, find_files_containing
from tests.support.servers import run_http_server
from tests.support.synthetic_data import write_synthetic_images


def assert_fails_without_secret(kithface, *arguments):
    result = kithface.run(*arguments)
    assert result.returncode == 1
    assert "hunter2" not in result.stdout + result.stderr
    assert not find_files_containing([b"hunter2"], kithface.home.rglob("*"))
    assert "fault in Kithface" not in result.stderr


def test_mlflow_connection_error_omits_the_password(tmp_path):
    authorizations = set()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            authorizations.add(self.headers["Authorization"])
            self.close_connection = True  # without a response

    with run_http_server(Handler) as url:
        settings = {
            "KITHFACE_MLFLOW_URL": url.replace("//", "//ada:hunter2%40@"),
            "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
        }
        assert_fails_without_secret(CliRunner(tmp_path, **settings), "model", "list")
    assert authorizations == {f"Basic {base64.b64encode(b'ada:hunter2@').decode()}"}


@pytest.mark.parametrize(
    "settings",
    [
        {"KITHFACE_STORAGE": "s4://key:hunter2@bucket/prefix"},
        {"KITHFACE_DATABASE_URL": "postgresql://ada:hunter2/kithface"},
    ],
)
def test_malformed_url_error_omits_the_password(tmp_path, settings):
    photos = write_synthetic_images(tmp_path / "photos", range(1))
    arguments = ("data", "import", photos, "--name", "a", "--aligned")
    assert_fails_without_secret(CliRunner(tmp_path / "home", **settings), *arguments)
