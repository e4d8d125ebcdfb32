"""Everything in the library that depends on MLflow's private functions or its tables.

pyproject.toml pins MLflow's minor version for this module.
"""

import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path

from mlflow.store.db import utils as mlflow_schema
from sqlalchemy import NullPool, create_engine

from kithface.store.sqlite_files import format_sqlite_url, query_column

_URI_COLUMNS = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "model_versions": ["source", "storage_location"],
}


@cache
def get_latest_schema_revision() -> str:
    return str(mlflow_schema._get_latest_schema_revision())


def read_schema_revisions(database_file: Path) -> list[str]:
    """Empty if MLflow has not initialized `database_file`."""
    return query_column(database_file, "alembic_version", "version_num")


def upgrade_schema(database_file: Path) -> None:
    mlflow_schema._upgrade_db(create_engine(format_sqlite_url(database_file), poolclass=NullPool))


def read_run_ids(database_file: Path) -> list[str]:
    return query_column(database_file, "runs", "run_uuid")


def read_artifact_locations(database_file: Path) -> list[str]:
    """One for each experiment."""
    return query_column(database_file, "experiments", "artifact_location")


def rewrite_artifact_uris(database_file: Path, old_prefix: str, new_prefix: str) -> None:
    """MLflow stores absolute URIs, and has no API to change them. Only its UI reads them."""
    with closing(sqlite3.connect(database_file)) as connection, connection:
        for table, columns in _URI_COLUMNS.items():
            assignments = ", ".join(f"{c} = replace({c}, :old, :new)" for c in columns)
            connection.execute(
                f"UPDATE {table} SET {assignments}", {"old": old_prefix, "new": new_prefix}
            )
