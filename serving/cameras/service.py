"""The camera operations behind the API's routes."""

import asyncio

from sqlalchemy import Engine

from kithface.common.names import normalize_name
from kithface.errors import KithfaceError, UnavailableError
from kithface.store.cameras import Camera, CameraRepository
from kithface.video.streams.source_url import PUSH_SOURCE, validate_network_source
from serving.cameras.client import CameraClient
from serving.cameras.status import CameraHealth, CameraStatus
from serving.matcher.dependencies import ApiDependencies

_HEALTH_TIMEOUT_SECONDS = 2
_MAX_STARTUP_POLLS, _STARTUP_POLL_INTERVAL_SECONDS = 60, 0.5


class CameraService:
    """Changes only the camera table. `CameraManager` then starts and stops the actors."""

    def __init__(self, dependencies: ApiDependencies) -> None:
        self._dependencies = dependencies
        self._cameras = CameraRepository(dependencies.engine)

    async def list_statuses(self) -> list[CameraStatus]:
        return await asyncio.gather(*map(self._get_status, self._cameras.list_all()))

    def add_camera(self, name: str, url: str, *, learn: bool, require_live: bool) -> CameraStatus:
        self._dependencies.workspace.read_detector()  # Raises if the workspace has no detector.
        camera = self._cameras.add(name, validate_network_source(url), learn, require_live)
        return CameraStatus.from_camera(camera, CameraHealth(state="starting"))

    def remove_camera(self, name: str, removed_by: str) -> CameraStatus:
        camera = self._cameras.remove(name, removed_by)
        return CameraStatus.from_camera(camera, CameraHealth(state="stopped"))

    async def _get_status(self, camera: Camera) -> CameraStatus:
        camera_key = normalize_name(camera.name)
        operating_point = self._dependencies.gallery_cache.compute_operating_point(camera_key)
        status = CameraStatus.from_camera(camera, await _fetch_health(camera))
        return status.model_copy(update=operating_point._asdict())


def get_push_camera(engine: Engine, name: str) -> Camera:
    camera = CameraRepository(engine).get_by_name(name)
    if camera.address != PUSH_SOURCE:
        raise KithfaceError(
            f"The camera's address is not {PUSH_SOURCE!r}, so it accepts no pushed frames."
        )
    return camera


async def connect_when_started(camera: Camera) -> CameraClient:
    """Waits for the actor, since `camera` may have been added only a moment ago."""
    for _ in range(_MAX_STARTUP_POLLS):
        if (await _fetch_health(camera)).state != "starting":
            break
        await asyncio.sleep(_STARTUP_POLL_INTERVAL_SECONDS)
    return await CameraClient.connect(camera)


async def _fetch_health(camera: Camera) -> CameraHealth:
    """The state is "starting" if the actor is missing, dead or unresponsive."""
    try:
        client = await CameraClient.connect(camera)
        return await asyncio.wait_for(client.get_health(), _HEALTH_TIMEOUT_SECONDS)
    except UnavailableError, TimeoutError:
        return CameraHealth(state="starting")
