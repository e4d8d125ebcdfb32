"""Features are computed once for each shard and embedding space, and stored beside the shard."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from kithface.common.arrays import Embeddings
from kithface.common.storage_path import StoragePath
from kithface.datasets.decoding import decode_shard_image
from kithface.datasets.shards import Dataset, Shard
from kithface.encoders.inference import Embedder
from kithface.vision.crops import Image, flip_horizontally


@dataclass(frozen=True)
class FeatureFile:
    shard: Shard
    space: str
    is_flipped: bool = False

    @property
    def location(self) -> StoragePath:
        directory = self.shard.location.parent / "features" / self.space[:32]
        return directory / f"{'flipped-' * self.is_flipped}{self.shard.location.name}"

    def write(self, embedder: Embedder) -> None:
        """Runs the read, decode, embed and write stages in this process."""
        self.write_features(embedder.embed(self.decode_images(self.read_images())))

    def read_images(self) -> list[bytes]:
        return [record.image for record in self.shard.read_records()]

    def decode_images(self, images: Iterable[bytes]) -> list[Image]:
        faces = [decode_shard_image(self.shard, row, image) for row, image in enumerate(images)]
        return [flip_horizontally(face) for face in faces] if self.is_flipped else faces

    def write_features(self, features: Embeddings) -> None:
        column = pa.FixedSizeListArray.from_arrays(features.ravel(), features.shape[1])
        self.location.write_table(pa.table({"feature": column}))

    def read(self) -> Embeddings:
        return read_features(self.location)


def read_features(location: StoragePath) -> Embeddings:
    column = location.read_table()["feature"].chunk(0)
    return np.asarray(column.values).reshape(len(column), -1)


def list_missing_feature_files(
    space: str, *datasets: Dataset, include_flipped: bool = False
) -> list[FeatureFile]:
    files = (
        FeatureFile(shard, space, is_flipped)
        for dataset in datasets
        for shard in dataset.shards
        for is_flipped in ((False, True) if include_flipped else (False,))
    )
    return [file for file in files if not file.location.exists()]


def load_all_features(space: str, dataset: Dataset) -> Embeddings:
    """Only for data sets that fit in memory, such as test sets."""
    return np.concatenate([FeatureFile(shard, space).read() for shard in dataset.shards])
