"""The socket that the supervisor passes to replicas, and a replica's upload budget."""

import asyncio
import socket
import subprocess
import sys
from typing import NamedTuple

import httpx
import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from kithface.errors import KithfaceError
from kithface_cli.runtime.web import listen
from serving.api.authentication import AuthenticationMiddleware, create_token_comparator
from serving.api.request_limits import MAX_BYTES_AT_ONCE, MAX_REQUEST_BYTES, RequestLimitMiddleware
from serving.api.shared_socket import SharedSocket

SUPERVISOR_CODE = """
import socket, sys
from serving.api.shared_socket import SharedSocket
listener = socket.create_server(("127.0.0.1", 0))
fields = [field.hex() for field in SharedSocket.share(listener)]
print(listener.getsockname()[1], *fields, flush=True)
sys.stdin.read()
"""


class Supervisor(NamedTuple):
    process: subprocess.Popen
    port: int
    shared_socket: SharedSocket


@pytest.fixture
def supervisor():
    command, pipe = [sys.executable, "-c", SUPERVISOR_CODE], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
        port, *fields = process.stdout.readline().split()
        yield Supervisor(process, int(port), SharedSocket(*map(bytes.fromhex, fields)))


async def count_body_bytes(request):
    return PlainTextResponse(str(sum([len(chunk) async for chunk in request.stream()])))


def create_app():
    app = Starlette(routes=[Route("/", count_body_bytes, methods=["POST"])])
    return AuthenticationMiddleware(
        RequestLimitMiddleware(app, 1000), create_token_comparator("secret"), "Bearer"
    )


def create_client(port):
    headers = {"Authorization": "Bearer secret"}
    return httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", headers=headers, trust_env=False)


def test_requests_wait_for_a_replica_which_exits_with_its_supervisor(supervisor):
    async def run_scenario():
        async with create_client(supervisor.port) as client:
            queued_request = asyncio.create_task(client.post("/", content=b"four"))
            await asyncio.sleep(0.5)
            assert not queued_request.done()
            server_task = supervisor.shared_socket.serve(create_app())
            assert (await queued_request).text == "4"
        with pytest.raises(KithfaceError, match="Cannot listen"):
            listen("127.0.0.1", supervisor.port)
        supervisor.process.kill()
        await asyncio.wait_for(server_task, 10)

    asyncio.run(run_scenario())
    listen("127.0.0.1", supervisor.port).close()


def test_descriptor_is_not_sent_without_the_key(supervisor):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(supervisor.shared_socket.address)
        connection.sendall(bytes(32))
        assert socket.recv_fds(connection, 1, 1)[:2] == (b"", [])


def test_uploads_over_the_replica_budget_are_rejected_until_one_ends(supervisor):
    request_head = (
        "POST / HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer secret\r\n"
        f"Content-Length: {MAX_REQUEST_BYTES}\r\n\r\n"
    )

    async def generate_chunks():
        for _ in range(3):
            yield b"ab"

    async def run_scenario():
        server_task, stalled_uploads = supervisor.shared_socket.serve(create_app()), []
        async with create_client(supervisor.port) as client:
            for _ in range(MAX_BYTES_AT_ONCE // MAX_REQUEST_BYTES):
                _, writer = await asyncio.open_connection("127.0.0.1", supervisor.port)
                writer.write(request_head.encode())
                stalled_uploads.append(writer)
            await asyncio.sleep(0.5)
            assert (await client.post("/", content=b"a")).status_code == 503
            assert (await client.post("/", content=generate_chunks())).status_code == 503
            stalled_uploads.pop().close()
            await asyncio.sleep(0.5)
            assert (await client.post("/", content=generate_chunks())).text == "6"
        server_task.cancel()

    asyncio.run(run_scenario())
