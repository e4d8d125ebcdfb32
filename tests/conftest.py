import os
import shutil
from contextlib import closing

import pytest
from hypothesis import settings

from tests.support.cli import CliRunner
from tests.support.servers import skip_unless
from tests.support.shared_data import SHARED_DIRECTORY, read_people

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # some tests import MLflow before Kithface
CliRunner.use_fork_server = True
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Keeps the tests that share a package's or a module's fixtures in one xdist worker."""
    for item in items:
        has_package_fixtures = item.path.parent.name != "system"
        group = item.path.parent if has_package_fixtures else item.path
        item.add_marker(pytest.mark.xdist_group(str(group)))


@pytest.fixture(scope="session")
def shared():
    skip_unless(
        (SHARED_DIRECTORY / "models").is_dir(),
        "real models and faces not found: set KITHFACE_TEST_DATA",
    )
    return SHARED_DIRECTORY.resolve()


@pytest.fixture(scope="session")
def photos(shared):
    """Ten LFW photos for each of 48 people, by name."""
    return {name: list(files.values()) for name, files in read_people("lfw-photos.zip").items()}


@pytest.fixture
def api(kithface):
    """An HTTP client with the owner's token, for the module's `kithface` fixture."""
    with kithface.connect_http() as client:
        yield client


@pytest.fixture
def rtsp(tmp_path):
    from tests.support.rtsp import RtspServer

    skip_unless(shutil.which("mediamtx"), "mediamtx is not installed")
    with closing(RtspServer(tmp_path)) as server:
        yield server
