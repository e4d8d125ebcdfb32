"""The receivers of decisions, and the delivery state of each."""

import base64
import secrets
import uuid
from dataclasses import asdict, dataclass, field

from pydantic import HttpUrl, ValidationError
from sqlalchemy import Engine, select, update

from kithface.common.names import validate_name
from kithface.errors import KithfaceError
from kithface.store.database import write_transaction
from kithface.store.decision_queries import get_last_sequence_number
from kithface.store.named_rows import get_named_row, insert_named_row
from kithface.store.removals import record_removal
from kithface.store.tables import webhooks

_SECRET_PREFIX = "whsec_"


@dataclass(frozen=True)
class Webhook:
    id: str
    name: str
    url: str = field(repr=False)
    secret: str = field(repr=False)
    delivered: int
    """The sequence number of the last change that the receiver acknowledged."""
    error: str | None = None


class WebhookRepository:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def add(self, name: str, url: str) -> Webhook:
        """It receives the decisions that are made from now on."""
        try:
            HttpUrl(url)
        except ValidationError:
            raise KithfaceError("A webhook's address must be an http:// or https:// URL.") from None
        secret = _SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
        webhook = Webhook(
            uuid.uuid4().hex,
            validate_name(name),
            url.strip(),
            secret,
            get_last_sequence_number(self._engine),
        )
        with self._engine.begin() as connection:
            insert_named_row(connection, webhooks, asdict(webhook))
        return webhook

    def list_all(self) -> list[Webhook]:
        query = select(*webhooks.c["id", "name", "url", "secret", "delivered", "error"])
        with self._engine.connect() as connection:
            return [Webhook(*row) for row in connection.execute(query)]

    def remove(self, name: str, by: str) -> None:
        with write_transaction(self._engine) as connection:
            record_removal(connection, "webhook", get_named_row(connection, webhooks, name).id, by)

    def record_delivery(self, webhook: Webhook, delivered: int, error: str | None) -> None:
        statement = update(webhooks).where(webhooks.c.id == webhook.id)
        with self._engine.begin() as connection:
            connection.execute(statement.values(delivered=delivered, error=error))
