"""The SQLite database of the embedded MLflow: its URI and its schema upgrades."""

import sqlite3
from contextlib import suppress
from pathlib import Path

from alembic.util import CommandError
from sqlalchemy import make_url

from kithface.errors import KithfaceError
from kithface.registry import compat
from kithface.store.sqlite_files import copy_database, format_sqlite_url
from kithface.workspace import Workspace

SQLITE_FILE = "mlflow.db"


def prepare_registry_database(workspace: Workspace) -> str:
    """Returns the database's URI. The caller holds the workspace's "registry" lock."""
    file = workspace.home / SQLITE_FILE
    recover_misplaced_database(workspace)
    if compat.read_schema_revisions(file) not in ([], [compat.get_latest_schema_revision()]):
        _upgrade_schema(workspace, file)
    return format_sqlite_url(file)


def recover_misplaced_database(workspace: Workspace) -> None:
    """Version 0.1.0 did not escape % and ? in the URI, so its database may be at another path.

    That file is copied and not deleted, since another workspace may use it too.
    """
    file = workspace.home / SQLITE_FILE
    misplaced = Path(make_url(f"sqlite:///{file}").database or file)
    if misplaced == file or compat.read_schema_revisions(file):
        return
    with suppress(sqlite3.DatabaseError):
        locations = compat.read_artifact_locations(misplaced)
        if (workspace.storage / "models").uri in locations:
            copy_database(misplaced, file)


def _upgrade_schema(workspace: Workspace, file: Path) -> None:
    """MLflow's migrations are not transactional, so they run on a copy."""
    with workspace.create_scratch_directory() as directory:
        copy_database(file, copy := directory / SQLITE_FILE)
        try:
            compat.upgrade_schema(copy)
        except CommandError:
            raise KithfaceError(
                "A newer Kithface wrote this workspace; upgrade to use it."
            ) from None
        copy_database(copy, file)
