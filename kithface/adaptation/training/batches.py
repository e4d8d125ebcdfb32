"""Reads training batches from memory-mapped shards.

Training consumes one stream of shuffled epochs. An offset into that stream is independent of the
worker count, so a run can resume with a different count.
"""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kithface.adaptation.feature_cache import FeatureFile, read_features
from kithface.adaptation.plan import HELD_OUT, TrainingPlan
from kithface.adaptation.training.collectives import ProcessGroup
from kithface.adaptation.training.step import Batch
from kithface.common.arrays import Embeddings
from kithface.common.parallel import map_in_order
from kithface.datasets.decoding import decode_shard_image
from kithface.vision import FACE_SIZE
from kithface.vision.crops import flip_horizontally

_SAMPLE_DTYPE = np.dtype([("shard", "i4"), ("row", "i4"), ("class", "i4"), ("is_replay", "?")])


class BatchLoader:
    def __init__(self, plan: TrainingPlan, cache_directory: Path) -> None:
        """Shards in an object store are first copied to `cache_directory`, for random access."""
        self._seed = plan.settings.seed
        self._shards = [shard for split in plan.splits for shard in split.dataset.shards]
        self._images: list[pa.Array] = []
        self._teacher_features: list[list[Embeddings]] = []
        sample_arrays = []
        for split in plan.splits:
            for shard in split.dataset.shards:
                table = shard.location.download_if_remote(cache_directory).read_table()
                samples = np.empty(shard.row_count, _SAMPLE_DTYPE)
                samples["shard"], samples["row"] = len(self._images), np.arange(shard.row_count)
                samples["class"] = split.classes[table["label"].to_numpy()]
                samples["is_replay"] = split.is_replay
                sample_arrays += [samples[samples["class"] != HELD_OUT]] * split.repeat_count
                self._images.append(table["image"].chunk(0))
                if plan.settings.needs_teacher:
                    files = (FeatureFile(shard, plan.teacher_space, flip) for flip in (False, True))
                    paths = (file.location.download_if_remote(cache_directory) for file in files)
                    self._teacher_features.append([read_features(path) for path in paths])
        self._samples = np.concatenate(sample_arrays)
        self._get_epoch_keys = lru_cache(2)(self._shuffle_epoch)

    def __len__(self) -> int:
        """The number of samples in an epoch."""
        return len(self._samples)

    def stream(self, offsets: range, group: ProcessGroup, thread_count: int) -> Iterator[Batch]:
        """Yields a prefetched batch of `offsets.step` samples for each of `offsets`."""
        requests = ((offset, self.select_sample_keys(offset, offsets.step)) for offset in offsets)
        return map_in_order(
            lambda request: self._read_batch(*request, group), requests, thread_count, thread_count
        )

    def select_sample_keys(self, offset: int, batch_size: int) -> NDArray[np.int64]:
        """A key is twice the sample's index, plus one if the sample is flipped."""
        epochs, indices = np.divmod(offset + np.arange(batch_size), len(self))
        return np.concatenate(
            [
                self._get_epoch_keys(int(epoch))[indices[epochs == epoch]]
                for epoch in np.unique(epochs)
            ]
        )

    def _shuffle_epoch(self, epoch: int) -> NDArray[np.int64]:
        rng = np.random.default_rng((self._seed, epoch))
        return 2 * rng.permutation(len(self)) + rng.integers(2, size=len(self))

    def _read_batch(self, offset: int, keys: NDArray[np.int64], group: ProcessGroup) -> Batch:
        samples = self._samples[keys // 2]
        addresses = np.stack([samples["shard"], samples["row"], keys % 2], 1)
        local_addresses = np.split(addresses, group.size)[group.rank].tolist()
        faces = np.empty((len(local_addresses), FACE_SIZE, FACE_SIZE, 3), np.uint8)
        for index, (shard, row, flip) in enumerate(local_addresses):
            face = decode_shard_image(self._shards[shard], row, self._images[shard][row].as_py())
            faces[index] = flip_horizontally(face) if flip else face
        teacher_features = None
        if self._teacher_features:
            teacher_features = np.stack(
                [self._teacher_features[shard][flip][row] for shard, row, flip in addresses]
            )
        classes = samples["class"].astype(np.int64)
        return Batch(offset, faces, classes, samples["is_replay"].copy(), teacher_features)
