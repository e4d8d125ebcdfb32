"""Parameter and response types that several routes use."""

from typing import Annotated, Any

from fastapi import Form, Query, Response

MAX_PAGE_SIZE = 1000

Flag = Annotated[bool, Form()]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE_SIZE)]
Cursor = Annotated[int | None, Query(ge=0, lt=2**63)]


class NoStoreResponse(Response):
    """No browser or proxy may cache it, or it would outlive an erasure."""

    def init_headers(self, headers: Any = None) -> None:
        super().init_headers({**(headers or {}), "Cache-Control": "no-store"})


class JpegResponse(NoStoreResponse):
    media_type = "image/jpeg"
