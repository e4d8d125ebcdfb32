"""The routes that search, stream and review decisions."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Depends, Header
from fastapi.responses import StreamingResponse
from fastapi.sse import KEEPALIVE_COMMENT, EventSourceResponse, format_sse_event
from sqlalchemy import Engine

from kithface.schema import FIRST_CURSOR, DecisionList, Judgement, Reviewed, Stored
from kithface.store.decision_queries import format_cursor, get_match_face, search_decisions
from serving.api import csv_export
from serving.api.authorization import Operator, OperatorOrAuditor
from serving.api.routes.common import MAX_PAGE_SIZE, Cursor, JpegResponse, Limit
from serving.matcher.decision_stream import stream_decisions
from serving.matcher.gallery_writes import GalleryWriteService


@dataclass
class _Filters:
    camera: str | None = None
    name: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    before: Cursor = None
    to_review: bool = False


Filters = Annotated[_Filters, Depends()]


def create_decision_routes(engine: Engine, gallery_writes: GalleryWriteService) -> APIRouter:
    router = APIRouter()

    def read_page(filters: _Filters, limit: int, cursor: str | None) -> DecisionList:
        page = search_decisions(engine, limit, cursor=cursor, **asdict(filters))
        has_next = cursor is not None and len(page) == limit
        return DecisionList(
            decisions=page,
            next_cursor=format_cursor(page[-1]) if has_next else None,
        )

    @router.get("/decisions", name="search")
    def list_decisions(
        _: OperatorOrAuditor, filters: Filters, limit: Limit = 100, cursor: str | None = None
    ) -> DecisionList:
        """The latest changed first. To read every page, pass `cursor=start`, then `next_cursor`.

        That orders by `first_seen`, so a decision that is reviewed meanwhile is not omitted.
        """
        return read_page(filters, limit, cursor)

    @router.get("/decisions.csv", name="export", response_class=StreamingResponse)
    def export_decisions(_: OperatorOrAuditor, filters: Filters) -> StreamingResponse:
        def read_pages(page: DecisionList) -> Iterator[list[Stored]]:
            yield page.decisions
            while page.next_cursor:
                page = read_page(filters, MAX_PAGE_SIZE, page.next_cursor)
                yield page.decisions

        first_page = read_page(filters, MAX_PAGE_SIZE, FIRST_CURSOR)
        return csv_export.create_csv_response("decisions", Stored, read_pages(first_page))

    @router.get("/decisions/{id}/face", name="face", response_class=JpegResponse)
    def get_face(_: Operator, id: str) -> JpegResponse:
        """That of a recent match which has not been rejected."""
        return JpegResponse(get_match_face(engine, id))

    @router.post("/decisions/{id}/review", name="review")
    async def review_decision(principal: Operator, id: str, body: Judgement) -> Reviewed:
        """Rejecting a match deletes its face, and reverts its update."""
        return await gallery_writes.review(id, body.verdict, principal.name)

    @router.get("/decisions/stream", name="stream", response_class=StreamingResponse)
    async def follow_decisions(
        _: OperatorOrAuditor,
        camera: str | None = None,
        after: Cursor = None,
        last_event_id: Annotated[int | None, Header(ge=0, lt=2**63)] = None,
    ) -> StreamingResponse:
        """Server-sent events: each decision when it is made, renamed, final or reviewed."""
        changes = stream_decisions(
            engine, camera, after if last_event_id is None else last_event_id
        )
        return EventSourceResponse(_format_event(decision) async for decision in changes)

    return router


def _format_event(decision: Stored | None) -> bytes:
    if decision is None:
        return KEEPALIVE_COMMENT
    return format_sse_event(data_str=decision.model_dump_json(), id=str(decision.changed))
