"""Starts a one-node Ray cluster for the duration of a block, or connects to the user's."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kithface.common.temporary import create_temporary_directory
from kithface.errors import KithfaceError
from kithface.workspace import Workspace
from kithface_cli.runtime.compat import init_local_ray
from kithface_cli.runtime.environment import configure_local_ray


@contextmanager
def start_local_ray(workspace: Workspace, token: str) -> Iterator[str]:
    """Yields its address."""
    configure_local_ray(token)
    import ray

    # Ray's sockets are in this directory, and a socket's path may have 107 characters at most.
    # Ray gives its directory mode 0777, so that must be inside a private one.
    with create_temporary_directory(Path(os.environ.get("RAY_TMPDIR", "/tmp"))) as directory:
        try:
            init_local_ray(directory, workspace.ensure_directory("ray"))
            yield ray.get_runtime_context().gcs_address
        finally:
            ray.shutdown()


@contextmanager
def connect_to_ray(address: str) -> Iterator[str]:
    import ray

    try:
        ray.init(address)
    except ConnectionError:
        raise KithfaceError(f"No Ray cluster answers at {address}.") from None
    try:
        yield address
    finally:
        ray.shutdown()
