"""Measures batch loading from shards, and RecordIO import. Both read from the page cache."""

import os
import shutil
import tempfile
from itertools import count, cycle, islice
from pathlib import Path

import cv2
import numpy as np
from torch.utils.data import DataLoader

from benchmarks.speed import Row, time_alternately
from kithface.adaptation.plan import TrainingPlan, TrainingSplit
from kithface.adaptation.settings import TrainingSettings
from kithface.adaptation.training.batches import BatchLoader
from kithface.adaptation.training.collectives import ProcessGroup
from kithface.common.storage_path import StoragePath
from kithface.datasets.importer import import_dataset
from tests.support.dataset_layouts import write_directory
from tests.support.recordio_writer import write_recordio
from tests.support.shared_data import read_people, write_people_dataset

BATCH_SIZE, RECORD_COUNT, CPU_COUNT = 128, 200_000, os.cpu_count()


class ImageDirectoryDataset:
    def __init__(self, directory):
        people = enumerate(sorted(directory.iterdir()))
        self._files = [(str(file), label) for label, person in people for file in person.iterdir()]

    def __len__(self):
        return len(self._files)

    def __getitem__(self, index):
        file, label = self._files[index]
        face = cv2.imread(file, cv2.IMREAD_COLOR_RGB)
        return cv2.flip(face, 1) if np.random.random() < 0.5 else face, label


def measure_rows():
    people = read_people("lfw-aligned.zip")
    files = {f"{name}/{file}": image for name in people for file, image in people[name].items()}
    with tempfile.TemporaryDirectory() as scratch_directory:
        yield measure_batch_loading(people, files, Path(scratch_directory))
        yield measure_recordio_import(files, Path(scratch_directory))


def measure_batch_loading(people, files, scratch_directory):
    photos = ImageDirectoryDataset(write_directory(scratch_directory / "photos", files))
    worker_options = {"persistent_workers": True, "multiprocessing_context": "fork"}
    loader = DataLoader(photos, BATCH_SIZE, shuffle=True, num_workers=CPU_COUNT, **worker_options)
    dataset = write_people_dataset(people, StoragePath(str(scratch_directory), "shards"))
    splits = (TrainingSplit(dataset, np.arange(len(people))),)
    batches = BatchLoader(
        TrainingPlan(dataset.location, TrainingSettings.from_method("base"), splits, 0, ""),
        scratch_directory,
    )
    times = time_alternately(
        lambda: sum(1 for _ in loader),
        lambda: sum(
            1 for _ in batches.stream(range(0, len(files), BATCH_SIZE), ProcessGroup(), CPU_COUNT)
        ),
        rounds=5,
    )
    return Row("Reading, decoding and batching", *times, "s", f"{len(files):,} faces")


def measure_recordio_import(files, scratch_directory):
    source, counter = scratch_directory / "train.rec", count()
    images = enumerate(islice(cycle(files.values()), RECORD_COUNT))
    write_recordio(source, ((index // 50, image) for index, image in images))
    os.sync()
    times = time_alternately(
        lambda: shutil.copy(source, scratch_directory / f"{next(counter)}.rec"),
        lambda: import_dataset(
            source, StoragePath(str(scratch_directory), f"{next(counter)}"), detector=None
        ),
    )
    return Row(
        "RecordIO import",
        *times,
        "s",
        f"{RECORD_COUNT:,} records, {source.stat().st_size >> 20} MiB",
    )
