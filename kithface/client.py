"""A typed client for the HTTP API. An error response is raised as one of `kithface.errors`."""

from collections.abc import Iterator
from datetime import datetime
from typing import Self

from kithface import schema
from kithface.http_connection import File, HttpConnection, format_timestamp, validate_id


class Client:
    """Safe to share between threads. A time without a zone is local time."""

    def __init__(self, url: str, token: str) -> None:
        self._connection = HttpConnection(url, token)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def status(self) -> schema.Status:
        return schema.Status(**self._connection.request_json("GET", "/status"))

    def enroll(
        self,
        name: str,
        *files: File,
        basis: str | None = None,
        expires: datetime | None = None,
        aligned: bool = False,
        allow_duplicate: bool = False,
        allow_mismatch: bool = False,
    ) -> schema.Enrolment:
        form = {"name": name, "basis": basis, "expires": format_timestamp(expires)}
        flags = {
            "aligned": aligned,
            "allow_duplicate": allow_duplicate,
            "allow_mismatch": allow_mismatch,
        }
        return schema.Enrolment(
            **self._connection.upload("/people", "files", files, **form, **flags)
        )

    def identify(
        self, file: File, *, camera: str | None = None, learn: bool = False, aligned: bool = False
    ) -> list[schema.Result]:
        """One for each face in a photo, the largest first, or each tracklet in a video."""
        form = {"camera": camera, "learn": learn, "aligned": aligned}
        body = self._connection.upload("/identify", "file", [file], **form)
        return schema.Identification(**body).results

    def list_thresholds(self, camera: str | None = None) -> list[schema.CameraThreshold]:
        body = self._connection.request_json("GET", "/thresholds", params={"camera": camera})
        return schema.ThresholdList(**body).thresholds

    def people(self) -> list[schema.Listed]:
        return schema.PeopleList(**self._connection.request_json("GET", "/people")).people

    def profile(self, person: str) -> schema.Profile:
        """`person` is an id."""
        return schema.Profile(
            **self._connection.request_json("GET", f"/people/{validate_id(person)}")
        )

    def export(self, name: str) -> bytes:
        """A zip file of what is stored about them."""
        return self._connection.send_request("POST", "/export", data={"name": name}).content

    def forget(self, name: str) -> schema.Listed:
        return schema.Listed(
            **self._connection.request_json("POST", "/forget", data={"name": name})
        )

    def decisions(
        self,
        *,
        camera: str | None = None,
        name: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> Iterator[schema.Stored]:
        """The latest first, fetched as they are read."""
        query = {
            "camera": camera,
            "name": name,
            "since": format_timestamp(since),
            "until": format_timestamp(until),
        }
        cursor: str | None = schema.FIRST_CURSOR
        while cursor:
            body = self._connection.request_json(
                "GET", "/decisions", params=query | {"cursor": cursor}
            )
            page = schema.DecisionList(**body)
            yield from page.decisions
            cursor = page.next_cursor

    def follow(
        self, *, camera: str | None = None, after: int | None = None
    ) -> Iterator[schema.Stored]:
        """Each change to a decision from now on, or after the sequence number `after`."""
        events = self._connection.iter_events("/decisions/stream", camera=camera, after=after)
        return map(schema.Stored.model_validate_json, events)

    def review(self, decision: str, verdict: schema.Verdict) -> schema.Reviewed:
        path = f"/decisions/{validate_id(decision)}/review"
        return schema.Reviewed(
            **self._connection.request_json("POST", path, json={"verdict": verdict})
        )

    def models(self) -> list[schema.Version]:
        return schema.VersionList(**self._connection.request_json("GET", "/models")).models

    def promote(self, version: int, reason: str | None = None) -> None:
        self._connection.request_json(
            "POST", f"/models/{version:d}/promote", json={"reason": reason}
        )

    def rollback(self) -> int:
        """Returns the version that now serves."""
        return schema.Promoted(**self._connection.request_json("POST", "/rollback")).version
