"""Logs a model's provenance as an MLflow run's metrics, params and inputs, and reads it back."""

import hashlib
import json
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, Run
from pydantic import TypeAdapter

from kithface.adaptation.assessment import Assessment
from kithface.adaptation.plan import TrainingProgress
from kithface.common.storage_path import StoragePath
from kithface.datasets.shards import NamedDataset
from kithface.registry.types import DatasetInfo, RunRecord

_ASSESSMENT_FILE = "assessment.json"
_ASSESSMENT_ADAPTER = TypeAdapter(Assessment)
_PACKAGES = (
    "kithface",
    "torch",
    "deepspeed",
    "ray",
    "onnxruntime",
    "openvino",
    "numpy",
    "opencv-python-headless",
)


@dataclass(frozen=True)
class Provenance:
    method: str
    parent: int | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    datasets: Mapping[str, NamedDataset] = field(default_factory=dict)
    """By role: "target", "source" or "calibration"."""
    assessment: Assessment | None = None
    history: Sequence[TrainingProgress] = ()


def log_provenance(
    client: MlflowClient, run_id: str, provenance: Provenance, artifacts: StoragePath
) -> None:
    timestamp_ms = int(time.time() * 1000)
    metrics = [
        Metric("loss", progress.loss, timestamp_ms, progress.seen)
        for progress in provenance.history
    ]
    assessment = asdict(provenance.assessment) if provenance.assessment else {}
    for domain, result in assessment.get("results", {}).items():
        key = re.sub(r"\W", "_", domain)
        rates = result["tar_at_far"].items()
        metrics += [Metric(f"{key}/tar_at_far_{far}", tar, timestamp_ms, 0) for far, tar in rates]
    params = [Param(name, json.dumps(value)) for name, value in provenance.settings.items()]
    client.log_batch(run_id, metrics, params)
    client.log_inputs(
        run_id, [_create_dataset_input(role, data) for role, data in provenance.datasets.items()]
    )
    (artifacts / _ASSESSMENT_FILE).write_bytes(json.dumps(assessment, indent=1).encode())
    for package in _PACKAGES:
        client.set_tag(run_id, f"package.{package}", version(package))
    source_files = sorted(Path(__file__).parents[1].rglob("*.py"))
    client.set_tag(
        run_id, "code", hashlib.sha256(b"".join(map(Path.read_bytes, source_files))).hexdigest()
    )


def read_run_record(run: Run, artifacts: StoragePath) -> RunRecord:
    stored = json.loads((artifacts / _ASSESSMENT_FILE).read_bytes())
    assessment = (
        _ASSESSMENT_ADAPTER.validate_python(stored) if stored else Assessment({}, {}, {}, None)
    )
    tags, inputs = run.data.tags.items(), run.inputs.dataset_inputs if run.inputs else []
    return RunRecord(
        datasets=sorted(map(_parse_dataset_input, inputs), key=lambda dataset: dataset.role),
        settings={name: json.loads(value) for name, value in sorted(run.data.params.items())},
        results=assessment.results,
        impostors=assessment.impostors,
        comparisons=assessment.comparisons,
        gate=assessment.verdict,
        code=run.data.tags["code"],
        packages={k.removeprefix("package."): v for k, v in tags if k.startswith("package.")},
    )


def _create_dataset_input(role: str, data: NamedDataset) -> DatasetInput:
    name, dataset = data
    profile = {"images": dataset.image_count, "identities": len(dataset.read_identities())}
    source = json.dumps({"uri": dataset.location.relative})
    # MLflow's digests hold 36 characters at most.
    entry = Dataset(name, dataset.digest[:32], "kithface", source, profile=json.dumps(profile))
    tags = [InputTag("mlflow.data.context", role), InputTag("sha256", dataset.digest)]
    return DatasetInput(entry, tags)


def _parse_dataset_input(dataset_input: DatasetInput) -> DatasetInfo:
    tags = {tag.key: tag.value for tag in dataset_input.tags}
    return DatasetInfo(
        name=dataset_input.dataset.name,
        role=tags["mlflow.data.context"],
        digest=tags["sha256"],
        **json.loads(dataset_input.dataset.profile or "{}"),
    )
