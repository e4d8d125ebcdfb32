import pytest

from tests.support.cli import CliRunner, enroll
from tests.support.local_service import run_local_service
from tests.support.shared_data import DETECTOR_FILE, read_people
from tests.support.synthetic_data import create_tiny_encoder
from tests.support.workspace_copy import copy_workspace


@pytest.fixture(scope="package")
def encoder_file(tmp_path_factory):
    file = tmp_path_factory.mktemp("encoder") / "tiny.onnx"
    file.write_bytes(create_tiny_encoder().onnx)
    return file


@pytest.fixture(scope="package")
def people(shared):
    """Pairs of a name and at least eight aligned crops."""
    people = read_people("lfw-aligned.zip")
    return [(name, list(files.values())) for name, files in people.items() if len(files) >= 8]


@pytest.fixture(scope="package")
def template_home(shared, people, tmp_path_factory):
    """A workspace to copy. It has a real encoder, and `people[0]` is enrolled as "Resident"."""
    home, encoder_file = tmp_path_factory.mktemp("template"), shared / "models/mobilefacenet.onnx"
    CliRunner(home)("model", "add", encoder_file, "--detector", DETECTOR_FILE)
    with run_local_service(home) as kithface, kithface.connect_http() as api:
        enroll(api, "Resident", people[0][1][:4], aligned=True).raise_for_status()
    return home


@pytest.fixture
def home(template_home, tmp_path):
    return copy_workspace(template_home, tmp_path / "home")
