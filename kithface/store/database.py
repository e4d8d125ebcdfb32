"""Opens the database, SQLite's or PostgreSQL's, and brings its schema up to date."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, create_engine, event, exc, make_url, update
from sqlalchemy.engine import ExceptionContext

from kithface.errors import KithfaceError, UnavailableError
from kithface.store.sqlite_files import format_sqlite_url
from kithface.store.tables import gallery
from kithface.workspace import Workspace

SQLITE_FILE = "kithface.db"
UNFINISHED_RESTORE = "restoring"
"""The name of the file that marks a workspace as partly restored."""
_LOCK_GALLERY_ROW = update(gallery).values(id=gallery.c.id)


def connect(workspace: Workspace) -> Engine:
    """For processes whose parent has already called `open_database`."""
    database_url = workspace.config.database_url
    return (
        _create_postgresql_engine(database_url.get_secret_value())
        if database_url
        else create_sqlite_engine(workspace.home / SQLITE_FILE)
    )


def open_database(workspace: Workspace) -> Engine:
    if (workspace.home / UNFINISHED_RESTORE).exists():
        raise KithfaceError("A restore was interrupted. Run `kithface restore` again.")
    with workspace.lock("database"):
        return run_migrations(connect(workspace))


def create_sqlite_engine(file: Path) -> Engine:
    engine = create_engine(
        format_sqlite_url(file), connect_args={"timeout": 60}, hide_parameters=True
    )
    event.listen(engine, "handle_error", _translate_database_error)

    @event.listens_for(engine, "connect")
    def configure_connection(connection: Any, _: Any) -> None:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA secure_delete = ON")

    return engine


def run_migrations(engine: Engine) -> Engine:
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    with read_transaction(engine) as connection:
        config = Config(attributes={"connection": connection})
        script_directory = str(Path(__file__).with_name("migrations"))
        config.set_main_option("script_location", script_directory.replace("%", "%%"))
        try:
            command.upgrade(config, "head")
        except CommandError:
            raise KithfaceError(
                "A newer Kithface wrote this workspace; upgrade to use it."
            ) from None
    return engine


@contextmanager
def read_transaction(engine: Engine) -> Iterator[Connection]:
    """A transaction with snapshot isolation."""
    with engine.begin() as connection:
        connection.exec_driver_sql(
            "BEGIN"  # SQLite's driver begins one only at the first changed row
            if is_sqlite(engine)
            else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
        )
        yield connection


@contextmanager
def write_transaction(engine: Engine) -> Iterator[Connection]:
    """A transaction that locks the gallery's row first, which serializes writers."""
    with engine.begin() as connection:
        connection.execute(_LOCK_GALLERY_ROW)
        yield connection


def purge_deleted_rows(engine: Engine) -> None:
    """Deleted rows remain in SQLite's WAL until truncation, and in PostgreSQL until VACUUM."""
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        if not is_sqlite(engine):
            connection.exec_driver_sql("VACUUM people, enrolments, crops, matches, backgrounds")
            return
        for _ in range(3):
            if not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                return
    raise UnavailableError(
        "It is deleted, but another program is reading the database, so its log could not be "
        "overwritten. That is tried again every hour."
    )


def is_sqlite(engine: Engine) -> bool:
    return engine.dialect.name == "sqlite"


def _create_postgresql_engine(url: str) -> Engine:
    if not url.startswith(("postgres://", "postgresql://")):
        raise KithfaceError("KITHFACE_DATABASE_URL must start with postgresql://.")
    try:
        parsed_url = make_url(url)
    except ValueError, exc.ArgumentError:  # the message may repeat part of the password
        raise KithfaceError(
            "KITHFACE_DATABASE_URL is not a valid URL. Percent-encode special characters in its "
            "login."
        ) from None
    engine = create_engine(
        parsed_url.set(drivername="postgresql+psycopg"),
        connect_args={"connect_timeout": 10},
        hide_parameters=True,
        pool_pre_ping=True,
    )
    event.listen(engine, "handle_error", _translate_database_error)
    return engine


def _translate_database_error(context: ExceptionContext) -> None:
    error, cause = context.sqlalchemy_exception, str(context.original_exception).partition("\n")[0]
    if isinstance(error, exc.OperationalError) and not context.is_pre_ping:
        raise UnavailableError(f"The database cannot be used just now: {cause}.")
    if isinstance(error, exc.DataError):
        raise KithfaceError(f"The database cannot hold that: {cause}.")
