"""Removals that a restore must not undo. Each is logged, so that it can be applied again."""

from typing import Literal

from sqlalchemy import Connection, Table, delete

from kithface.store import audit_log
from kithface.store.gallery_state import increment_gallery_version
from kithface.store.tables import backgrounds, cameras, datasets, schedules, webhooks

RemovalKind = Literal["camera", "dataset", "schedule", "webhook"]

TABLES_BY_KIND: dict[RemovalKind, Table] = {
    "camera": cameras,
    "schedule": schedules,
    "webhook": webhooks,
}


def record_removal(connection: Connection, kind: RemovalKind, subject: str, by: str) -> None:
    """`subject` is a row's id, or a data set's directory. Call it in a `write_transaction`."""
    apply_removal(connection, kind, subject)
    audit_log.append_entry(connection, "removal", subject, kind=kind, by=by)


def apply_removal(connection: Connection, kind: RemovalKind, subject: str) -> None:
    if kind == "dataset":
        for table in (backgrounds, datasets):
            connection.execute(delete(table).where(table.c.folder == subject))
        increment_gallery_version(connection)
    else:
        table = TABLES_BY_KIND[kind]
        connection.execute(delete(table).where(table.c.id == subject))
