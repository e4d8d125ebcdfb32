"""The adaptation pipeline's `Executor` on a Ray cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kithface.adaptation.executor import ColumnBatch, ShardFunction
from kithface.adaptation.feature_cache import FeatureFile
from kithface.adaptation.plan import TrainingPlan
from kithface.common.progress import ProgressCallback
from kithface.config import Config
from kithface.encoders.encoder import Encoder
from ray_jobs import data
from ray_jobs.resources import ClusterResources, request_gpus
from ray_jobs.train.launcher import launch_training


@dataclass(frozen=True)
class RayExecutor:
    worker_count: int
    checkpoint_seconds: float
    progress: ProgressCallback

    def extract_features(self, encoder: Encoder, files: Sequence[FeatureFile]) -> None:
        if files:
            data.extract_features(encoder, files, ClusterResources.from_cluster(), self.progress)

    def map_shards(
        self, stage: str, function: ShardFunction, shard_count: int
    ) -> Iterator[ColumnBatch]:
        return data.map_shards(stage, function, shard_count, self.progress)

    def train(self, plan: TrainingPlan) -> None:
        launch_training(plan, self.worker_count, self.checkpoint_seconds, self.progress)


def create_ray_executor(
    config: Config, requested_worker_count: int | None, progress: ProgressCallback
) -> RayExecutor:
    """Blocks until the cluster has `config.training_gpus` GPUs."""
    request_gpus(config.training_gpus)
    worker_count = ClusterResources.from_cluster().resolve_worker_count(requested_worker_count)
    return RayExecutor(worker_count, config.checkpoint_seconds, progress)
