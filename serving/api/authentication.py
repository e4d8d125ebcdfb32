"""Rejects a request without a valid token, before its body is read."""

import asyncio
import base64
import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from kithface.errors import UnavailableError

POLICY_VIOLATION = 1008
_RECHECK_SECONDS = 2


class AuthenticationMiddleware:
    """With the scheme "Basic", which browsers can ask for, the token is the password.

    `authenticate` returns a token's principal, or a false value. It becomes the scope's "user".
    """

    def __init__(
        self,
        app: ASGIApp,
        authenticate: Callable[[str], object],
        scheme: str,
        is_public: Callable[[Scope], bool] = lambda scope: False,
    ) -> None:
        self._app, self._authenticate, self._scheme, self._is_public = (
            app,
            authenticate,
            scheme,
            is_public,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or self._is_public(scope):
            return await self._app(scope, receive, send)
        token = self._parse_token(Headers(scope=scope))
        try:
            scope["user"] = token and self._authenticate(token)
        except UnavailableError as error:
            return await send_error(scope, receive, send, 503, str(error))
        if not scope["user"]:
            challenge = {"WWW-Authenticate": f'{self._scheme} realm="Kithface"'}
            return await send_error(
                scope, receive, send, 401, "A valid token is needed.", challenge
            )
        if scope["type"] == "http" and scope["method"] != "GET":
            return await self._app(scope, receive, send)
        return await self._run_until_token_revoked(token, scope, receive, send)

    async def _run_until_token_revoked(
        self, token: str, scope: Scope, receive: Receive, send: Send
    ) -> None:
        """A stream or a WebSocket would otherwise outlive its token."""
        task = asyncio.ensure_future(self._app(scope, receive, send))
        try:
            while not (await asyncio.wait([task], timeout=_RECHECK_SECONDS))[0]:
                with suppress(UnavailableError):
                    if not self._authenticate(token):
                        break
            else:
                return task.result()
        finally:
            task.cancel()
        if scope["type"] == "websocket":
            return await send({"type": "websocket.close", "code": POLICY_VIOLATION})
        return await send({"type": "http.response.body", "body": b""})

    def _parse_token(self, headers: Headers) -> str:
        scheme, _, credentials = headers.get("authorization", "").partition(" ")
        if scheme.title() != self._scheme:
            return ""
        if self._scheme != "Basic":
            return credentials.strip()
        # A browser sends a remembered password for any page that asks it to.
        if "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host"):
            return ""
        try:
            return base64.b64decode(credentials).decode().partition(":")[2]
        except ValueError:
            return ""


def create_token_comparator(token: str) -> Callable[[str], bool]:
    return lambda provided: secrets.compare_digest(provided.encode(), token.encode())


async def send_error(
    scope: Scope,
    receive: Receive,
    send: Send,
    status: int,
    detail: str,
    headers: Mapping[str, str] | None = None,
) -> None:
    if scope["type"] == "websocket":
        return await send({"type": "websocket.close", "code": POLICY_VIOLATION})
    return await JSONResponse({"detail": detail}, status, headers)(scope, receive, send)
