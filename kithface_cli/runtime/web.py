"""Runs Prefect's or MLflow's web server as a child process, on a free port."""

import ctypes
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from subprocess import DEVNULL
from typing import Any, Literal

import httpx

from kithface.common.urls import split_login
from kithface.errors import KithfaceError
from kithface.workspace import Workspace
from kithface_cli.runtime.compat import create_mlflow_app, create_prefect_app

_PR_SET_PDEATHSIG = 1
_BACKLOG = 2048


class WebServer:
    """Has its URL at once, and callers queue on the socket until it has started and loaded.

    Where the settings name a server, it only holds that URL.
    """

    def __init__(self, workspace: Workspace, name: Literal["prefect", "mlflow"], port: int = 0):
        config = workspace.config
        self._name, self._listener = name, None
        self._child: subprocess.Popen[bytes] | None = None
        if configured_url := config.prefect_url if name == "prefect" else config.mlflow_url:
            self.url = (
                split_login(configured_url.get_secret_value())[0].rstrip("/").removesuffix("/api")
            )
        else:
            self._listener = listen(config.host, port, 0)
            self.url = config.format_url(self._listener.getsockname()[1])

    def start(self) -> None:
        if self._listener:
            with self._listener:
                descriptor = self._listener.fileno()
                command = [sys.executable, "-P", "-m", __name__, self._name, str(descriptor)]
                self._child = subprocess.Popen(command, stdin=DEVNULL, pass_fds=[descriptor])

    def close(self) -> None:
        if self._child:
            self._child.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(10)
            self._child.kill()
            self._child.wait()


def listen(host: str, *ports: int) -> socket.socket:
    """On the first of `ports` that is free. 0 stands for any."""
    for port in ports:
        with suppress(OSError, OverflowError):
            return socket.create_server((host, port), backlog=_BACKLOG)
    raise KithfaceError(f"Cannot listen on {host}, port {ports[0]}. Choose another.")


def wait_for_prefect(url: str) -> None:
    """Prefect's client times out before its server has loaded."""
    try:
        httpx.get(f"{url}/api/health", timeout=300).raise_for_status()
    except httpx.HTTPError:
        raise KithfaceError("Prefect's server does not answer. See the workspace's logs.") from None


def set_parent_death_signal() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _create_authenticated_app(workspace: Workspace, name: str) -> Any:
    from serving.api.authentication import AuthenticationMiddleware, create_token_comparator

    authenticate = create_token_comparator(workspace.get_owner_token())
    if name == "mlflow":
        from kithface.registry.registry import ModelRegistry

        app = create_mlflow_app(ModelRegistry(workspace).uri)
        return AuthenticationMiddleware(app, authenticate, "Basic")

    def is_public(scope: Any) -> bool:
        """Prefect's WebSockets check a password themselves, in their first message."""
        return bool(scope["type"] == "websocket" or scope["path"] == "/api/health")

    return AuthenticationMiddleware(create_prefect_app(), authenticate, "Basic", is_public)


if __name__ == "__main__":
    set_parent_death_signal()
    import uvicorn

    application = _create_authenticated_app(Workspace.open(), sys.argv[1])
    config = uvicorn.Config(application, log_level="warning", timeout_graceful_shutdown=2)
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[2]))])
