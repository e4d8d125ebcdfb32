"""Times an MS1M-sized onboarding on two Ray nodes, with synthetic faces and a tiny encoder.

    python -m benchmarks.scale [RECORDS:IDENTITIES ...]

Each size runs in a separate process, to measure its peak memory. The source is RecordIO; the
target is 2,000 more faces, on which FAwF takes about 100 steps.
"""

import json
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

from kithface.adaptation import steps
from kithface.adaptation.assessment import evaluate_and_gate
from kithface.adaptation.feature_cache import list_missing_feature_files
from kithface.adaptation.model import ModelBundle
from kithface.adaptation.pipeline import run_pipeline
from kithface.adaptation.preparation.holdout import MAX_TEST_IDENTITIES
from kithface.adaptation.settings import TrainingSettings
from kithface.common.progress import ignore_progress
from kithface.datasets.synthetic.faces import draw_face
from kithface.operations.dataset_import import add_dataset
from kithface.store.catalog import DatasetCatalog
from kithface.vision.crops import encode_face
from tests.support.ray_nodes import find_training_workers, start_two_nodes
from tests.support.recordio_writer import write_recordio
from tests.support.synthetic_data import create_synthetic_dataset, create_tiny_encoder
from tests.support.training_jobs import create_job

DEFAULT_SIZES = ["50000:9343", "500000:93431"]
STEP_COUNT, BATCH_SIZE = 100, 64
TARGET_TRAINING_IMAGES = 1500
STEP_TITLES = {
    steps.add_source_domain: "Prototypes and exemplars",
    steps.prepare_training_run: "Overlap and teacher features",
    steps.train_model: f"Starting workers, and {STEP_COUNT} steps",
    steps.finalize_model: "The target's exemplars",
    evaluate_and_gate: "Evaluation",
}


def write_source(path, record_count, identity_count):
    """Rendering every face would take longer than the benchmark, so 5,000 images repeat."""
    images = [encode_face(draw_face(person_id, 0)) for person_id in range(5000)]
    labels = np.sort(np.arange(record_count) % identity_count).tolist()
    indices = np.random.default_rng(0).integers(len(images), size=record_count).tolist()
    write_recordio(path, zip(labels, (images[index] for index in indices), strict=True))


@contextmanager
def monitor_resources(measurements):
    """Samples the driver's memory, and the nodes on which training workers run."""
    stop_event, node_ids, private_bytes = threading.Event(), set(), [0]

    def sample_resources():
        while not stop_event.wait(0.1):
            memory = psutil.Process().memory_info()
            private_bytes.append(memory.rss - memory.shared)
            node_ids.update(find_training_workers().values())

    sampler = threading.Thread(target=sample_resources)
    sampler.start()
    try:
        yield
    finally:
        stop_event.set()
        sampler.join()
    measurements["Driver's peak private memory, MB"] = round(max(private_bytes) / 1e6)
    measurements["Nodes with a training worker"] = len(node_ids)


def measure_onboarding(record_count, identity_count, directory):
    measurements = {}

    @contextmanager
    def measure_time(title):
        start_time = time.perf_counter()
        yield
        measurements[f"{title}, s"] = round(time.perf_counter() - start_time, 1)

    def run_step(step, *args):
        with measure_time(STEP_TITLES[step]):
            return step(*args)

    write_source(directory / "train.rec", record_count, identity_count)
    with start_two_nodes(directory / "workspace") as nodes:
        from ray_jobs.executor import RayExecutor

        executor, encoder = RayExecutor(2, 600, ignore_progress), create_tiny_encoder()
        storage, catalog = nodes.workspace.storage, DatasetCatalog(nodes.workspace)
        target = create_synthetic_dataset(storage / "target", range(10**6, 10**6 + 500))
        exemplar_count = identity_count - min(MAX_TEST_IDENTITIES, identity_count // 4)
        epochs = STEP_COUNT * BATCH_SIZE / (exemplar_count + TARGET_TRAINING_IMAGES)
        settings = TrainingSettings(batch_size=BATCH_SIZE, negatives=0.1, epochs=epochs)
        warmup_files = list_missing_feature_files(
            encoder.space, target.dataset, include_flipped=True
        )
        executor.extract_features(encoder, warmup_files)
        with monitor_resources(measurements):
            with measure_time("Import"):
                add_dataset(
                    nodes.workspace, directory / "train.rec", "source", True, ignore_progress
                )
            source = catalog.get("source")
            with measure_time("Features"):
                files = list_missing_feature_files(encoder.space, source.dataset)
                executor.extract_features(encoder, files)
            job = create_job(ModelBundle(encoder), target, source, settings, storage)
            model = run_pipeline(job, executor, run_step).model
        measurements["Exemplars"] = model.domains[0].exemplars.image_count
        measurements["Classes"] = model.class_count
    return measurements


def main():
    if sys.argv[1:2] == ["--child"]:
        with tempfile.TemporaryDirectory() as directory:
            measurements = measure_onboarding(*map(int, sys.argv[2].split(":")), Path(directory))
        print(json.dumps(measurements))
        return
    sizes = sys.argv[1:] or DEFAULT_SIZES
    command = [sys.executable, "-m", "benchmarks.scale", "--child"]
    outputs = (subprocess.check_output([*command, size]) for size in sizes)
    runs = [json.loads(output.splitlines()[-1]) for output in outputs]
    print(f"| Records:identities | {' | '.join(sizes)} |\n|{' --- |' * (len(sizes) + 1)}")
    for title in runs[0]:
        print(f"| {title} | {' | '.join(f'{run[title]:,}' for run in runs)} |")


if __name__ == "__main__":
    main()
