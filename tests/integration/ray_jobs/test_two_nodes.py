"""Ray Data, Ray Train and DeepSpeed on two nodes and with faults, against `LocalExecutor`."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.numpy
from onnx import numpy_helper

from kithface.adaptation.feature_cache import list_missing_feature_files
from kithface.adaptation.local_executor import LocalExecutor
from kithface.adaptation.plan import TrainingPlan, TrainingSplit, read_history, write_history
from kithface.adaptation.preparation.prototypes import compute_class_statistics
from kithface.adaptation.settings import TrainingSettings
from kithface.adaptation.training.batches import BatchLoader
from kithface.common.progress import ignore_progress
from kithface.common.storage_path import StoragePath
from kithface.datasets.readers.face_conversion import convert_crop
from kithface.datasets.shards import Record, write_dataset
from kithface.datasets.source_cache import SourceCache
from kithface.datasets.synthetic.faces import draw_face
from kithface.encoders.encoder import Encoder
from kithface.encoders.inference import Embedder
from kithface.errors import KithfaceError
from kithface.ownership import remove_written_files
from kithface.vision.crops import encode_face
from ray_jobs.train.checkpoints import TENSORS_FILENAME, find_latest_checkpoint
from tests.support.ray_nodes import find_training_workers
from tests.support.servers import wait_until
from tests.support.synthetic_data import create_synthetic_dataset, create_tiny_encoder
from tests.support.training_jobs import assert_same_training, prepare_small_plan

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("ray_nodes")]

SETTINGS = TrainingSettings(epochs=24, batch_size=16, negatives=0.7, learning_rate=1e-3)


def create_executor(worker_count=2, checkpoint_seconds=0, progress=ignore_progress):
    from ray_jobs.executor import RayExecutor

    return RayExecutor(worker_count, checkpoint_seconds, progress)


def read_latest_checkpoint(plan):
    """Returns None if Ray deletes the checkpoint meanwhile, since a newer one exists."""
    try:
        return (find_latest_checkpoint(plan.directory) / TENSORS_FILENAME).read_bytes()
    except OSError:
        return None


@pytest.fixture
def directory(tmp_path):
    return StoragePath(str(tmp_path))


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    directory = StoragePath(str(tmp_path_factory.mktemp("reference")))
    plan = prepare_small_plan(SETTINGS, directory, LocalExecutor())
    LocalExecutor().train(plan)
    return plan


@pytest.fixture(scope="module")
def fault_injected_run(ray_nodes, bucket):
    """A run in an object store that loses a worker, and later a node."""
    plan, reported_counts = prepare_small_plan(SETTINGS, bucket / "faults", create_executor()), []
    executor = create_executor(progress=lambda stage, done, total: reported_counts.append(done))

    def wait_for_checkpoint():
        count = len(reported_counts)
        wait_until(lambda: any(reported_counts[count:]) or training.done(), 240)

    with ThreadPoolExecutor() as pool:
        training = pool.submit(executor.train, plan)
        wait_for_checkpoint()
        first_workers = find_training_workers()
        os.kill(max(first_workers), signal.SIGKILL)
        assert not plan.result.exists()
        early_checkpoint = wait_until(lambda: read_latest_checkpoint(plan))
        wait_until(lambda: len(find_training_workers().keys() - first_workers.keys()) == 2, 240)
        wait_for_checkpoint()
        ray_nodes.kill_second_node()
        assert not plan.result.exists()
        ray_nodes.add_second_node()
        training.result()
    return plan, first_workers, early_checkpoint, reported_counts


@pytest.fixture
def add_gpu_node(ray_nodes):
    """The node only declares a GPU."""
    from ray_jobs.resources import ClusterResources

    cluster, nodes = ray_nodes.cluster, []
    yield lambda: nodes.append(
        cluster.add_node(node_ip_address="127.0.0.3", num_cpus=1, num_gpus=1)
    )
    for node in nodes:
        cluster.remove_node(node)
    wait_until(lambda: ClusterResources.from_cluster().gpu_count == 0)


def test_ray_data_prepares_the_same_plan_as_one_process(fault_injected_run, reference):
    plan, *_ = fault_injected_run
    assert [s.dataset.digest for s in plan.splits] == [s.dataset.digest for s in reference.splits]
    np.testing.assert_allclose(
        plan.initial_weights.read_head(), reference.initial_weights.read_head(), atol=1e-6
    )


def test_training_resumes_after_a_worker_and_a_node_are_killed(fault_injected_run, reference):
    plan, first_workers, _, reported_counts = fault_injected_run
    assert len(set(first_workers.values())) == 2
    assert reported_counts == sorted(set(reported_counts))
    assert_same_training(plan, reference)


def test_a_two_worker_checkpoint_in_the_0_1_0_layout_resumes_on_one_worker(
    fault_injected_run, reference, directory
):
    original, _, early_checkpoint, _ = fault_injected_run
    plan = replace(original, directory=directory)
    # Training from these initial weights would give a different result.
    head = original.initial_weights.read_head()
    head[plan.old_class_count :] *= -1
    plan.initial_weights.write(original.initial_weights.read_encoder(), head)
    (directory / "checkpoint.safetensors").write_bytes(early_checkpoint)
    write_history(directory, read_history(original.directory))
    create_executor(worker_count=1, checkpoint_seconds=600).train(plan)
    assert_same_training(plan, reference)


def test_more_workers_than_cores_are_rejected(reference, directory):
    with pytest.raises(KithfaceError, match="1 to 2 workers"):
        create_executor(worker_count=3).train(replace(reference, directory=directory))


def test_request_gpus_waits_for_the_cluster_to_scale_up(add_gpu_node):
    import ray

    from ray_jobs.resources import ClusterResources, request_gpus

    def is_request_pending():
        groups = ray.util.placement_group_table().values()
        return any(g["state"] == "PENDING" and g["bundles"] == {0: {"GPU": 1}} for g in groups)

    with ThreadPoolExecutor() as pool:
        request = pool.submit(request_gpus, 1)
        wait_until(is_request_pending)
        add_gpu_node()
        request.result()
    assert ClusterResources.from_cluster().resolve_worker_count(None) == 1
    wait_until(lambda: ray.available_resources().get("GPU") == 1)


def test_separate_decode_tasks_and_an_embed_actor_write_the_same_files(add_gpu_node, directory):
    from ray_jobs.data import extract_features
    from ray_jobs.resources import ClusterResources

    class ResourcesWithoutCuda(ClusterResources):
        device = "cpu"

    add_gpu_node()
    encoder = create_tiny_encoder()
    dataset = create_synthetic_dataset(directory, range(10)).dataset
    files = list_missing_feature_files(encoder.space, dataset, include_flipped=True)
    extract_features(encoder, files, ResourcesWithoutCuda((1,), 1), ignore_progress)
    contents = [file.location.read_bytes() for file in files]
    LocalExecutor().extract_features(encoder, files)
    assert contents == [file.location.read_bytes() for file in files]


def test_a_damaged_image_raises_a_kithface_error(directory):
    dataset = write_dataset(directory, ["ada"], [Record(0, "ada/1.jpg", b"junk")])
    with pytest.raises(KithfaceError, match=r"^A stored face is damaged"):
        compute_class_statistics(dataset, create_tiny_encoder(), create_executor())


def test_an_error_in_one_worker_stops_the_run_and_keeps_its_checkpoint(directory, tmp_path):
    face, reported_counts = encode_face(draw_face(0, 0)), []
    settings = TrainingSettings.from_method("base", epochs=1, batch_size=4)

    def create_plan(name, images):
        records = (Record(row % 2, f"{row % 2}/{row}", image) for row, image in enumerate(images))
        split = TrainingSplit(write_dataset(directory / name, ["0", "1"], records), np.arange(2))
        return TrainingPlan(directory / "run", settings, (split,), 0, "")

    def train(plan, worker_count, checkpoint_seconds):
        reported_counts.clear()
        create_executor(
            worker_count, checkpoint_seconds, lambda _, done, total: reported_counts.append(done)
        ).train(plan)

    def read_samples_seen():
        return safetensors.numpy.load(read_latest_checkpoint(plan))["seen"]

    loader = BatchLoader(create_plan("valid", [face] * 200), tmp_path)
    last_row = int(loader.select_sample_keys(199, 1)[0] // 2)
    plan = create_plan("damaged", [b"junk" if row == last_row else face for row in range(200)])
    head = np.eye(2, Embedder(create_tiny_encoder()).dimension, dtype=np.float32)
    plan.initial_weights.write(create_tiny_encoder(), head)
    with pytest.raises(KithfaceError, match=r"^A stored face is damaged") as error:
        train(plan, 2, 0)
    assert f"record {last_row % 2}/{last_row}" in str(error.value)
    assert read_samples_seen() == 160

    plan = create_plan("repaired", [face] * 200)
    train(plan, 1, 600)
    # The last step is always saved, so a failure in the export loses no training.
    assert (reported_counts, read_samples_seen()) == ([0, 200], 200)
    (tmp_path / "run/result/head.safetensors").unlink()
    train(plan, 1, 0)
    assert (reported_counts, plan.result.exists()) == ([0], True)

    remove_written_files(plan.directory)
    assert not Path(plan.directory.path).exists()


def test_an_encoder_that_cannot_be_exported_fails_before_the_first_step(reference, directory):
    weights = reference.initial_weights
    model = onnx.load_from_string(weights.read_encoder().onnx)
    kernel = next(tensor for tensor in model.graph.initializer if len(tensor.dims) == 4)
    kernel.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(kernel) * np.nan, kernel.name))
    plan = replace(reference, directory=directory)
    plan.initial_weights.write(Encoder.from_onnx(model.SerializeToString()), weights.read_head())
    with pytest.raises(KithfaceError, match="exported encoder"):
        create_executor(worker_count=1).train(plan)
    assert (read_history(directory), find_latest_checkpoint(directory)) == ([], None)
    assert plan.initial_weights.exists()


def test_a_source_cache_refreshes_from_a_bucket(bucket, tmp_path):
    face = encode_face(draw_face(0, 0))
    (bucket / "watched/Ada/1.jpg").write_bytes(face)
    cache = SourceCache(tmp_path)
    assert cache.refresh(bucket / "watched", convert_crop)
    assert (cache.faces_directory / "Ada/1.jpg").read_bytes() == face
    assert not cache.refresh(bucket / "watched", convert_crop)
