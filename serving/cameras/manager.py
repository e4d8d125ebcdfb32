"""Keeps one actor running for each stored camera."""

import logging
import time
from collections.abc import Sequence

from sqlalchemy import Engine

from kithface.errors import UnavailableError
from kithface.store.cameras import Camera, CameraRepository
from kithface.store.decisions import finalize_open_decisions
from kithface.workspace import Workspace
from serving.cameras.client import CameraProcess
from serving.encoder.worker import EncoderWorker
from serving.matcher.endpoint import MatcherEndpoint
from serving.rpc import DeploymentClient

_MIN_START_INTERVAL_SECONDS = 10
_STOP_TIMEOUT_SECONDS = 5


class CameraManager:
    def __init__(
        self,
        workspace: Workspace,
        engine: Engine,
        encoder: DeploymentClient[EncoderWorker],
        matcher: DeploymentClient[MatcherEndpoint],
    ) -> None:
        self._workspace, self._engine, self._cameras = workspace, engine, CameraRepository(engine)
        self._encoder, self._matcher = encoder, matcher
        self._processes: dict[str, CameraProcess] = {}
        self._earliest_start_times: dict[str, float] = {}

    def sync(self) -> None:
        """Stops the actors of removed cameras, and starts those of new or failed ones."""
        expected_cameras = {
            camera.id: camera for camera in self._cameras.list_all() if not camera.ended
        }
        removed_ids = self._processes.keys() - expected_cameras.keys()
        self._stop_processes([self._processes[camera_id] for camera_id in removed_ids])
        for process in CameraProcess.wait_until_finished(
            self._processes.values(), timeout_seconds=0
        ):
            try:
                if process.has_recording_ended():
                    self._cameras.mark_ended(expected_cameras.pop(process.camera.id))
            except UnavailableError:
                logging.exception("Camera %s failed and will be restarted.", process.camera.id)
            self._remove_process(process)
        for camera in expected_cameras.values():
            is_backing_off = time.monotonic() < self._earliest_start_times.get(camera.id, 0)
            if camera.id not in self._processes and not is_backing_off:
                self._start_process(camera)

    def close(self) -> None:
        """Each actor first publishes the final decisions of its active tracklets."""
        self._stop_processes(list(self._processes.values()))

    def _start_process(self, camera: Camera) -> None:
        self._earliest_start_times[camera.id] = time.monotonic() + _MIN_START_INTERVAL_SECONDS
        finalize_open_decisions(self._engine, camera.name)
        self._processes[camera.id] = CameraProcess.start(
            camera, self._workspace.read_detector(), self._encoder, self._matcher
        )

    def _stop_processes(self, processes: Sequence[CameraProcess]) -> None:
        for process in processes:
            process.request_stop()
        CameraProcess.wait_until_finished(processes, _STOP_TIMEOUT_SECONDS)
        for process in processes:
            self._remove_process(process)

    def _remove_process(self, process: CameraProcess) -> None:
        process.kill()
        del self._processes[process.camera.id]
        finalize_open_decisions(self._engine, process.camera.name)
