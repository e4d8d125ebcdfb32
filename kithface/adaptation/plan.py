"""The input of a training worker. Weights are exchanged through the run directory."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from kithface.adaptation.settings import TrainingSettings
from kithface.common.arrays import Embeddings
from kithface.common.storage_path import StoragePath
from kithface.datasets.shards import Dataset
from kithface.encoders.encoder import Encoder

HELD_OUT = -1
_ENCODER_FILENAME = "encoder.onnx"
_HEAD_FILENAME = "head.safetensors"
_HISTORY_FILENAME = "history.json"


class TrainingSplit(NamedTuple):
    dataset: Dataset
    classes: NDArray[np.int64]
    """For each label of `dataset`, a row of the head, or `HELD_OUT`."""
    is_replay: bool = False
    repeat_count: int = 1


class TrainingProgress(NamedTuple):
    """Stored as a JSON array, so the field order is fixed. Counts are of training samples."""

    seen: int
    total: int
    loss: float
    """The mean over the last few steps."""


@dataclass(frozen=True)
class StoredWeights:
    directory: StoragePath

    def exists(self) -> bool:
        return (self.directory / _HEAD_FILENAME).exists()

    def write(self, encoder: Encoder, head: Embeddings) -> None:
        (self.directory / _ENCODER_FILENAME).write_bytes(encoder.onnx)
        (self.directory / _HEAD_FILENAME).write_bytes(safetensors.numpy.save({"head": head}))

    def read_encoder(self) -> Encoder:
        return Encoder.from_onnx((self.directory / _ENCODER_FILENAME).read_bytes())

    def read_head(self) -> Embeddings:
        return safetensors.numpy.load((self.directory / _HEAD_FILENAME).read_bytes())["head"]


@dataclass(frozen=True)
class TrainingPlan:
    directory: StoragePath
    settings: TrainingSettings
    splits: tuple[TrainingSplit, ...]
    old_class_count: int
    """The number of leading head rows that the teacher also has."""
    teacher_space: str

    @property
    def initial_weights(self) -> StoredWeights:
        return StoredWeights(self.directory / "start")

    @property
    def result(self) -> StoredWeights:
        return StoredWeights(self.directory / "result")


def write_history(directory: StoragePath, history: Iterable[TrainingProgress]) -> None:
    (directory / _HISTORY_FILENAME).write_bytes(json.dumps(list(history)).encode())


def read_history(directory: StoragePath) -> list[TrainingProgress]:
    file = directory / _HISTORY_FILENAME
    rows = json.loads(file.read_bytes()) if file.exists() else []
    return [TrainingProgress(*row) for row in rows]
