"""Erases a person from a data set, and from everything that was derived from it."""

from collections.abc import Sequence

from sqlalchemy import Engine

from kithface.audit.trace import trace_dataset
from kithface.audit.types import DatasetTrace
from kithface.common.names import normalize_name
from kithface.common.storage_path import StoragePath
from kithface.datasets.erasure import delete_unreferenced_files, erase_label
from kithface.datasets.shards import Dataset
from kithface.datasets.source_cache import SourceCache
from kithface.errors import ConflictError
from kithface.ownership import list_own_directories, remove_written_files
from kithface.registry.registry import ModelRegistry
from kithface.store.backgrounds import read_backgrounds, store_background
from kithface.store.catalog import DatasetCatalog
from kithface.store.database import open_database, purge_deleted_rows
from kithface.store.gallery_state import increment_gallery_version
from kithface.store.schedules import ScheduleRepository
from kithface.store.tombstones import (
    LabelErasure,
    Tombstone,
    append_tombstone,
    group_by_directory,
    list_tombstones,
)
from kithface.workspace import Workspace


def erase_identity_from_dataset(
    workspace: Workspace, dataset_name: str, identity: str, by: str
) -> DatasetTrace:
    """Returns the versions that were trained on `identity`. Those keep their weights."""
    engine = open_database(workspace)
    catalog, registry = DatasetCatalog(workspace, engine), ModelRegistry(workspace)
    with workspace.lock_stored_data(exclusive=True):
        # The previous erasure may have been interrupted.
        apply_tombstones(workspace, engine, list_tombstones(engine)[-1:])
        trace = trace_dataset(workspace, dataset_name, identity)
        _erase_from_source_cache(workspace, engine, trace.name, identity)
        dataset_names = {r.directory: r.name for r in catalog.list_revisions()}
        for summary in registry.list_versions():
            dataset_names |= registry.list_directories(summary.version)
        _delete_orphaned_directories(workspace, set(dataset_names))
        erasures = {
            directory.relative: erasure
            for directory, name in dataset_names.items()
            if name == trace.name and (erasure := _plan_erasure(Dataset.open(directory), identity))
        }
        tombstone = Tombstone(trace.name, erasures)
        append_tombstone(engine, tombstone, [summary.version for summary in trace.versions], by)
        apply_tombstones(workspace, engine, [tombstone])
    return trace


def apply_tombstones(workspace: Workspace, engine: Engine, tombstones: Sequence[Tombstone]) -> None:
    """The caller holds the exclusive lock on the stored data."""
    for relative_path, erasures in group_by_directory(tombstones).items():
        directory = workspace.storage / relative_path
        if not (directory / "manifest.json").exists():
            continue  # it is newer than a backup that was restored
        dataset = Dataset.open(directory)
        for digest, label in erasures:
            if dataset.digest == digest:
                dataset = erase_label(dataset, label)
        delete_unreferenced_files(dataset)
        _erase_from_backgrounds(engine, dataset)
    for name in {tombstone.dataset_name for tombstone in tombstones}:
        DatasetCatalog(workspace, engine).add_post_erasure_revision(name)
    purge_deleted_rows(engine)


def _erase_from_source_cache(
    workspace: Workspace, engine: Engine, dataset_name: str, identity: str
) -> None:
    for schedule in ScheduleRepository(engine).list_all():
        if normalize_name(schedule.name) == normalize_name(dataset_name):
            source_cache = SourceCache.for_schedule(workspace, schedule.id)
            if source_cache.forget(StoragePath(schedule.folder), identity):
                raise ConflictError(
                    f"The directory that the schedule {schedule.name!r} watches still holds "
                    f"{identity!r}, and would bring them back. Remove them from it first."
                )


def _erase_from_backgrounds(engine: Engine, dataset: Dataset) -> None:
    """Removes the embeddings of the identities that `dataset` no longer has."""
    directory, names = dataset.location.relative, set(dataset.read_identities())
    with engine.begin() as connection:
        gallery_version = increment_gallery_version(connection)
        for camera_key, embeddings in read_backgrounds(connection, directory).items():
            remaining = {name: frames for name, frames in embeddings.items() if name in names}
            if len(remaining) < len(embeddings):
                store_background(connection, camera_key, directory, remaining, gallery_version)


def _plan_erasure(dataset: Dataset, identity: str) -> LabelErasure | None:
    keys, key = list(map(normalize_name, dataset.read_identities())), normalize_name(identity)
    return LabelErasure(dataset.digest, keys.index(key)) if key in keys else None


def _delete_orphaned_directories(workspace: Workspace, in_use: set[StoragePath]) -> None:
    """Interrupted commands leave copies of faces that no database refers to."""
    workspace.remove_abandoned_scratch()
    prefixes = tuple(f"{directory.relative}/" for directory in in_use)
    for kind in ("runs", "datasets", "domains"):
        for directory in list_own_directories(workspace, kind):
            if directory not in in_use:
                remove_written_files(directory, lambda file: file.relative.startswith(prefixes))
