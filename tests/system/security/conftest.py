"""One running service for this package, with MobileFaceNet and one enrolled person."""

import pytest

from tests.support.cli import CliRunner, enroll
from tests.support.shared_data import DETECTOR_FILE


@pytest.fixture(scope="package")
def kithface(shared, photos, tmp_path_factory):
    kithface = CliRunner(tmp_path_factory.mktemp("security"), KITHFACE_ACTORS_PER_CORE="1")
    kithface("model", "add", shared / "models/mobilefacenet.onnx", "--detector", DETECTOR_FILE)
    kithface("up")
    try:
        with kithface.connect_http() as api:
            enroll(api, "Resident", next(iter(photos.values()))[:5]).raise_for_status()
        yield kithface
    finally:
        kithface("down")


@pytest.fixture
def camera_cleanup(kithface):
    yield
    with kithface.connect_http() as api:
        for camera in api.get("/cameras").raise_for_status().json()["cameras"]:
            api.post("/cameras/remove", data={"name": camera["name"]}).raise_for_status()
