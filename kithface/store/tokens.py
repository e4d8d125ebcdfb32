"""Named tokens. Only their hashes are stored; they are random, so a fast hash is enough."""

import hashlib
import secrets
import uuid
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Engine, bindparam, delete, select

from kithface.common.names import normalize_name, validate_name
from kithface.common.roles import Role
from kithface.common.timestamps import get_utc_now
from kithface.errors import ConflictError
from kithface.store import audit_log
from kithface.store.database import write_transaction
from kithface.store.named_rows import get_named_row, insert_named_row
from kithface.store.tables import tokens

_SELECT_PRINCIPAL = select(*tokens.c["name", "role"]).where(tokens.c.sha256 == bindparam("sha256"))


class Principal(NamedTuple):
    name: str
    role: Role


@dataclass(frozen=True)
class TokenSummary:
    id: str
    name: str
    role: Role
    created_at: datetime


def hash_token(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


class TokenRepository:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def add(self, name: str, role: Role, by: str) -> str:
        """Returns the token, which cannot be read again."""
        name, token_id, token = (
            validate_name(name),
            uuid.uuid4().hex,
            f"kf_{secrets.token_urlsafe(32)}",
        )
        if normalize_name(name) == normalize_name(by):
            raise ConflictError(
                f"The audit log records the owner's token as {by!r}. Choose another name."
            )
        row = {
            "id": token_id,
            "name": name,
            "role": role,
            "sha256": hash_token(token),
            "created_at": get_utc_now(),
        }
        with write_transaction(self._engine) as connection:
            insert_named_row(connection, tokens, row)
            audit_log.append_entry(connection, "token", token_id, name=name, role=role, by=by)
        return token

    def revoke(self, name: str, by: str) -> None:
        with write_transaction(self._engine) as connection:
            row = get_named_row(connection, tokens, name)
            connection.execute(delete(tokens).where(tokens.c.id == row.id))
            audit_log.append_entry(connection, "revocation", row.id, name=row.name, by=by)

    def list_all(self) -> list[TokenSummary]:
        with self._engine.connect() as connection:
            rows = connection.execute(select(tokens).order_by(tokens.c.name_key))
            return [
                TokenSummary(row.id, row.name, row.role, row.created_at.replace(microsecond=0))
                for row in rows
            ]

    def authenticate_token(self, token: str) -> Principal | None:
        with self._engine.connect() as connection:
            row = connection.execute(_SELECT_PRINCIPAL, {"sha256": hash_token(token)}).first()
        return None if row is None else Principal(*row)
