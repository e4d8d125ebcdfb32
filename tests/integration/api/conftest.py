"""The HTTP API in this process. A fixture named `*_home` is a workspace that tests only copy."""

import shutil

import pytest

from tests.integration.api.workspaces import create_workspace, serve_copy
from tests.support.enrollments import (
    LFW_ENROLLED_COUNT,
    enroll_lfw_people,
    enroll_orl_people,
    read_orl_photos,
)
from tests.support.shared_data import ENCODER_FILE


@pytest.fixture(scope="session")
def mobilefacenet_home(shared, tmp_path_factory):
    home = tmp_path_factory.mktemp("mobilefacenet")
    return create_workspace(home, shared / "models/mobilefacenet.onnx")


@pytest.fixture(scope="session")
def sface_home(shared, tmp_path_factory):
    return create_workspace(tmp_path_factory.mktemp("sface"), ENCODER_FILE)


@pytest.fixture(scope="session")
def enrolled_names(photos):
    """The people in `lfw_home`."""
    return list(photos)[:LFW_ENROLLED_COUNT]


@pytest.fixture(scope="session")
def lfw_home(sface_home, photos, tmp_path_factory):
    home = tmp_path_factory.mktemp("lfw")
    with serve_copy(sface_home, home) as kithface, kithface.connect_http() as api:
        enroll_lfw_people(api, photos)
    return home


@pytest.fixture(scope="session")
def orl_photos(shared):
    return read_orl_photos()


@pytest.fixture(scope="session")
def orl_home(sface_home, orl_photos, tmp_path_factory):
    home = tmp_path_factory.mktemp("orl")
    with serve_copy(sface_home, home) as kithface, kithface.connect_http() as api:
        enroll_orl_people(api, orl_photos)
    return home


@pytest.fixture
def kithface(request, template, tmp_path_factory):
    """Serves a copy of the `template` fixture. An indirect parameter gives its settings."""
    home = tmp_path_factory.mktemp("workspace")
    with serve_copy(template, home, **getattr(request, "param", {})) as kithface:
        yield kithface
    shutil.rmtree(home / "storage")
