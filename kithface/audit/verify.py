"""Recomputes the hashes of models and shards, and the audit log's hash chain."""

import hashlib
from collections.abc import Iterator

from kithface.common.progress import ProgressCallback
from kithface.common.storage_path import StoragePath
from kithface.datasets.shards import Dataset, Shard, compute_content_digest, compute_dataset_digest
from kithface.errors import KithfaceError
from kithface.registry.registry import ModelRegistry
from kithface.store import audit_log
from kithface.store.catalog import DatasetCatalog
from kithface.store.database import open_database
from kithface.store.tombstones import LabelErasure, group_by_directory, list_tombstones
from kithface.workspace import Workspace

_READ_ERRORS = (OSError, ValueError, LookupError, KithfaceError)


def find_integrity_errors(workspace: Workspace, progress: ProgressCallback) -> Iterator[str]:
    engine, registry = open_database(workspace), ModelRegistry(workspace)
    log_errors = list(audit_log.verify_hash_chain(engine))
    yield from log_errors
    # For each directory: its description in a message, and its registered digest if it has one.
    directories: dict[StoragePath, tuple[str, str | None]] = {
        revision.directory: (f"Data set {revision.name!r}", revision.digest)
        for revision in DatasetCatalog(workspace, engine).list_revisions()
    }
    versions = [summary.version for summary in registry.list_versions()]
    # An altered log may not parse.
    promotions = [] if log_errors else audit_log.list_entries(engine, "promotion")
    for version in sorted({int(entry["subject"]) for entry in promotions} - set(versions)):
        yield f"Model version {version} has served, but is missing from the registry."
    for index, version in enumerate(versions):
        progress("Checking models", index, len(versions))
        if altered_files := registry.find_altered_files(version):
            for file in altered_files:
                yield f"Model version {version}: {file.path} is altered or missing."
            continue
        description = f"The exemplars or test set of version {version}"
        for directory in registry.list_directories(version):
            directories.setdefault(directory, (description, None))
    erasures_by_directory = group_by_directory(list_tombstones(engine))
    for directory, (description, digest) in directories.items():
        try:
            dataset = Dataset.open(directory)
        except _READ_ERRORS:
            yield f"{description}: {directory.path}/manifest.json is altered or missing."
            continue
        erasures = erasures_by_directory.get(directory.relative, [])
        if dataset.digest in (erasure.digest for erasure in erasures):
            yield f"{description}: an erasure was interrupted. Run `kithface data forget` again."
            continue
        for file in _find_altered_files(dataset, digest, erasures, progress):
            yield f"{description}: {file.path} is altered or missing."


def _find_altered_files(
    dataset: Dataset,
    registered_digest: str | None,
    erasures: list[LabelErasure],
    progress: ProgressCallback,
) -> Iterator[StoragePath]:
    names_file = dataset.names_file
    is_expected = registered_digest in (None, dataset.digest, *(e.digest for e in erasures))
    if not is_expected or dataset.erased != tuple(erasure.label for erasure in erasures):
        yield dataset.location / "manifest.json"
    elif (
        not names_file.exists()
        or compute_dataset_digest(names_file.read_bytes(), dataset.shards) != dataset.digest
    ):
        yield names_file
    for index, shard in enumerate(dataset.shards):
        progress("Checking shards", index, len(dataset.shards))
        if not _is_shard_intact(shard):
            yield shard.location


def _is_shard_intact(shard: Shard) -> bool:
    try:
        if hashlib.sha256(shard.location.read_buffer()).hexdigest() != shard.sha256:
            return False
        records = shard.read_records()
    except _READ_ERRORS:
        return False
    return (len(records), compute_content_digest(records)) == (shard.row_count, shard.digest)
