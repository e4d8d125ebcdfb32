"""Joins the registry's lineage with the workspace's records."""

from itertools import pairwise

from kithface.audit.types import (
    DatasetTrace,
    DecisionTrace,
    ExemplarInfo,
    ModelTrace,
    ReviewRecord,
    ServingPeriod,
    TrainedVersion,
)
from kithface.common.names import normalize_name
from kithface.datasets.shards import Dataset
from kithface.errors import NotFoundError
from kithface.registry.registry import ModelRegistry
from kithface.store import audit_log
from kithface.store.catalog import DatasetCatalog
from kithface.store.database import open_database
from kithface.store.decision_queries import get_decision
from kithface.workspace import Workspace


def trace_model(workspace: Workspace, version_or_alias: str) -> ModelTrace:
    registry = ModelRegistry(workspace)
    version = registry.resolve_version(version_or_alias)
    promotions = [*audit_log.list_entries(open_database(workspace), "promotion"), {"at": None}]
    exemplars = [
        ExemplarInfo(
            domain=domain.name,
            images=domain.exemplars.image_count,
            digest=domain.exemplars.digest,
            folder=domain.exemplars.location.relative,
            margin=domain.exemplar_margin,
        )
        for domain in registry.load_model(version).domains
    ]
    periods: list[ServingPeriod] = [
        {"from": promotion["at"], "until": next_promotion["at"]}
        for promotion, next_promotion in pairwise(promotions)
        if promotion["subject"] == str(version)
    ]
    return ModelTrace(**vars(registry.get_lineage(version)), exemplars=exemplars, served=periods)


def trace_decision(workspace: Workspace, decision_id: str) -> DecisionTrace:
    engine = open_database(workspace)
    decision = get_decision(engine, decision_id)
    return DecisionTrace(
        **vars(decision),
        space=ModelRegistry(workspace).get_version(decision.model).space,
        reviews=[
            ReviewRecord(at=entry["at"], verdict=entry["verdict"], by=entry["by"])
            for entry in audit_log.list_entries(engine, "review", decision.id)
        ],
    )


def trace_dataset(workspace: Workspace, name: str, identity: str | None) -> DatasetTrace:
    """Finds the versions that were trained on the data set, or on `identity` in it."""
    catalog, registry = DatasetCatalog(workspace), ModelRegistry(workspace)
    name = catalog.get(name).name
    revisions = {
        r.digest: Dataset.open(r.directory) for r in catalog.list_revisions() if r.name == name
    }

    def has_identity(dataset: Dataset) -> bool:
        keys = map(normalize_name, dataset.read_identities())
        return identity is None or normalize_name(identity) in keys

    if not any(map(has_identity, revisions.values())):
        raise NotFoundError(f"No revision of {name!r} holds anyone named {identity!r}.")
    trained: dict[int, TrainedVersion] = {}
    for summary in registry.list_versions():
        inputs = registry.get_lineage(summary.version).datasets
        input_digests = {dataset.digest for dataset in inputs} & revisions.keys()
        # Test identities have no exemplar, and are not trained on.
        domains = registry.load_model(summary.version).domains if input_digests else ()
        digests = [
            d.digest for d in domains if d.digest in input_digests and has_identity(d.exemplars)
        ]
        if digests or summary.parent in trained:
            trained[summary.version] = TrainedVersion(
                **vars(summary), directly=bool(digests), digests=digests
            )
    return DatasetTrace(name=name, identity=identity, versions=list(trained.values()))
