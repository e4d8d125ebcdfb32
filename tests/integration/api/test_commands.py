"""The commands that need no running service."""

import subprocess
import sys

import pytest

from kithface.registry.registry import ModelRegistry
from kithface.workspace import Workspace
from tests.support.cli import CliRunner
from tests.support.enrollments import write_lfw_background
from tests.support.shared_data import DETECTOR_FILE
from tests.support.workspace_copy import copy_workspace

HOME_NAME = "a home, 100% mine?"
"""These characters need escaping in a database URL."""


@pytest.fixture(scope="module")
def read_only_cli(shared, tmp_path_factory):
    """Its workspace has MobileFaceNet, the data set "crops" and no detector."""
    cli = CliRunner(tmp_path_factory.mktemp("commands") / HOME_NAME)
    assert cli("model", "add", shared / "models/mobilefacenet.onnx")["version"] == 1
    crops = write_lfw_background(tmp_path_factory.mktemp("crops"), 40)
    cli("data", "import", crops, "--name", "crops", "--aligned")
    return cli


@pytest.fixture
def kithface(read_only_cli, tmp_path):
    return CliRunner(copy_workspace(read_only_cli.home, tmp_path / HOME_NAME))


@pytest.fixture(scope="module")
def import_photos_command(shared):
    return "data", "import", shared / "data/lfw-photos.zip", "--name", "photos"


@pytest.mark.slow
def test_up_requires_a_model(tmp_path):
    assert "kithface model add" in CliRunner(tmp_path / HOME_NAME).get_error("up")


@pytest.mark.slow
def test_lfw_accuracy(kithface, shared):
    result = kithface(
        "data", "import", shared / "data/lfw-aligned.zip", "--name", "lfw", "--aligned"
    )
    assert (result["images"], result["identities"], result["skipped"]) == (13233, 5749, 0)
    scores = kithface("evaluate", 1, "LFW", "--pairs", shared / "data/lfw-pairs.txt")
    print(scores)
    assert 0.991 <= scores["accuracy"] <= 0.997
    assert scores["tar_at_far"]["0.001"] > 0.98


def test_tar_is_omitted_with_too_few_pairs(read_only_cli, shared):
    scores = read_only_cli("evaluate", "champion", shared / "data/formats/small_lfw.bin")
    assert (scores["pairs"], scores["tar_at_far"]) == (10, {})
    assert scores["accuracy"] >= 0.8


def test_photo_import_requires_a_detector(kithface, import_photos_command):
    assert "kithface model detector" in kithface.get_error(*import_photos_command)


@pytest.mark.slow
def test_photo_import_is_idempotent(kithface, import_photos_command):
    kithface("model", "detector", DETECTOR_FILE)
    result = kithface(*import_photos_command)
    directories = list((kithface.home / "storage/datasets").iterdir())
    assert (result["images"], result["identities"]) == (480, 48)
    assert kithface(*import_photos_command) == result
    assert list((kithface.home / "storage/datasets").iterdir()) == directories
    assert kithface("evaluate", 1, "photos")["open_set"]["rank_1"] > 0.98


@pytest.mark.slow
def test_quantized_version_is_gated_and_trains_from_its_parent(kithface, import_photos_command):
    kithface("model", "detector", DETECTOR_FILE)
    kithface(*import_photos_command)
    lineage = kithface("model", "quantize", "photos", "--promote")
    assert (lineage["method"], lineage["parent"], lineage["champion"]) == ("int8", 1, True)
    assert lineage["space"] != kithface("audit", "model", 1)["space"]
    assert abs(lineage["comparisons"]["photos"]["change"]) < 0.01
    assert "quantised already" in kithface.get_error("model", "quantize", "photos")
    registry = ModelRegistry(Workspace.open(kithface.home))
    assert registry.load_float_model(2).encoder == registry.load_encoder(1)
    assert kithface("audit", "verify")["ok"]
    assert kithface("model", "rollback") == {"version": 1}


def test_version_that_was_not_gated_needs_a_promotion_reason(kithface, shared):
    assert kithface("model", "add", shared / "models/mobilefacenet.onnx")["version"] == 2
    assert "give a reason" in kithface.get_error("model", "promote", 2)
    assert kithface("model", "promote", 2, "--reason", "A test.") == {"version": 2}
    assert kithface("model", "rollback") == {"version": 1}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["audit", "model", 9], "no model version '9'"),
        (["audit", "model", "best"], "no model version 'best'"),
        (["onboard", "nothing"], "no data set named 'nothing'"),
        (["onboard", "crops"], "--source"),
        (["onboard", "crops", "--source", "crops"], "the same images"),
        (["train", "nothing", "--epochs", 0], "epochs must be above 0"),
        (["data", "import", "/no/such/directory", "--name", "x"], "does not exist"),
        (["model", "add", __file__], "not an ONNX model"),
        (["model", "rollback"], "replaced no other"),
        (["identify", __file__], "kithface up"),
    ],
)
def test_invalid_command_gets_one_error_message(read_only_cli, arguments, message):
    assert message in read_only_cli.get_error(*arguments)


def test_status_and_down_succeed_without_a_service(read_only_cli):
    assert read_only_cli("status")["running"] is False
    assert read_only_cli("down") == {"stopped": False}


def test_pretrained_model_lineage_names_its_file(read_only_cli):
    lineage = read_only_cli("audit", "model", 1)
    assert (lineage["parent"], lineage["method"], lineage["datasets"]) == (None, "pretrained", [])
    assert lineage["settings"]["file"] == "mobilefacenet.onnx"


@pytest.mark.parametrize(
    ("modules", "forbidden_modules"),
    [
        ("kithface_cli.main", "numpy torch ray mlflow prefect sqlalchemy pydantic"),
        (
            "kithface.adaptation.pipeline kithface.adaptation.local_executor",
            "ray mlflow prefect deepspeed sqlalchemy pydantic",
        ),
        ("serving.actors.identity_writer", "torch mlflow onnxruntime cv2 pyarrow"),
    ],
)
def test_imports_stay_light(modules, forbidden_modules):
    code = f"import sys, {', '.join(modules.split())}; print(*sys.modules)"
    loaded_modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert loaded_modules >= set(modules.split())
    assert not loaded_modules & set(forbidden_modules.split())
