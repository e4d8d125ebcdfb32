"""What the registry returns. Field names are the keys of the commands' and the API's JSON."""

from dataclasses import dataclass
from typing import Any

from kithface.evaluation.gate import GateResult, TarComparison
from kithface.evaluation.verification import VerificationMetrics
from kithface.gallery import Impostors


@dataclass(frozen=True, kw_only=True)
class ModelVersion:
    version: int
    champion: bool
    method: str
    parent: int | None
    passed: bool | None
    """The gate's result. None for a version without a parent."""
    space: str
    created_at: str


@dataclass(frozen=True, kw_only=True)
class DatasetInfo:
    name: str
    role: str
    digest: str
    images: int
    identities: int


@dataclass(frozen=True, kw_only=True)
class PromotionRecord:
    at: str
    by: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """What a version's MLflow run recorded. The measurements are keyed by domain name."""

    datasets: list[DatasetInfo]
    settings: dict[str, Any]
    results: dict[str, VerificationMetrics]
    impostors: dict[str, Impostors]
    comparisons: dict[str, TarComparison | None]
    gate: GateResult | None
    code: str
    """The SHA-256 of the library's source files."""
    packages: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Lineage(RunRecord, ModelVersion):
    ancestors: list[ModelVersion]
    """The parent first."""
    promotions: list[PromotionRecord]
    mlflow_uri: str
    mlflow_run_id: str
