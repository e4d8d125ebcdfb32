"""Connects commands to the service."""

import os
from datetime import datetime
from typing import TYPE_CHECKING

from kithface import schema
from kithface.client import Client
from kithface.errors import KithfaceError
from kithface.http_connection import format_timestamp
from kithface.workspace import Workspace
from kithface_cli.runtime.state import NOT_RUNNING_MESSAGE, ServiceState

if TYPE_CHECKING:
    from serving.cameras.status import CameraStatus

_STATUS_TIMEOUT_SECONDS = 60


class CommandClient(Client):
    """Adds the requests that only commands make."""

    def get_status_or_time_out(self) -> schema.Status:
        """Without a replica the port still accepts connections, so `status` would block."""
        body = self._connection.request_json("GET", "/status", timeout=_STATUS_TIMEOUT_SECONDS)
        return schema.Status(**body)

    def heal_gallery(self) -> schema.Dropped:
        return schema.Dropped(**self._connection.request_json("POST", "/heal"))

    def list_cameras(self) -> list[CameraStatus]:
        from serving.cameras.status import CameraList

        return CameraList(**self._connection.request_json("GET", "/cameras")).cameras

    def list_latest_decisions(
        self,
        limit: int,
        camera: str | None,
        name: str | None,
        since: datetime | None,
        until: datetime | None,
    ) -> schema.DecisionList:
        times = {"since": format_timestamp(since), "until": format_timestamp(until)}
        query = {"camera": camera, "name": name, "limit": limit, **times}
        return schema.DecisionList(
            **self._connection.request_json("GET", "/decisions", params=query)
        )


def connect_to_service() -> CommandClient:
    """The workspace's, unless KITHFACE_URL names another. The owner's token never goes there."""
    url, token = os.environ.get("KITHFACE_URL"), os.environ.get("KITHFACE_TOKEN")
    if not url:
        return connect_to_local_service(Workspace.open(), token)
    if not token:
        raise KithfaceError("KITHFACE_URL needs KITHFACE_TOKEN.")
    return CommandClient(url, token)


def connect_to_local_service(workspace: Workspace, token: str | None = None) -> CommandClient:
    if (state := ServiceState.load_if_running(workspace)) is None:
        raise KithfaceError(NOT_RUNNING_MESSAGE)
    return CommandClient(state.url, token or workspace.get_owner_token())
