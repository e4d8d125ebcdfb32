"""The HTTP routes for cameras, and the WebSocket that receives pushed frames."""

import asyncio
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Form, Response, WebSocket, WebSocketDisconnect, WebSocketException
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from sqlalchemy import Engine
from starlette.status import WS_1013_TRY_AGAIN_LATER

from kithface.errors import KithfaceError, UnavailableError
from serving.api.authentication import POLICY_VIOLATION
from serving.api.authorization import CameraOrOperator, Operator, OperatorOrAuditor
from serving.cameras.metrics import CameraMetricsCollector
from serving.cameras.service import CameraService, connect_when_started, get_push_camera
from serving.cameras.status import CameraList, CameraStatus
from serving.matcher.decision_stream import stream_decisions
from serving.matcher.dependencies import ApiDependencies

_MAX_CLOSE_REASON_BYTES = 123
"""The WebSocket protocol's limit."""


def create_camera_routes(dependencies: ApiDependencies) -> APIRouter:
    router, service = APIRouter(), CameraService(dependencies)

    @router.get("/cameras", name="listing")
    async def list_cameras(_: OperatorOrAuditor) -> CameraList:
        return CameraList(cameras=await service.list_statuses())

    @router.post("/cameras", name="add")
    def add_camera(
        _: Operator,
        name: Annotated[str, Form()],
        url: Annotated[str, Form()],
        learn: Annotated[bool, Form()] = True,
        require_live: Annotated[bool, Form()] = False,
    ) -> CameraStatus:
        """`url` is an RTSP or HTTP address, or "push" for frames sent over a WebSocket."""
        return service.add_camera(name, url, learn=learn, require_live=require_live)

    @router.post("/cameras/remove", name="remove")
    def remove_camera(caller: Operator, name: Annotated[str, Form()]) -> CameraStatus:
        return service.remove_camera(name, removed_by=caller.name)

    @router.get("/metrics", name="metrics", response_class=Response)
    async def get_metrics(_: OperatorOrAuditor) -> Response:
        """In Prometheus's text format."""
        collector = CameraMetricsCollector(await service.list_statuses())
        return Response(generate_latest(collector), media_type=CONTENT_TYPE_LATEST)

    return router


def create_frame_routes(engine: Engine) -> APIRouter:
    router = APIRouter()

    @router.websocket("/frames", name="frames")
    async def receive_frames(_: CameraOrOperator, socket: WebSocket, camera: str) -> None:
        """Receives one image per binary message, and sends the camera's decisions."""
        await socket.accept()
        try:
            await _forward_frames(engine, socket, camera)
        except UnavailableError:
            await socket.close(WS_1013_TRY_AGAIN_LATER, "The camera is not running. Connect again.")
        except KithfaceError as error:
            reason = str(error).encode()[:_MAX_CLOSE_REASON_BYTES].decode(errors="ignore")
            raise WebSocketException(POLICY_VIOLATION, reason) from None

    return router


async def _forward_frames(engine: Engine, socket: WebSocket, camera_name: str) -> None:
    camera = get_push_camera(engine, camera_name)
    client = await connect_when_started(camera)
    sender_task = asyncio.create_task(_send_decisions(engine, socket, camera.name))
    try:
        await socket.send_json({"ready": True})
        while (message := await socket.receive())["type"] == "websocket.receive":
            await client.push_frame(message.get("bytes") or b"")
    finally:
        sender_task.cancel()


async def _send_decisions(engine: Engine, socket: WebSocket, camera_name: str) -> None:
    with suppress(WebSocketDisconnect):
        async for decision in stream_decisions(engine, camera_name, None):
            if decision:
                await socket.send_text(decision.model_dump_json())
