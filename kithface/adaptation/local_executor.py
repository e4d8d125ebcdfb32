"""An `Executor` in one process, without Ray or DeepSpeed: the reference for distributed runs."""

from collections.abc import Iterator, Sequence

from kithface.adaptation.executor import ColumnBatch, ShardFunction
from kithface.adaptation.feature_cache import FeatureFile
from kithface.adaptation.plan import TrainingPlan
from kithface.adaptation.training.collectives import ProcessGroup
from kithface.adaptation.training.single_process_engine import SingleProcessEngine
from kithface.adaptation.training.trainer import Trainer
from kithface.common.hardware import get_cpu_count, select_device
from kithface.common.temporary import create_temporary_directory
from kithface.encoders.encoder import Encoder
from kithface.encoders.inference import Embedder

_MAX_DEFAULT_THREADS = 8


class LocalExecutor:
    worker_count = 1

    def __init__(self, thread_count: int | None = None) -> None:
        self._device = select_device()
        self._thread_count = thread_count or min(get_cpu_count(), _MAX_DEFAULT_THREADS)

    def extract_features(self, encoder: Encoder, files: Sequence[FeatureFile]) -> None:
        if files:
            embedder = Embedder(encoder, self._device, self._thread_count)
            for file in files:
                file.write(embedder)

    def map_shards(
        self, stage: str, function: ShardFunction, shard_count: int
    ) -> Iterator[ColumnBatch]:
        return map(function, range(shard_count))

    def train(self, plan: TrainingPlan) -> None:
        with create_temporary_directory() as cache_directory:
            trainer = Trainer(plan, ProcessGroup(), self._device, cache_directory)
            for _ in trainer.run_steps(SingleProcessEngine(trainer.state), self._thread_count):
                pass
            trainer.save_result()
