"""The API's listening socket. The supervisor owns it, and passes it to each replica on its node.

So a request passes no proxy, and while a replica restarts, callers wait instead of being refused.
"""

import asyncio
import secrets
import select
import socket
import threading
from contextlib import suppress
from typing import NamedTuple

import uvicorn
from starlette.types import ASGIApp

_KEEP_ALIVE_SECONDS = 90


class SharedSocket(NamedTuple):
    """The Unix socket that sends the listening socket's descriptor, and its password."""

    address: bytes
    key: bytes

    @classmethod
    def share(cls, listener: socket.socket) -> SharedSocket:
        """For as long as this process lives."""
        control_socket = socket.socket(socket.AF_UNIX)
        control_socket.bind("")  # the kernel picks a name that needs no file
        control_socket.listen()
        shared = cls(control_socket.getsockname(), secrets.token_bytes(32))
        threading.Thread(
            target=_serve_descriptor, args=(control_socket, listener, shared.key), daemon=True
        ).start()
        return shared

    def serve(self, app: ASGIApp) -> asyncio.Task[None]:
        """Until the supervisor exits, which on a user's cluster a replica may outlive."""
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(self.address)
        connection.sendall(self.key)
        _, [descriptor], *_ = socket.recv_fds(connection, 1, 1)
        connection.setblocking(False)
        config = uvicorn.Config(
            app,
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        )
        server = uvicorn.Server(config)

        async def serve_until_disconnected() -> None:
            server_task = asyncio.create_task(server.serve([socket.socket(fileno=descriptor)]))
            with connection:
                await asyncio.get_running_loop().sock_recv(connection, 1)
            server.should_exit = True
            await server_task

        return asyncio.create_task(serve_until_disconnected())


def _serve_descriptor(control_socket: socket.socket, listener: socket.socket, key: bytes) -> None:
    # Replicas detect the exit of this process when these close.
    connections: list[socket.socket] = []
    while True:
        with suppress(OSError), control_socket.accept()[0] as connection:
            connection.settimeout(1)
            if secrets.compare_digest(connection.recv(len(key)), key):
                socket.send_fds(connection, [b"."], [listener.fileno()])
                connections.append(connection.dup())
        for closed in select.select(connections, [], [], 0)[0]:
            connections.remove(closed)
            closed.close()
