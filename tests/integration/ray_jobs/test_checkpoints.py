import pytest

from kithface.common.storage_path import StoragePath
from ray_jobs.train import checkpoints


@pytest.fixture
def run_directory(tmp_path):
    return StoragePath(str(tmp_path), "run")


def write_checkpoint(run_directory, samples_seen, filename=checkpoints.TENSORS_FILENAME):
    launch_directory = checkpoints.allocate_launch_directory(run_directory)
    directory = checkpoints.locate_checkpoint(launch_directory, samples_seen)
    (directory / filename).write_bytes(b"")
    return directory


def test_only_the_latest_complete_checkpoint_is_kept(run_directory):
    write_checkpoint(run_directory, 960)
    latest = write_checkpoint(run_directory, 1280)
    write_checkpoint(run_directory, 1600, "history.json")
    assert checkpoints.find_latest_checkpoint(run_directory) == latest
    checkpoints.remove_superseded_launches(run_directory, latest)
    assert run_directory.list_files() == [latest / checkpoints.TENSORS_FILENAME]


def test_a_checkpoint_of_version_0_1_0_is_used_until_a_newer_one_exists(run_directory):
    assert checkpoints.find_latest_checkpoint(run_directory) is None
    (run_directory / "checkpoint.safetensors").write_bytes(b"")
    checkpoints.remove_superseded_launches(run_directory, run_directory)
    assert checkpoints.find_latest_checkpoint(run_directory) == run_directory
    latest = write_checkpoint(run_directory, 320)
    assert checkpoints.find_latest_checkpoint(run_directory) == latest
