"""FAwF on one core: the time to the accuracy that the paper's recipe reaches in five epochs."""

import sys
import tempfile
import time
from pathlib import Path

import torch

from benchmarks.domains import compute_tars, write_domains
from benchmarks.speed import Row, paper_loop
from kithface.adaptation.local_executor import LocalExecutor
from kithface.adaptation.model import ModelBundle
from kithface.adaptation.pipeline import run_preparation
from kithface.adaptation.settings import TrainingSettings
from kithface.adaptation.training.batches import BatchLoader
from kithface.adaptation.training.collectives import ProcessGroup
from kithface.common.storage_path import StoragePath
from kithface.datasets.shards import NamedDataset
from kithface.encoders.loading import load_encoder
from tests.support.shared_data import SHARED_DIRECTORY
from tests.support.training_jobs import create_job

EPOCHS, BATCH_SIZE = 5, 32
SOURCE_TOLERANCE = 0.2
SHORT_RUN_LEARNING_RATE = 0.015
"""Of 0.006, 0.015 and 0.03, the best on the validation identities after two epochs."""


def measure_rows():
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    parent = ModelBundle(load_encoder(SHARED_DIRECTORY / "models/mobilefacenet.onnx"))
    executor = LocalExecutor(thread_count=1)
    with tempfile.TemporaryDirectory() as scratch:
        directory = StoragePath(scratch)
        all_domains = write_domains(directory, use_validation_split=False)
        domains = {name: all_domains[name] for name in ("LFW", "Low resolution")}
        source, target = (NamedDataset(name, splits[0]) for name, splits in domains.items())

        def prepare_plan(name, **overrides):
            settings = TrainingSettings(test_share=0, **overrides)
            job = create_job(parent, target, source, settings, directory / name)
            return run_preparation(job, executor).plan

        # Both implementations need exemplars and prototypes, so those features are not timed.
        plan = prepare_plan("paper", anchor=0, rehearsal=0, distillation=0)
        start_time, loader = time.process_time(), BatchLoader(plan, Path(scratch))
        offsets = range(0, EPOCHS * len(loader), BATCH_SIZE)
        batches, head = loader.stream(offsets, ProcessGroup(), 1), plan.initial_weights.read_head()
        network = paper_loop.train(
            parent.encoder, head, plan.old_class_count, batches, len(offsets)
        )
        baseline_seconds = time.process_time() - start_time
        baseline_tars = compute_tars(network.export(), domains, executor)

        title = "FAwF on a CPU"
        for epochs in range(2, EPOCHS + 1):
            for cached_file in Path(scratch).rglob("flipped-*"):
                cached_file.unlink()
            start_time = time.process_time()
            plan = prepare_plan(f"{epochs}", epochs=epochs, learning_rate=SHORT_RUN_LEARNING_RATE)
            executor.train(plan)
            seconds = time.process_time() - start_time
            tars = compute_tars(plan.result.read_encoder(), domains, executor)
            print(f"{epochs} epochs: {seconds:.0f} CPU s, {tars}", file=sys.stderr, flush=True)
            if tars[0] >= baseline_tars[0] - SOURCE_TOLERANCE and tars[1] >= baseline_tars[1]:
                break
        else:
            title += ", WITHOUT reaching the baseline's accuracy"
    note = "LFW and low resolution: {:.1f} and {:.1f}; in {} epochs, {:.1f} and {:.1f}"
    yield Row(title, baseline_seconds, seconds, "CPU s", note.format(*baseline_tars, epochs, *tars))
