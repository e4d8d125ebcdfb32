"""Expires the data sets that `calibrate` made from footage, since they hold passers-by."""

from contextlib import suppress
from datetime import timedelta

from sqlalchemy import Engine

from kithface.common.storage_path import StoragePath
from kithface.common.timestamps import get_utc_now
from kithface.datasets.footage import BACKGROUND_NAME, has_only_passers_by
from kithface.datasets.shards import Dataset
from kithface.errors import ConflictError
from kithface.ownership import list_own_directories, remove_written_files
from kithface.store import audit_log
from kithface.store.catalog import DatasetCatalog
from kithface.store.database import purge_deleted_rows, write_transaction
from kithface.store.removals import record_removal
from kithface.workspace import Workspace


def expire_footage(workspace: Workspace, engine: Engine) -> None:
    """Removes footage past the retention period, its backgrounds, and what killed imports left.

    While another command uses the stored data, this is left to the next call.
    """
    if not (_list_expired(workspace, engine) or _list_unregistered(workspace, engine)):
        return
    with suppress(ConflictError), workspace.lock_stored_data(exclusive=True):
        expired = _list_expired(workspace, engine)
        with write_transaction(engine) as connection:
            for directory in expired:
                record_removal(connection, "dataset", directory, "its expiry")
        for location in _list_unregistered(workspace, engine):
            remove_written_files(location)
        purge_deleted_rows(engine)


def _list_expired(workspace: Workspace, engine: Engine) -> set[str]:
    cutoff = get_utc_now() - timedelta(days=workspace.config.retention_days)
    return {
        revision.directory.relative
        for revision in DatasetCatalog(workspace, engine).list_revisions()
        if revision.created_at < cutoff
        and revision.name.casefold().startswith(BACKGROUND_NAME)
        and (revision.directory / "manifest.json").exists()
        and has_only_passers_by(Dataset.open(revision.directory))
    }


def _list_unregistered(workspace: Workspace, engine: Engine) -> set[StoragePath]:
    registered = {r.directory for r in DatasetCatalog(workspace, engine).list_revisions()}
    removals = (
        entry for entry in audit_log.list_entries(engine, "removal") if entry["kind"] == "dataset"
    )
    removed = {d for entry in removals if (d := workspace.storage / entry["subject"]).exists()}
    # Any other complete data set stays, since the database may be new, or may have been lost.
    return removed | {
        directory
        for directory in set(list_own_directories(workspace, "datasets")) - registered
        if not (directory / "manifest.json").exists()
        or has_only_passers_by(Dataset.open(directory))
    }
