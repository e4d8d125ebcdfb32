"""Follows the changes to decisions, by polling the database."""

import asyncio
import time
from collections.abc import AsyncIterator

from sqlalchemy import Engine

from kithface.schema import Stored
from kithface.store.decision_queries import get_last_sequence_number, search_decisions

_POLL_SECONDS = 0.2
_HEARTBEAT_SECONDS = 15
_PAGE_SIZE = 1000


async def stream_decisions(
    engine: Engine, camera_name: str | None, after: int | None
) -> AsyncIterator[Stored | None]:
    """From the sequence number `after`, or from now. None is a heartbeat, and comes first."""
    after = get_last_sequence_number(engine) if after is None else after
    last_heartbeat = -float(_HEARTBEAT_SECONDS)
    while True:
        if time.monotonic() - last_heartbeat >= _HEARTBEAT_SECONDS:
            last_heartbeat = time.monotonic()
            yield None
        latest = get_last_sequence_number(engine)
        page = (
            search_decisions(engine, _PAGE_SIZE, camera_name, after=after) if latest > after else []
        )
        for decision in page:
            yield decision
            after = decision.changed
        if len(page) < _PAGE_SIZE:
            after = max(after, latest)
            await asyncio.sleep(_POLL_SECONDS)
