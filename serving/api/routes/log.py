"""The routes that read the audit log."""

from collections.abc import Iterator

from fastapi import APIRouter
from fastapi.responses import StreamingResponse
from sqlalchemy import Engine

from kithface.schema import Log, LogEntry
from kithface.store import audit_log
from serving.api import csv_export
from serving.api.authorization import Auditor
from serving.api.routes.common import MAX_PAGE_SIZE, Cursor, Limit


def create_log_routes(engine: Engine) -> APIRouter:
    router = APIRouter()

    @router.get("/log", name="search")
    def search_log(
        _: Auditor,
        event: audit_log.Event | None = None,
        subject: str | None = None,
        before: Cursor = None,
        limit: Limit = 100,
    ) -> Log:
        """The latest first. For the next page, pass the last one's `number` as `before`."""
        return Log(entries=audit_log.search_entries(engine, limit, event, subject, before))

    @router.get("/log.csv", name="export", response_class=StreamingResponse)
    def export_log(
        principal: Auditor, event: audit_log.Event | None = None, subject: str | None = None
    ) -> StreamingResponse:
        def read_pages(page: Log) -> Iterator[list[LogEntry]]:
            while page.entries:
                yield page.entries
                page = search_log(principal, event, subject, page.entries[-1].number, MAX_PAGE_SIZE)

        first_page = search_log(principal, event, subject, None, MAX_PAGE_SIZE)
        return csv_export.create_csv_response("log", LogEntry, read_pages(first_page))

    return router
