"""Rejects a request that exceeds the size limit, its token's rate, or the replica's memory budget.

FastAPI's `max_body_size` answers in plain text, where clients expect a JSON `detail`.
"""

import time

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from serving.api.authentication import send_error

MAX_REQUEST_BYTES = 256 * 2**20
MAX_BYTES_AT_ONCE = 2 * MAX_REQUEST_BYTES
_BURST_SECONDS = 2
_RETRY_HEADERS = {"Retry-After": "1"}


class RequestLimitMiddleware:
    """Must run after `AuthenticationMiddleware`, since each principal has its own rate."""

    def __init__(self, app: ASGIApp, requests_per_second: float) -> None:
        self._app, self._rate, self._total_bytes = app, requests_per_second, 0
        self._theoretical_arrival_time: dict[object, float] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if "user" not in scope:
            return await self._app(scope, receive, send)
        reserved_bytes = received_bytes = 0

        def reserve_bytes(size: int) -> None:
            nonlocal reserved_bytes
            if size > MAX_REQUEST_BYTES:
                raise HTTPException(
                    413, f"A request may hold {MAX_REQUEST_BYTES >> 20} MiB at most."
                )
            if (extra_bytes := size - reserved_bytes) > 0:
                if self._total_bytes + extra_bytes > MAX_BYTES_AT_ONCE:
                    raise HTTPException(
                        503, "Too much is being uploaded. Try again.", _RETRY_HEADERS
                    )
                self._total_bytes, reserved_bytes = self._total_bytes + extra_bytes, size

        async def receive_and_count() -> Message:
            """A chunked body has no Content-Length."""
            nonlocal received_bytes
            message = await receive()
            received_bytes += len(message.get("body", b""))
            reserve_bytes(received_bytes)
            return message

        try:
            self._check_rate_limit(scope["user"])
            reserve_bytes(int(Headers(scope=scope).get("content-length", 0)))
        except HTTPException as error:
            return await send_error(
                scope, receive, send, error.status_code, error.detail, error.headers
            )
        try:
            return await self._app(scope, receive_and_count, send)
        finally:
            self._total_bytes -= reserved_bytes

    def _check_rate_limit(self, principal: object) -> None:
        now = time.monotonic()
        arrival_time = max(self._theoretical_arrival_time.get(principal, now), now) + 1 / self._rate
        if arrival_time > now + _BURST_SECONDS:
            raise HTTPException(
                429, f"A token may make {self._rate:g} requests a second.", _RETRY_HEADERS
            )
        self._theoretical_arrival_time[principal] = arrival_time
