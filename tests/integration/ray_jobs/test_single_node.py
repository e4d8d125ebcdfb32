"""Ray Data and one short Ray Train run on Kithface's embedded Ray, against `LocalExecutor`."""

import os
import secrets
from pathlib import Path

import pytest

from kithface.adaptation.local_executor import LocalExecutor
from kithface.adaptation.plan import read_history
from kithface.adaptation.settings import TrainingSettings
from kithface.common.storage_path import StoragePath
from kithface.ownership import remove_written_files
from kithface.workspace import Workspace
from kithface_cli.runtime.environment import configure_process_environment
from kithface_cli.runtime.ray_cluster import start_local_ray
from ray_jobs.train.checkpoints import find_latest_checkpoint
from tests.support.training_jobs import assert_same_training, prepare_small_plan

SETTINGS = TrainingSettings(epochs=3, batch_size=16, negatives=0.7, learning_rate=1e-3)


def train_on_embedded_ray(home):
    workspace, events = Workspace.open(home), []
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[3])
    configure_process_environment(workspace)
    with start_local_ray(workspace, secrets.token_hex(32)):
        from ray_jobs.executor import RayExecutor
        from ray_jobs.resources import ClusterResources

        worker_count = min(2, ClusterResources.from_cluster().resolve_worker_count(None))
        executor = RayExecutor(worker_count, 0, lambda *event: events.append(event))
        plan = prepare_small_plan(SETTINGS, workspace.storage, executor)
        executor.train(plan)
    return plan, events


@pytest.fixture(scope="module")
def ray_run(run_in_subprocess, tmp_path_factory):
    return run_in_subprocess(train_on_embedded_ray, tmp_path_factory.mktemp("workspace"))


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    directory = StoragePath(str(tmp_path_factory.mktemp("reference")))
    plan = prepare_small_plan(SETTINGS, directory, LocalExecutor())
    LocalExecutor().train(plan)
    return plan


def read_feature_files(plan):
    files = (file for file in plan.directory.parent.list_files() if "/features/" in file.relative)
    return {file.relative: file.read_bytes() for file in files}


def test_ray_data_writes_the_same_feature_files(ray_run, reference):
    plan, _ = ray_run
    expected_files = read_feature_files(reference)
    assert any("flipped-" in path for path in expected_files)
    assert read_feature_files(plan) == expected_files


def test_ray_train_matches_one_process(ray_run, reference):
    plan, _ = ray_run
    assert_same_training(plan, reference)


def test_reports_reach_the_progress_callback(ray_run):
    plan, events = ray_run
    training_events = [(done, total) for stage, done, total in events if "Training on" in stage]
    assert training_events == [(0, 0), *(row[:2] for row in read_history(plan.directory))]


def test_only_the_last_checkpoint_remains(ray_run):
    plan, _ = ray_run
    [file] = [f for f in plan.directory.list_files() if f.name == "checkpoint.safetensors"]
    assert find_latest_checkpoint(plan.directory) == file.parent
    assert read_history(file.parent) == read_history(plan.directory)


def test_cleanup_recognizes_every_file_of_the_run(ray_run, tmp_path):
    plan, _ = ray_run
    copy = Path(plan.directory.path).copy(tmp_path / "run")
    remove_written_files(StoragePath(str(tmp_path), "run"))
    assert not copy.exists()
