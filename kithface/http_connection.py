"""The client's HTTP transport. It raises error responses as `kithface.errors`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import httpx

from kithface.errors import KithfaceError, TooLargeError, UnavailableError

_MAX_UPLOAD_BYTES = 250 * 2**20
_ERROR_TYPES_BY_STATUS = {
    error_type.status: error_type for error_type in KithfaceError.__subclasses__()
}

File = Path | str | bytes
"""A path, or a file's content."""


class HttpConnection:
    def __init__(self, url: str, token: str) -> None:
        # A proxy named in the environment must not see faces in the clear, and loading the
        # trusted certificates takes longer than a query.
        is_secure = url.startswith("https:")
        self._http = httpx.Client(
            base_url=f"{url.rstrip('/')}/v1",
            headers={"Authorization": f"Bearer {token.strip()}"},
            timeout=httpx.Timeout(60, read=None),
            trust_env=is_secure,
            verify=is_secure,
        )

    def close(self) -> None:
        self._http.close()

    def request_json(self, method: str, path: str, **options: Any) -> Any:
        return self.send_request(method, path, **options).json()

    def send_request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Entries of `params` and `data` that are None are omitted."""
        for part in options.keys() & {"params", "data"}:
            options[part] = _drop_none_values(options[part])
        try:
            return _raise_for_status(self._http.request(method, path, **options))
        except httpx.TransportError:
            raise UnavailableError("The service does not answer. See `kithface status`.") from None

    def iter_events(self, path: str, **query: object) -> Iterator[str]:
        """The data of each server-sent event."""
        request_context = self._http.stream("GET", path, params=_drop_none_values(query))
        with suppress(httpx.TransportError), request_context as stream:
            lines = _raise_for_status(stream).iter_lines()
            yield from (line.removeprefix("data: ") for line in lines if line.startswith("data: "))
        raise UnavailableError("The service ended the stream. See `kithface status`.")

    def upload(self, path: str, field: str, files: Sequence[File], **form: object) -> Any:
        sizes = (len(f) if isinstance(f, bytes) else Path(f).stat().st_size for f in files)
        if sum(sizes) > _MAX_UPLOAD_BYTES:
            raise TooLargeError(f"At most {_MAX_UPLOAD_BYTES >> 20} MiB can be sent at once.")
        parts = [(field, _create_upload_part(number, file)) for number, file in enumerate(files, 1)]
        return self.request_json("POST", path, files=parts, data=form)


def validate_id(id: str) -> str:
    """An id is part of a URL path, where other characters could select another route."""
    if not id.isalnum():
        raise KithfaceError(f"{id!r} is not an id.")
    return id


def format_timestamp(time: datetime | None) -> str | None:
    return time.astimezone().isoformat() if time else None


def _create_upload_part(number: int, file: File) -> tuple[str, bytes]:
    if isinstance(file, bytes):
        return f"File {number}", file
    return Path(file).name.encode(errors="replace").decode(), Path(file).read_bytes()


def _drop_none_values(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def _raise_for_status(response: httpx.Response) -> httpx.Response:
    if response.is_success:
        return response
    if response.headers.get("content-type") != "application/json":
        raise UnavailableError(f"The service answered {response.status_code}; try again shortly.")
    response.read()
    detail = response.json()["detail"]
    if isinstance(detail, list):
        detail = f"{detail[0]['loc'][-1]}: {detail[0]['msg']}."
    status = {401: 403, 429: 503}.get(response.status_code, response.status_code)
    raise _ERROR_TYPES_BY_STATUS.get(status, KithfaceError)(detail)
