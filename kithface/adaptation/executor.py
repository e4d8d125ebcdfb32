"""The interface through which the pipeline runs its computation, locally or on a cluster."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

from numpy.typing import NDArray

from kithface.adaptation.feature_cache import FeatureFile
from kithface.adaptation.plan import TrainingPlan
from kithface.encoders.encoder import Encoder

ColumnBatch = dict[str, NDArray[Any]]
ShardFunction = Callable[[int], ColumnBatch]
"""Takes a shard's index."""


class Executor(Protocol):
    @property
    def worker_count(self) -> int:
        """The number of data-parallel training processes."""

    def extract_features(self, encoder: Encoder, files: Sequence[FeatureFile]) -> None:
        """Writes each of `files`."""

    def map_shards(
        self, stage: str, function: ShardFunction, shard_count: int
    ) -> Iterator[ColumnBatch]:
        """Streams the rows that `function` returns, in shard order but with any batching."""

    def train(self, plan: TrainingPlan) -> None:
        """Writes `plan.result` and the plan's history."""
