"""Two workspaces and a user's own files in one KITHFACE_STORAGE."""

import uuid
import zipfile

import pytest

from tests.support.cli import CliRunner
from tests.support.dataset_layouts import write_directory
from tests.support.servers import wait_until
from tests.support.synthetic_data import write_synthetic_images

USER_FILES = dict.fromkeys(
    (
        "runs/experiment/checkpoint.safetensors",
        f"runs/{uuid.UUID(int=1).hex}/history.json",
        "datasets/imagenet/manifest.json",
        f"datasets/{uuid.UUID(int=2).hex}/shard-00000.arrow",
        "domains/example.org/zone/records.txt",
        "models/resnet/encoder.onnx",
    ),
    b"user data",
)


def read_files(directory):
    files = (file for file in directory.rglob("*") if file.is_file())
    return {str(file.relative_to(directory)): file.read_bytes() for file in files}


@pytest.fixture
def storage(tmp_path):
    return write_directory(tmp_path / "storage", USER_FILES)


@pytest.fixture
def create_workspace(storage, tmp_path):
    def create(name, person_ids=None):
        kithface = CliRunner(tmp_path / name, KITHFACE_STORAGE=str(storage))
        if person_ids:
            photos = write_synthetic_images(tmp_path / f"{name}-{len(person_ids)}", person_ids, 2)
            kithface("data", "import", photos, "--name", "staff", "--aligned")
        return kithface

    return create


def test_data_forget_deletes_only_its_own_files(storage, create_workspace):
    create_workspace("other", range(3))
    expected = read_files(storage)
    kithface = create_workspace("own", range(10, 13))
    [manifest] = {name for name in read_files(storage) if "manifest" in name} - expected.keys()
    expected |= (notes := {manifest.replace("manifest.json", "notes.txt"): b"user data"})
    write_directory(storage, notes)
    kithface("data", "forget", "staff", "person 10")
    assert expected.items() <= read_files(storage).items()
    assert not [content for content in read_files(storage).values() if b"person 10" in content]


@pytest.mark.slow
def test_data_forget_deletes_the_files_of_its_own_killed_import(storage, create_workspace, shared):
    kithface = create_workspace("own", range(3))
    registered_directories = set(storage.glob("datasets/*"))
    source, shard_glob = shared / "data/lfw-aligned.zip", "datasets/*/*.arrow"
    with kithface.start("data", "import", source, "--name", "killed", "--aligned") as child:
        wait_until(lambda: {f.parent for f in storage.glob(shard_glob)} - registered_directories)
        child.kill()
    kithface("data", "forget", "staff", "person 0")
    assert set(storage.glob("datasets/*")) == registered_directories


@pytest.mark.slow
def test_backup_and_restore_touch_only_their_own_files(
    storage, create_workspace, encoder_file, tmp_path
):
    create_workspace("other", range(3))("model", "add", encoder_file)
    other_files, backup_file = read_files(storage), tmp_path / "backup.zip"
    kithface = create_workspace("own", range(10, 13))
    kithface("model", "add", encoder_file)
    kithface("backup", backup_file)
    expected = read_files(storage)
    kithface("model", "add", encoder_file)
    create_workspace("other", range(4))
    expected |= {k: v for k, v in read_files(storage).items() if k.startswith("datasets/")}

    kithface("restore", backup_file, "--replace")
    assert read_files(storage) == expected
    assert kithface("audit", "verify")["ok"]
    with zipfile.ZipFile(backup_file) as archive:
        assert not {name.removeprefix("storage/") for name in archive.namelist()} & {*other_files}
    assert "another workspace" in create_workspace("clone").get_error(
        "restore", backup_file, "--replace"
    )
    assert read_files(storage) == expected


def test_user_file_at_the_detector_path_is_not_replaced(storage, create_workspace, shared):
    write_directory(storage, {"models/detector.onnx": b"user data"})
    detector = shared / "models/face_detection_yunet_2023mar.onnx"
    assert "did not write it" in create_workspace("own").get_error("model", "detector", detector)
    assert (storage / "models/detector.onnx").read_bytes() == b"user data"
