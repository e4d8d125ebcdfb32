"""The audit log. Each entry's hash covers the one before, and people appear only as opaque ids."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any, Literal

from sqlalchemy import Connection, Engine, LargeBinary, cast, func, insert, select, update

from kithface.common.timestamps import format_current_time
from kithface.schema import LogEntry
from kithface.store.database import is_sqlite, read_transaction
from kithface.store.tables import gallery, log

Event = Literal[
    "calibration",
    "enrolment",
    "erasure",
    "export",
    "liveness",
    "promotion",
    "removal",
    "restore",
    "review",
    "revocation",
    "token",
    "tombstone",
    "undo",
]


def append_entry(connection: Connection, event: Event, subject: object, **details: object) -> None:
    """Call it in the transaction that makes the change, after it has locked the gallery's row."""
    previous_hash = connection.execute(select(gallery.c.log_head)).scalar_one()
    entry = json.dumps({"at": format_current_time(), **details})
    entry_hash = _compute_entry_hash(
        previous_hash, *(text.encode() for text in (event, str(subject), entry))
    )
    connection.execute(
        insert(log).values(event=event, subject=str(subject), entry=entry, hash=entry_hash)
    )
    connection.execute(update(gallery).values(log_head=entry_hash))


def list_entries(engine: Engine, event: Event, subject: str | None = None) -> list[dict[str, Any]]:
    with engine.connect() as connection:
        return read_entries(connection, event, subject)


def read_entries(connection: Connection, event: Event, subject: str | None) -> list[dict[str, Any]]:
    query = select(*log.c["subject", "entry"]).where(log.c.event == event).order_by(log.c.number)
    rows = connection.execute(query.where(log.c.subject == subject) if subject else query)
    return [{"subject": row_subject, **json.loads(entry)} for row_subject, entry in rows]


def search_entries(
    engine: Engine,
    limit: int,
    event: Event | None = None,
    subject: str | None = None,
    before: int | None = None,
) -> list[LogEntry]:
    """In descending order of `number`."""
    query = select(log).order_by(log.c.number.desc()).limit(limit)
    if event:
        query = query.where(log.c.event == event)
    if subject:
        query = query.where(log.c.subject == subject)
    if before is not None:
        query = query.where(log.c.number < min(before, 2**31 - 1))
    with engine.connect() as connection:
        rows = connection.execute(query).mappings()
        return [LogEntry(**{**row, "entry": json.loads(row["entry"])}) for row in rows]


def get_head_hash(engine: Engine) -> str:
    with engine.connect() as connection:
        return str(connection.scalar(select(gallery.c.log_head)))


def verify_hash_chain(engine: Engine) -> Iterator[str]:
    """Yields a message for each broken link."""
    # Read as bytes, since damaged text may not decode.
    byte_columns = (
        cast(column, LargeBinary) if is_sqlite(engine) else func.convert_to(column, "UTF8")
        for column in log.c["hash", "event", "subject", "entry"]
    )
    with read_transaction(engine) as connection:
        head_hash, previous_hash = connection.scalar(select(gallery.c.log_head)), ""
        for number, stored_hash, *parts in connection.execute(
            select(log.c.number, *byte_columns).order_by("number")
        ):
            expected_hash = _compute_entry_hash(previous_hash, *parts)
            previous_hash = stored_hash.decode(errors="replace")
            if expected_hash != previous_hash:
                yield f"Log entry {number} was altered, or the one before it."
    if previous_hash != head_hash:
        yield "The log's last entries were altered or removed."


def _compute_entry_hash(previous_hash: str, *parts: bytes) -> str:
    return hashlib.sha256(b"\n".join([previous_hash.encode(), *parts])).hexdigest()
