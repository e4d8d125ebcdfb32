"""Operations on a SQLite file of any schema version."""

import sqlite3
from contextlib import closing
from pathlib import Path

from sqlalchemy import URL

_LOCK_TIMEOUT_SECONDS = 60


def format_sqlite_url(file: Path, driver: str = "sqlite") -> str:
    return URL.create(driver, database=str(file)).render_as_string()


def copy_database(source: Path, destination: Path) -> None:
    """Replaces the destination's content in one transaction. Both files may be in use."""
    with _connect(source) as reader, _connect(destination) as writer:
        reader.backup(writer)


def query_column(file: Path, table: str, column: str) -> list[str]:
    """Empty if `file` or `table` does not exist."""
    if not file.is_file():
        return []
    with _connect(file) as connection:
        if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [table]).fetchall():
            return []
        return [value for (value,) in connection.execute(f"SELECT {column} FROM {table}")]


def _connect(file: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(file, timeout=_LOCK_TIMEOUT_SECONDS))
