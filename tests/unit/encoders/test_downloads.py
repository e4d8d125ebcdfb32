from functools import partial
from http.server import SimpleHTTPRequestHandler

import pytest

from kithface.common.progress import ignore_progress
from kithface.encoders.downloads import MINIFASNET, SFACE, YUNET, download_model
from kithface.errors import KithfaceError
from tests.support.servers import run_http_server


@pytest.fixture
def publish_file(tmp_path, monkeypatch):
    """Publishes a file on a local server that replaces Hugging Face and GitHub."""

    def publish_file(model, content):
        directory = tmp_path / model.repository / (model.github_directory or "resolve/main")
        directory.mkdir(parents=True)
        (directory / model.file).write_bytes(content)

    with run_http_server(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server_url:
        monkeypatch.setenv("HF_ENDPOINT", server_url)
        monkeypatch.setenv("KITHFACE_GITHUB_ENDPOINT", server_url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield publish_file


@pytest.mark.parametrize("model", [YUNET, MINIFASNET])
def test_published_file_is_downloaded(publish_file, shared, model):
    content = (shared / "models" / model.file).read_bytes()
    publish_file(model, content)
    assert download_model(model, ignore_progress) == content


def test_checksum_mismatch_is_rejected(publish_file):
    publish_file(SFACE, b"something else")
    with pytest.raises(KithfaceError, match="SHA-256"):
        download_model(SFACE, ignore_progress)


def test_http_error_names_the_manual_command(publish_file):
    with pytest.raises(KithfaceError, match=r"404.*kithface model add ENCODER"):
        download_model(SFACE, ignore_progress)
