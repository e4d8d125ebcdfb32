"""Tables whose rows users add and remove by name: cameras, schedules, tokens and webhooks."""

from typing import Any

from sqlalchemy import Connection, Row, Table, insert, select
from sqlalchemy.exc import IntegrityError

from kithface.common.names import normalize_name
from kithface.errors import ConflictError, NotFoundError


def insert_named_row(connection: Connection, table: Table, row: dict[str, Any]) -> None:
    try:
        connection.execute(insert(table).values(**row, name_key=normalize_name(row["name"])))
    except IntegrityError:
        raise ConflictError(
            f"There is a {_get_row_noun(table)} named {row['name']!r} already."
        ) from None


def get_named_row(connection: Connection, table: Table, name: str) -> Row[Any]:
    if row := connection.execute(
        select(table).where(table.c.name_key == normalize_name(name))
    ).first():
        return row
    raise NotFoundError(f"There is no {_get_row_noun(table)} named {name!r}.")


def _get_row_noun(table: Table) -> str:
    return table.name.removesuffix("s")
