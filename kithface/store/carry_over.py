"""Applies to a backup's database the later changes that a restore must not undo."""

import json
import time
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, delete, select, update
from sqlalchemy.exc import DatabaseError

from kithface.errors import KithfaceError
from kithface.store import audit_log, database, decisions, tables
from kithface.store.people import delete_update, erase_person
from kithface.store.removals import TABLES_BY_KIND, apply_removal, record_removal
from kithface.store.tables import gallery, people, tokens, webhooks
from kithface.workspace import Workspace

_PERMANENT_EVENTS: tuple[audit_log.Event, ...] = (
    "erasure",
    "removal",
    "review",
    "revocation",
    "tombstone",
    "undo",
)


def carry_over_changes(workspace: Workspace, staged_file: Path, by: str) -> None:
    current_file = workspace.home / database.SQLITE_FILE
    staged = database.run_migrations(database.create_sqlite_engine(staged_file))
    try:
        current = database.run_migrations(database.create_sqlite_engine(current_file))
        with current.connect() as source, database.write_transaction(staged) as target:
            is_continuation = _is_continuation(source, audit_log.get_head_hash(staged))
            _carry_over_sequence_numbers(source, target)
            # The entries are copied even where the backup lacks their subject: another may have it.
            for event in _PERMANENT_EVENTS:
                for entry in _list_missing_entries(event, source, target):
                    audit_log.append_entry(target, event, **entry)
                    _apply_entry(target, event, entry, workspace.config.reviewers)
            if is_continuation:
                _carry_over_unlogged_removals(source, target, by)
            _carry_over_expiries(source, target)
            audit_log.append_entry(
                target,
                "restore",
                "workspace",
                replaced_head=audit_log.get_head_hash(current),
                by=by,
            )
    except DatabaseError:
        raise KithfaceError(
            f"{current_file} is damaged, so erasures since the backup cannot be determined. "
            "Delete it, restore, and then repeat those erasures and revocations."
        ) from None
    for engine in (current, staged):
        _close_database(engine)


def _list_missing_entries(
    event: audit_log.Event, source: Connection, target: Connection
) -> list[dict[str, Any]]:
    existing_entries = {json.dumps(entry) for entry in audit_log.read_entries(target, event, None)}
    return [
        entry
        for entry in audit_log.read_entries(source, event, None)
        if json.dumps(entry) not in existing_entries
    ]


def _apply_entry(
    target: Connection, event: audit_log.Event, entry: dict[str, Any], reviewer_count: int
) -> None:
    subject = entry["subject"]
    match event:
        case "erasure":
            erase_person(target, subject)
        case "removal":
            apply_removal(target, entry["kind"], subject)
        case "revocation":
            target.execute(delete(tokens).where(tokens.c.id == subject))
        case "review":
            if decisions.apply_reviews(target, subject, reviewer_count) == "rejected":
                delete_update(target, subject)
        case "undo":
            delete_update(target, subject)


def _is_continuation(source: Connection, backup_head: str) -> bool:
    """Whether the current database is a later state of the backup's, with no restore between."""
    entries = tables.log.c
    number = source.scalar(select(entries.number).where(entries.hash == backup_head))
    restores = select(entries.number).where(entries.event == "restore")
    return number is not None and source.scalar(restores.where(entries.number > number)) is None


def _carry_over_unlogged_removals(source: Connection, target: Connection, by: str) -> None:
    """Version 0.1.0 did not log removals."""
    for kind, table in TABLES_BY_KIND.items():
        ids = select(table.c.id)
        for removed_id in set(target.scalars(ids)) - set(source.scalars(ids)):
            record_removal(target, kind, removed_id, by)


def _carry_over_expiries(source: Connection, target: Connection) -> None:
    """An expiry that was set or changed since the backup replaces the backup's."""
    expiries = select(*people.c["id", "expires_at"]).where(people.c.expires_at.is_not(None))
    for person_id, expires_at in source.execute(expiries.where(people.c.ensemble.is_not(None))):
        is_enrolled = (people.c.id == person_id) & people.c.name.is_not(None)
        target.execute(update(people).where(is_enrolled).values(expires_at=expires_at))


def _carry_over_sequence_numbers(source: Connection, target: Connection) -> None:
    """Streams and webhooks resume from a sequence number, so it must never decrease."""
    # The clock covers an empty workspace, which does not know how far the lost one had counted.
    counters = (connection.scalar(select(gallery.c.news)) or 0 for connection in (source, target))
    target.execute(update(gallery).values(news=max(*counters, int(time.time() * 1000))))
    for webhook_id, delivered in source.execute(select(*webhooks.c["id", "delivered"])):
        is_behind = (webhooks.c.id == webhook_id) & (webhooks.c.delivered < delivered)
        target.execute(update(webhooks).where(is_behind).values(delivered=delivered))


def _close_database(engine: Engine) -> None:
    database.purge_deleted_rows(engine)
    engine.dispose()
