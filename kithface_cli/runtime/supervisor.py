"""The process that `up` leaves running. Every other service is its descendant.

It keeps cameras, webhooks and schedules running, and SIGTERM ends it all.
"""

import logging
import os
import secrets
import signal
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import Timeout

from kithface.errors import KithfaceError
from kithface.store.database import open_database
from kithface.store.gallery_state import get_gallery_state
from kithface.workspace import Workspace
from kithface_cli.runtime import environment
from kithface_cli.runtime.ray_cluster import connect_to_ray, start_local_ray
from kithface_cli.runtime.scheduler import SchedulerProcess
from kithface_cli.runtime.state import STARTUP_ERROR_PREFIX, ServiceState, count_server_processes
from kithface_cli.runtime.web import WebServer, listen

if TYPE_CHECKING:
    from kithface.operations.promotion import PromotionService

API_PORT = 8470
PREFECT_PORT = 8471
MLFLOW_PORT = 8472
_TICK_SECONDS = 0.5


def supervise_services(workspace: Workspace, port: int) -> None:
    """With a `port` of 0, it uses `API_PORT` or, if that is taken, any free port."""
    listener = listen(workspace.config.host, *([port] if port else [API_PORT, 0]))
    environment.configure_process_environment(workspace)
    engine = open_database(workspace)
    gallery = get_gallery_state(engine)
    if gallery.model is None or gallery.rule != workspace.config.rule:
        _create_promotion_service(workspace).reconcile_gallery(workspace.config.rule)
        gallery = get_gallery_state(engine)
    assert gallery.model is not None
    scheduler = SchedulerProcess()
    with ExitStack() as stack:
        prefect = stack.enter_context(closing(WebServer(workspace, "prefect", PREFECT_PORT)))
        mlflow = stack.enter_context(closing(WebServer(workspace, "mlflow", MLFLOW_PORT)))
        token, cluster_address = secrets.token_hex(32), workspace.config.serving_address
        address = stack.enter_context(
            connect_to_ray(cluster_address)
            if cluster_address
            else start_local_ray(workspace, token)
        )
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        import ray

        from serving.actors.model_admin import ControlPlaneEndpoints
        from serving.api.shared_socket import SharedSocket
        from serving.application import deploy_application
        from serving.cameras.manager import CameraManager
        from serving.webhooks import WebhookDispatcher

        login = os.environ.get("PREFECT_API_AUTH_STRING")
        endpoints = ControlPlaneEndpoints(
            ray.get_runtime_context().get_node_id(), mlflow.url, prefect.url, login
        )
        clients = stack.enter_context(
            deploy_application(workspace, gallery.model, SharedSocket.share(listener), endpoints)
        )
        cameras = stack.enter_context(closing(CameraManager(workspace, engine, *clients)))
        # Only now, or their loading would delay the first response.
        prefect.start()
        mlflow.start()
        stack.enter_context(closing(scheduler))
        api_url, pid = workspace.config.format_url(listener.getsockname()[1]), os.getpid()
        urls = api_url, prefect.url, mlflow.url
        ServiceState(*urls, address, token, pid, count_server_processes(pid)).save(workspace)

        promotion = _create_promotion_service(workspace)

        def finish_promotion() -> None:
            with suppress(Timeout), promotion.lock.acquire(timeout=0):
                promotion.reconcile_gallery()

        _run_periodic_tasks(
            {
                cameras.sync: 1,
                WebhookDispatcher(engine).sync: 1,
                scheduler.keep_running: 1,
                finish_promotion: 10,
            }
        )


def _create_promotion_service(workspace: Workspace) -> PromotionService:
    """It imports MLflow, for which the first answer should not have to wait."""
    from kithface.operations.promotion import PromotionService

    return PromotionService(workspace)


def _run_periodic_tasks(intervals_by_task: dict[Callable[[], None], int]) -> None:
    """Intervals are in ticks. A task that fails must not end the service."""
    for tick in count():
        for task, interval in intervals_by_task.items():
            try:
                if tick % interval == 0:
                    task()
            except Exception:
                logging.exception("%s failed, and will be retried.", task.__qualname__)
        time.sleep(_TICK_SECONDS)


if __name__ == "__main__":
    try:
        supervise_services(Workspace.open(Path(sys.argv[1])), int(sys.argv[2]))
    except KithfaceError as error:
        sys.exit(f"{STARTUP_ERROR_PREFIX}{error}")
