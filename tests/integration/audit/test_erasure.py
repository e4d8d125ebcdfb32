"""Erasing an identity from a data set, and its interaction with backups and restores."""

import shutil
import zipfile

import pytest
from mlflow import MlflowClient

from kithface.adaptation.feature_cache import FeatureFile
from kithface.adaptation.settings import TrainingSettings
from kithface.common.storage_path import StoragePath
from kithface.datasets import shards
from kithface.datasets.erasure import delete_unreferenced_files, erase_label
from kithface.datasets.readers.face_conversion import convert_crop
from kithface.datasets.source_cache import SourceCache
from kithface.ownership import allocate_directory
from kithface.registry.registry import ModelRegistry
from kithface.store.backgrounds import ALL_CAMERAS, read_backgrounds
from kithface.store.catalog import DatasetCatalog
from kithface.store.database import open_database
from kithface.store.schedules import Schedule, ScheduleRepository
from kithface.store.tombstones import LabelErasure, Tombstone, append_tombstone
from kithface.workspace import Workspace
from tests.support.cli import CliRunner, find_files_containing
from tests.support.dataset_layouts import write_zip
from tests.support.model_versions import add_version
from tests.support.synthetic_data import create_synthetic_dataset, write_synthetic_images
from tests.support.workspace_copy import copy_workspace


@pytest.fixture(scope="module")
def backup_file(workspace, tmp_path_factory):
    file = tmp_path_factory.mktemp("backup") / "backup.zip"
    CliRunner(workspace.home)("backup", file)
    return file


@pytest.fixture
def kithface(workspace, tmp_path):
    """For a copy of the package's workspace, with its feature caches."""
    return CliRunner(copy_workspace(workspace.home, tmp_path / "copy"))


@pytest.fixture
def restored_kithface(backup_file, tmp_path):
    kithface = CliRunner(tmp_path / "restored")
    kithface("restore", backup_file)
    return kithface


def read_identity_traces(workspace, dataset_name, name):
    """Returns the name, and fragments of the identity's images and cached embeddings."""
    dataset = DatasetCatalog(workspace).get(dataset_name).dataset
    label, [shard] = dataset.read_identities().index(name), dataset.shards
    files = [FeatureFile(shard, model.space) for model in ModelRegistry(workspace).list_versions()]
    embeddings = [
        embedding.tobytes()[:32]
        for file in files
        if file.location.exists()
        for embedding in file.read()[shard.read_labels() == label]
    ]
    images = [record.image[900:930] for record in shard.read_records() if record.label == label]
    assert images and embeddings
    return [name.encode(), *images, *embeddings]


def read_class_indices(workspace, version):
    """Returns each trained identity's row in the classification head, by name."""
    return {
        name: class_index
        for domain in ModelRegistry(workspace).load_model(version).domains
        for name, class_index in zip(
            domain.exemplars.read_identities(), domain.classes, strict=True
        )
    }


