"""What a trace returns. Field names are the keys of the commands' and the API's JSON."""

from dataclasses import dataclass
from typing import TypedDict

from kithface.registry.types import Lineage, ModelVersion
from kithface.schema import Verdict
from kithface.store.decision_queries import DecisionRecord

ServingPeriod = TypedDict("ServingPeriod", {"from": str, "until": str | None})


@dataclass(frozen=True, kw_only=True)
class ExemplarInfo:
    domain: str
    images: int
    digest: str
    folder: str
    margin: float | None


@dataclass(frozen=True, kw_only=True)
class ModelTrace(Lineage):
    exemplars: list[ExemplarInfo]
    served: list[ServingPeriod]


@dataclass(frozen=True, kw_only=True)
class ReviewRecord:
    at: str
    verdict: Verdict
    by: str


@dataclass(frozen=True, kw_only=True)
class DecisionTrace(DecisionRecord):
    space: str
    reviews: list[ReviewRecord]


@dataclass(frozen=True, kw_only=True)
class TrainedVersion(ModelVersion):
    directly: bool
    """False if only an ancestor was trained on the data set."""
    digests: list[str]


@dataclass(frozen=True, kw_only=True)
class DatasetTrace:
    name: str
    identity: str | None
    versions: list[TrainedVersion]
