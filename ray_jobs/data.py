"""Ray Data jobs over shards. Workers read the shards, so no image passes through the driver."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import ray.data
from ray.data.block import BlockMetadata

from kithface.adaptation.executor import ColumnBatch, ShardFunction
from kithface.adaptation.feature_cache import FeatureFile
from kithface.common.progress import ProgressCallback
from kithface.encoders.encoder import Encoder
from kithface.encoders.inference import Embedder
from kithface.vision import FACE_SIZE
from ray_jobs.errors import unwrap_remote_errors
from ray_jobs.resources import ClusterResources

type _Row = dict[str, Any]
"""One feature file's data. Ray never splits a row, so each file is written whole or not at all."""


def extract_features(
    encoder: Encoder,
    files: Sequence[FeatureFile],
    resources: ClusterResources,
    progress: ProgressCallback,
) -> None:
    """Writes `files` through four stages: read, decode, embed and write.

    With GPUs, one actor per GPU embeds while CPU tasks decode the next shards. Without, all
    stages request the same CPUs, so Ray fuses them into one task per shard: one shard is decoded
    while others are embedded, and no stage can reserve the CPUs that another is waiting for.
    """
    _configure_data_context()
    concurrency = min(len(files), resources.gpu_count or len(files))
    thread_count = resources.compute_threads_per_task(concurrency)
    task_cpus = 1 if resources.gpu_count else thread_count
    embedder_arguments = encoder, resources.device, thread_count
    # Ray starts a new process for each task that reserves a GPU, but reuses an actor.
    embed_options: dict[str, Any] = (
        {
            "fn": _EmbedStage,
            "fn_constructor_args": embedder_arguments,
            "compute": ray.data.ActorPoolStrategy(size=concurrency),
            "num_gpus": 1,
            "num_cpus": 0,
        }
        if resources.gpu_count
        else {"fn": _EmbedStage(*embedder_arguments).__call__, "num_cpus": task_cpus}
    )
    source = _ShardDatasource(files)
    dataset = (
        ray.data.read_datasource(source, override_num_blocks=len(files), num_cpus=task_cpus)
        .map(_decode_images, fn_args=[files], num_cpus=task_cpus)
        .map(**embed_options)
        .map(_write_features, fn_args=[files], num_cpus=task_cpus)
    )
    done_count, total_count = 0, sum(file.shard.row_count for file in files)
    progress("Features", done_count, total_count)
    for batch in _iter_batches(dataset):
        done_count += int(batch["image_count"].sum())
        progress("Features", done_count, total_count)


def map_shards(
    stage: str, function: ShardFunction, shard_count: int, progress: ProgressCallback
) -> Iterator[ColumnBatch]:
    def process_shard(batch: Any) -> ColumnBatch:
        shard_index = int(batch["id"][0])
        columns = function(shard_index)
        row_count = len(next(iter(columns.values())))
        return columns | {"shard_index": np.full(row_count, shard_index)}

    _configure_data_context()
    indices = ray.data.range(shard_count, override_num_blocks=shard_count)
    for batch in _iter_batches(indices.map_batches(process_shard, batch_size=1, num_cpus=1)):
        progress(stage, int(batch.pop("shard_index")[-1]) + 1, shard_count)
        yield batch


class _ShardDatasource(ray.data.Datasource):
    def __init__(self, files: Sequence[FeatureFile]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._files = files

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, parallelism: int, *args: Any, **kwargs: Any) -> list[Any]:
        metadata = BlockMetadata(num_rows=1, size_bytes=None, exec_stats=None, input_files=None)
        return [
            ray.data.ReadTask(partial(_read_images, index, file), metadata)
            for index, file in enumerate(self._files)
        ]


def _read_images(file_index: int, file: FeatureFile) -> list[pa.Table]:
    return [pa.table({"file_index": [file_index], "images": [file.read_images()]})]


def _decode_images(row: _Row, files: Sequence[FeatureFile]) -> _Row:
    faces = files[row["file_index"]].decode_images(row["images"])
    return {"file_index": row["file_index"], "pixels": np.stack(faces).tobytes()}


class _EmbedStage:
    def __init__(self, encoder: Encoder, device: str, thread_count: int) -> None:
        self._arguments = encoder, device, thread_count

    def __call__(self, row: _Row) -> _Row:
        faces = np.frombuffer(row["pixels"], np.uint8).reshape(-1, FACE_SIZE, FACE_SIZE, 3)
        features = _load_embedder(*self._arguments).embed(list(faces))
        return {"file_index": row["file_index"], "features": features.tobytes()}


@lru_cache(1)
def _load_embedder(encoder: Encoder, device: str, thread_count: int) -> Embedder:
    """Cached in each Ray worker process across tasks."""
    return Embedder(encoder, device, thread_count)


def _write_features(row: _Row, files: Sequence[FeatureFile]) -> _Row:
    file = files[row["file_index"]]
    file.write_features(
        np.frombuffer(row["features"], np.float32).reshape(file.shard.row_count, -1)
    )
    return {"image_count": file.shard.row_count}


def _configure_data_context() -> None:
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.raise_original_map_exception = True
    context.execution_options.preserve_order = True  # floating-point sums depend on the order


def _iter_batches(dataset: ray.data.Dataset) -> Iterator[ColumnBatch]:
    with unwrap_remote_errors():
        batches: Any = dataset.iter_batches(batch_size=None)
        yield from batches