def test_erase_label_rewrites_only_the_shards_of_two_labels(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_ROWS", 4)
    before = create_synthetic_dataset(StoragePath(str(tmp_path)), range(6), photos=3).dataset
    expected = {r.key: r.image for r in before.read_records() if r.label != 1}
    delete_unreferenced_files(after := erase_label(before, 1))
    assert shards.Dataset.open(before.location) == after
    assert {r.key: r.image for r in after.read_records()} == expected
    assert all(
        after.read_identities()[r.label] == f"person {r.key[0]}" for r in after.read_records()
    )
    assert set(before.shards) & set(after.shards) == {before.shards[2]}


def test_restore_to_another_directory_reproduces_the_workspace(workspace, restored_kithface):
    original = CliRunner(workspace.home)
    for command in (("model", "list"), ("data", "list"), ("audit", "dataset", "day")):
        assert restored_kithface(*command) == original(*command)
    assert restored_kithface("audit", "verify")["ok"]
    lineage = restored_kithface("audit", "model", 4)
    run = MlflowClient(lineage["mlflow_uri"]).get_run(lineage["mlflow_run_id"])
    assert run.info.artifact_uri.startswith(restored_kithface.home.as_uri())


def test_erased_identities_leave_no_data_even_after_a_restore(kithface, backup_file, tmp_path):
    workspace = Workspace.open(kithface.home)
    domain = ModelRegistry(workspace).load_model(4).domains[-1]
    trained_name = domain.exemplars.read_identities()[3]
    test_name = domain.test.read_identities()[0]
    expected_class_indices = read_class_indices(workspace, 4)
    del expected_class_indices[trained_name]
    traces = [
        *read_identity_traces(workspace, "far", trained_name),
        *read_identity_traces(workspace, "far", test_name),
    ]
    orphaned_directory = allocate_directory(workspace, "domains") / "target"
    dataset = DatasetCatalog(workspace).get("far").dataset
    shutil.copytree(dataset.location.path, orphaned_directory.path)

    def assert_erased():
        assert not find_files_containing(traces, kithface.home.rglob("*"))
        assert kithface("audit", "verify")["ok"]
        assert read_class_indices(workspace, 4) == expected_class_indices
        with open_database(workspace).connect() as connection:
            assert len(read_backgrounds(connection)[ALL_CAMERAS]) == 38
        assert kithface("data", "list")["datasets"][-1]["identities"] == 38

    trained_versions = kithface("data", "forget", "FAR", trained_name.upper())["versions"]
    assert [version["version"] for version in trained_versions] == [3, 4]
    assert kithface("data", "forget", "far", test_name)["versions"] == []
    assert_erased()
    assert "holds anyone" in kithface.get_error("data", "forget", "far", trained_name)
    photos = write_synthetic_images(tmp_path / "new", range(500, 520))
    add_version(workspace, photos, TrainingSettings(epochs=1), 4)
    kithface("restore", backup_file, "--replace")
    assert len(kithface("model", "list")["models"]) == 4
    assert_erased()


def test_interrupted_erasure_is_reported_and_completed_by_the_next(restored_kithface):
    workspace = Workspace.open(restored_kithface.home)
    dataset = DatasetCatalog(workspace).get("day").dataset
    tombstone = Tombstone("day", {dataset.location.relative: LabelErasure(dataset.digest, 100)})
    append_tombstone(open_database(workspace), tombstone, [], "a test")
    assert "interrupted" in restored_kithface.get_error("audit", "verify")
    restored_kithface("data", "forget", "day", "person 101")
    assert restored_kithface("audit", "verify")["ok"]
    assert len(DatasetCatalog(workspace).get("day").dataset.read_identities()) == 118


def test_erasure_fails_while_the_identity_could_be_imported_again(kithface, tmp_path):
    workspace = Workspace.open(kithface.home)
    watched_directory = write_synthetic_images(tmp_path / "watched", range(300, 303))
    schedule = Schedule("far", str(watched_directory), "0 2 * * *", "UTC", None, True, False)
    ScheduleRepository(open_database(workspace)).add(schedule)
    source_cache = SourceCache(workspace.ensure_directory("mirrors") / schedule.id)
    source_cache.refresh(StoragePath(str(watched_directory)), convert_crop)
    source_cache.commit()
    traces = read_identity_traces(workspace, "far", "person 301")
    command = ("data", "forget", "far", "person 301")
    assert "would bring them back" in kithface.get_error(*command)
    shutil.rmtree(watched_directory / "person 301")
    with workspace.lock_stored_data():
        assert "when it has ended" in kithface.get_error(*command)
    kithface(*command)
    assert not find_files_containing(traces, kithface.home.rglob("*"))


def test_invalid_backup_changes_nothing(kithface, backup_file, tmp_path):
    assert "--replace" in kithface.get_error("restore", backup_file)
    content = bytearray(backup_file.read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / "corrupt.zip").write_bytes(content)
    with zipfile.ZipFile(backup_file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["storage/models/../../../out"] = b"x"
    write_zip(tmp_path / "traversal", members, zipfile.ZIP_STORED)
    log_head = kithface("audit", "verify")["log_head"]
    for name in ("corrupt.zip", "traversal.zip"):
        assert "damaged" in kithface.get_error("restore", tmp_path / name, "--replace")
    assert kithface("audit", "verify")["log_head"] == log_head
    assert not (tmp_path / "out").exists()


def test_interrupted_restore_blocks_other_commands_until_repeated(kithface, backup_file):
    (kithface.home / "restoring").touch()
    shutil.rmtree(kithface.home / "storage/datasets")
    assert "interrupted" in kithface.get_error("data", "list")
    kithface("restore", backup_file)
    assert kithface("audit", "verify")["ok"]
