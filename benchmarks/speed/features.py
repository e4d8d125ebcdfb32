"""SFace's features through warmed-up Ray Data, against one onnxruntime session on all cores."""

import os
import secrets
import shutil
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.speed import Row, time_alternately
from kithface.adaptation.feature_cache import (
    list_missing_feature_files,
    load_all_features,
)
from kithface.common.onnx_session import open_session
from kithface.common.progress import ignore_progress
from kithface.datasets.shards import SHARD_ROWS, Record, write_dataset
from kithface.encoders.inference import to_nchw_float
from kithface.encoders.loading import load_encoder
from kithface.vision.crops import decode_face
from kithface.workspace import Workspace
from kithface_cli.runtime import environment
from kithface_cli.runtime.ray_cluster import start_local_ray
from tests.support.shared_data import ENCODER_FILE, read_people

BATCH_SIZE = 16


def measure_rows():
    encoder = load_encoder(ENCODER_FILE)
    all_images = (
        image for photos in read_people("lfw-aligned.zip").values() for image in photos.values()
    )
    images, expected = list(islice(all_images, SHARD_ROWS + 500)), []
    session = open_session(encoder.onnx, intra_op_num_threads=os.cpu_count())

    def run_baseline():
        expected.clear()
        for start in range(0, len(images), BATCH_SIZE):
            faces = np.stack([decode_face(image) for image in images[start : start + BATCH_SIZE]])
            pixels = to_nchw_float(faces)
            expected.extend(session.run(None, {session.get_inputs()[0].name: pixels})[0])

    with tempfile.TemporaryDirectory() as home:
        environment.configure_process_environment(workspace := Workspace.open(Path(home)))
        records = (Record(0, "", image) for image in images)
        dataset = write_dataset(workspace.storage / "faces", ["anyone"], records)
        with start_local_ray(workspace, secrets.token_hex(32)):
            from ray_jobs.executor import RayExecutor

            executor = RayExecutor(1, 0, ignore_progress)

            def run_ray_data():
                shutil.rmtree((dataset.location / "features").path, ignore_errors=True)
                files = list_missing_feature_files(encoder.space, dataset)
                executor.extract_features(encoder, files)

            run_ray_data()
            durations = time_alternately(run_baseline, run_ray_data, rounds=1)
        error = np.abs(load_all_features(encoder.space, dataset) - expected).max()
    yield Row(
        "Features through Ray Data", *durations, "s", f"{len(images):,} faces; within {error:.0e}"
    )
