"""The real HTTP API in this process, without Ray.

The encoder worker and the actors are the product's classes, called on threads and not through Ray.
There is no supervisor, so no camera, webhook or schedule runs. A request for the status of an
existing camera would start Ray, and `/v1/runs` needs Prefect: test those on the real service.
"""

import asyncio
import inspect
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

import uvicorn

from kithface.operations.promotion import PromotionService
from kithface.store.database import connect
from kithface.store.gallery_state import get_gallery_state
from kithface.workspace import Workspace
from serving.actors.handle import ActorClient
from serving.actors.identity_writer import IdentityWriterActor
from serving.actors.model_admin import ControlPlaneEndpoints, ModelAdminActor
from serving.api.app import create_api
from serving.api.authorization import OwnerToken
from serving.encoder.worker import EncoderWorker
from serving.matcher.dependencies import ApiDependencies
from serving.rpc import DeploymentClient
from tests.support.cli import CliRunner
from tests.support.servers import find_free_ports, wait_until


class LocalHandle:
    """Wraps `target` in the interface of a Ray handle. Its synchronous methods run serially."""

    def __init__(self, target):
        self._target, self._pool = target, ThreadPoolExecutor(1)

    def __getattr__(self, name):
        method = getattr(self._target, name)
        is_async = inspect.iscoroutinefunction(method)
        return SimpleNamespace(remote=method if is_async else partial(self._submit, method))

    def _submit(self, method, *args, **kwargs):
        return asyncio.wrap_future(self._pool.submit(method, *args, **kwargs))


@contextmanager
def run_local_service(home, **settings):
    """Serves the workspace at `home`, which has a model. Yields a runner whose commands use it."""
    workspace = Workspace.open(home)
    with patch.dict(os.environ, settings):
        config = workspace.config
    PromotionService(workspace).reconcile_gallery(config.rule)
    model = get_gallery_state(connect(workspace)).model
    unused_url = f"http://127.0.0.1:{find_free_ports(1)[0]}"
    endpoints = ControlPlaneEndpoints("local", unused_url, unused_url, None)
    dependencies = ApiDependencies(
        workspace,
        DeploymentClient(LocalHandle(EncoderWorker(workspace, model))),
        [ActorClient(partial(LocalHandle, IdentityWriterActor(workspace)))],
        ActorClient(partial(LocalHandle, ModelAdminActor(workspace, endpoints))),
    )
    app = create_api(dependencies, OwnerToken.from_workspace(workspace))
    server = uvicorn.Server(
        uvicorn.Config(app, lifespan="off", log_config=None, timeout_graceful_shutdown=1)
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            wait_until(lambda: server.started)
            token = workspace.get_owner_token()
            yield CliRunner(home, KITHFACE_URL=url, KITHFACE_TOKEN=token, **settings)
        finally:
            server.should_exit = True
            thread.join()
