"""Trains and registers a model version: input validation, the run directory, and cleanup."""

import hashlib
import json
import operator
from collections.abc import Callable
from dataclasses import asdict

from kithface.adaptation.executor import Executor
from kithface.adaptation.model import ModelBundle
from kithface.adaptation.pipeline import (
    PipelineResult,
    StepRunner,
    TrainingJob,
    check_source,
    run_pipeline,
)
from kithface.adaptation.plan import read_history
from kithface.adaptation.settings import TrainingSettings
from kithface.common.storage_path import StoragePath
from kithface.datasets.shards import NamedDataset
from kithface.encoders.graph.backbones import build_random_backbone
from kithface.encoders.graph.standardization import standardize_graph
from kithface.ownership import allocate_directory, locate_run_directory, remove_written_files
from kithface.registry.lineage import Provenance
from kithface.registry.registry import ModelRegistry
from kithface.store.catalog import DatasetCatalog
from kithface.workspace import Workspace


def train_version(
    workspace: Workspace,
    *,
    target_name: str,
    source_name: str | None = None,
    parent_version: int | None = None,
    settings: TrainingSettings,
    create_executor: Callable[[], Executor],
    run_step: StepRunner = operator.call,
) -> int:
    """Returns the new version. Without `parent_version`, training starts from random weights.

    `create_executor` may wait for a cluster to scale up, so it is called after validation.
    """
    with workspace.lock_stored_data():
        catalog, registry = DatasetCatalog(workspace), ModelRegistry(workspace)
        names = {"target": target_name, "source": source_name}
        datasets = {role: catalog.get_trainable(name) for role, name in names.items() if name}
        parent = _load_parent(registry, parent_version, settings)
        check_source(parent, datasets["target"], datasets.get("source"), settings)
        executor = create_executor()
        job = TrainingJob(
            parent=parent,
            target=datasets["target"],
            source=datasets.get("source"),
            settings=settings,
            run_directory=_find_run_directory(
                workspace, parent_version, parent, datasets, settings
            ),
            domain_directory=allocate_directory(workspace, "domains"),
            gate_tolerance=workspace.config.gate_tolerance,
        )
        with workspace.lock(f"run-{job.run_directory.name}"):
            try:
                result = run_pipeline(job, executor, run_step)
            except BaseException:
                remove_written_files(job.domain_directory)
                raise
            version = run_step(
                register_version, registry, result, parent_version, datasets, executor.worker_count
            )
            remove_written_files(job.run_directory)
    return version


def register_version(
    registry: ModelRegistry,
    result: PipelineResult,
    parent_version: int | None,
    datasets: dict[str, NamedDataset],
    worker_count: int,
) -> int:
    """Not idempotent: each call creates a version."""
    plan, merged_count = result.run.plan, result.run.class_assignment.merged_count
    provenance = Provenance(
        method=plan.settings.method,
        parent=parent_version,
        settings=asdict(plan.settings) | {"workers": worker_count, "people_merged": merged_count},
        datasets=datasets,
        assessment=result.assessment,
        history=read_history(plan.directory),
    )
    return registry.register(result.model, provenance)


def _load_parent(
    registry: ModelRegistry, parent_version: int | None, settings: TrainingSettings
) -> ModelBundle:
    if parent_version is not None:
        return registry.load_float_model(parent_version)
    assert settings.backbone is not None
    return ModelBundle(standardize_graph(build_random_backbone(settings.backbone, settings.seed)))


def _find_run_directory(
    workspace: Workspace,
    parent_version: int | None,
    parent: ModelBundle,
    datasets: dict[str, NamedDataset],
    settings: TrainingSettings,
) -> StoragePath:
    """Equal requests get the same directory, and so the checkpoint of an interrupted run."""
    space, digests = parent.encoder.space, [named.dataset.digest for named in datasets.values()]
    request = {
        "parent": parent_version,
        "space": space,
        "digests": digests,
        "settings": asdict(settings),
    }
    # Version 0.1.0 hashed this text.
    legacy_request = repr((parent_version, space, digests, settings)).replace("Training", "")
    key, legacy_key = (
        hashlib.sha256(text.encode()).hexdigest()[:32]
        for text in (json.dumps(request, sort_keys=True), legacy_request)
    )
    return locate_run_directory(workspace, key, legacy_key)
