"""Test servers on loopback, and polling for asynchronous results."""

import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from http.server import ThreadingHTTPServer
from pathlib import Path

import httpx
import psutil
import psycopg
import pyarrow.fs
import pytest

S3_SETTINGS = {
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def skip_unless(condition, reason):
    """Skips the test if an external dependency is missing. In CI, fails it instead."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def find_free_ports(count):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports


@contextmanager
def run_process(command, directory, is_ready, **options):
    """Runs `command` in `directory`, with its output in the file "log". Kills its process tree."""

    def has_started():
        assert server.poll() is None, (directory / "log").read_text()
        with suppress(OSError, httpx.TransportError, psycopg.OperationalError):
            return is_ready()

    with (directory / "log").open("w") as log:
        server = subprocess.Popen(
            list(map(str, command)),
            stdout=log,
            stderr=log,
            cwd=directory,
            process_group=0,
            **options,
        )
    try:
        wait_until(has_started, 240)
        yield server
    finally:
        roots = [psutil.Process(server.pid)] if server.poll() is None else []
        for process in roots + [child for root in roots for child in root.children(True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        server.wait()


@contextmanager
def run_object_store(directory):
    """SeaweedFS. Yields the URI of a bucket, for processes that have `S3_SETTINGS`."""
    skip_unless(shutil.which("weed"), "SeaweedFS (weed) is not installed")
    components = ("s3", "master", "volume", "filer")
    names = [f"{component}.port{suffix}" for component in components for suffix in ("", ".grpc")]
    ports = dict(zip(names, find_free_ports(len(names)), strict=True))
    command = ["weed", "server", "-s3", f"-dir={directory}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    command += ["-master.volumeSizeLimitMB=64", "-volume.max=32", "-s3.port.iceberg=0"]
    command += ["-master.telemetry=false", *(f"-{name}={port}" for name, port in ports.items())]
    root = f"s3://faces/store?scheme=http&endpoint_override=127.0.0.1:{ports['s3.port']}"
    admin, _ = pyarrow.fs.FileSystem.from_uri(f"{root}&allow_bucket_creation=true")
    with run_process(command, directory, lambda: admin.create_dir("faces") or True):
        yield root


@contextmanager
def run_postgresql():
    """Yields the URL of a new server."""
    debian_path = ":".join(map(str, Path("/usr/lib/postgresql").glob("*/bin")))
    skip_unless(
        initdb := shutil.which("initdb") or shutil.which("initdb", path=debian_path),
        "no PostgreSQL",
    )
    [port] = find_free_ports(1)
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL does not run as root
    url = f"postgresql://kithface@127.0.0.1:{port}/postgres"
    with tempfile.TemporaryDirectory() as directory:
        if user:
            shutil.chown(directory, user)
        create = [initdb, "data", "--username=kithface", "--auth=trust", "--encoding=UTF8", "-N"]
        subprocess.run(create, cwd=directory, user=user, check=True, capture_output=True)
        server = Path(initdb).resolve().with_name("postgres")
        command = [server, "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", directory]
        with run_process(
            command, Path(directory), lambda: psycopg.connect(url).close() or True, user=user
        ):
            yield url


@contextmanager
def run_http_server(handler, host="127.0.0.1"):
    with ThreadingHTTPServer((host, 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"http://{host}:{server.server_port}"
        finally:
            server.shutdown()


def wait_until(predicate, timeout_seconds=90):
    """Returns the first true value of `predicate`."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := predicate()):
        assert time.monotonic() < deadline, f"{predicate} was not true within {timeout_seconds} s"
        time.sleep(0.2)
    return value
