"""Typed calls to camera actors. An actor's name is its camera's id."""

import asyncio
from collections.abc import Iterable
from typing import Any, Self

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from kithface.errors import UnavailableError
from kithface.store.cameras import Camera
from kithface.video.streams.source_url import is_local_source
from serving.cameras.actor import CameraActor
from serving.cameras.status import CameraHealth
from serving.encoder.worker import EncoderWorker
from serving.matcher.endpoint import MatcherEndpoint
from serving.rpc import DeploymentClient, await_remote_call, submit_call

_NAMESPACE = "kithface-cameras"


class CameraClient:
    """Calls a running actor from any process. Raises UnavailableError if the actor has died."""

    def __init__(self, handle: Any) -> None:
        self._handle = handle

    @classmethod
    async def connect(cls, camera: Camera) -> Self:
        try:
            return cls(await asyncio.to_thread(ray.get_actor, camera.id, _NAMESPACE))
        except ValueError:
            raise UnavailableError(f"Camera {camera.name!r} is not running.") from None

    async def get_health(self) -> CameraHealth:
        health: CameraHealth = await await_remote_call(
            submit_call(self._handle, CameraActor.get_health)
        )
        return health

    async def push_frame(self, content: bytes) -> None:
        await await_remote_call(submit_call(self._handle, CameraActor.push_frame, content))


class CameraProcess:
    """Controls the lifetime of one actor, from the process that started it."""

    def __init__(self, camera: Camera, handle: Any, run_result: ray.ObjectRef[bool]) -> None:
        self.camera, self._handle, self._run_result = camera, handle, run_result

    @classmethod
    def start(
        cls,
        camera: Camera,
        detector_model: bytes,
        encoder: DeploymentClient[EncoderWorker],
        matcher: DeploymentClient[MatcherEndpoint],
    ) -> Self:
        """Returns without waiting. A file or a webcam is read on the caller's node."""
        node_id = ray.get_runtime_context().get_node_id()
        local_node = NodeAffinitySchedulingStrategy(node_id, soft=False)
        actor_class: Any = ray.remote(CameraActor)
        handle = actor_class.options(
            name=camera.id,
            namespace=_NAMESPACE,
            # Ray ignores the scheduling strategy of an actor that requests no resource at all.
            num_cpus=0,
            memory=2**20,
            max_concurrency=4,
            scheduling_strategy=local_node if is_local_source(camera.address) else "SPREAD",
        ).remote(camera, detector_model, encoder, matcher)
        return cls(camera, handle, submit_call(handle, CameraActor.run))

    @staticmethod
    def wait_until_finished(
        processes: Iterable[CameraProcess], timeout_seconds: float
    ) -> list[CameraProcess]:
        """Returns those in which `CameraActor.run` returned or failed within `timeout_seconds`."""
        process_by_result = {process._run_result: process for process in processes}
        if not process_by_result:
            return []
        ready_results, _ = ray.wait(
            list(process_by_result), num_returns=len(process_by_result), timeout=timeout_seconds
        )
        return [process_by_result[result] for result in ready_results]

    def has_recording_ended(self) -> bool:
        """Blocks until `CameraActor.run` has finished. Raises UnavailableError if it failed."""
        try:
            return ray.get(self._run_result)
        except ray.exceptions.RayError as error:
            raise UnavailableError(f"The actor of camera {self.camera.id} failed.") from error

    def request_stop(self) -> None:
        submit_call(self._handle, CameraActor.stop)

    def kill(self) -> None:
        ray.kill(self._handle)
