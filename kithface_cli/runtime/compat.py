"""Every private name of Ray, Prefect and MLflow that the runtime uses.

`prefect server start` and `mlflow server` can neither inherit a listening socket nor check the
owner's token, so their ASGI applications are created here. pyproject.toml pins all three libraries.
"""

import os
import site
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_DRAIN_TIMEOUT_SECONDS = 10

LOOPBACK_RAY_ENVIRONMENT = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
"""With it, Ray listens on loopback and not on the machine's external address."""


def init_local_ray(temporary_directory: Path, home_directory: Path) -> None:
    import ray

    with override_ray_home(home_directory):
        ray.init("local", include_dashboard=False, _temp_dir=str(temporary_directory))


@contextmanager
def override_ray_home(home_directory: Path) -> Iterator[None]:
    """The Ray processes that start inside the block get `home_directory` as HOME."""
    # Without this file in its home, the head node queries cloud metadata addresses.
    (home_directory / "ray_bootstrap_config.yaml").write_text("{provider: {type: local}}\n")
    original_home = Path.home()
    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())
    os.environ.setdefault("AWS_CONFIG_FILE", str(original_home / ".aws/config"))
    os.environ.setdefault("AWS_SHARED_CREDENTIALS_FILE", str(original_home / ".aws/credentials"))
    os.environ["HOME"] = str(home_directory)
    try:
        yield
    finally:
        os.environ["HOME"] = str(original_home)


def create_prefect_app() -> Any:
    from prefect.server.api.server import create_app

    return create_app(final=True)


def drain_prefect_workers() -> None:
    """Task runs and logs are sent in the background, and must arrive before the server stops."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    EventsWorker.drain_all(timeout=_DRAIN_TIMEOUT_SECONDS)
    APILogWorker.drain_all(timeout=_DRAIN_TIMEOUT_SECONDS)


def create_mlflow_app(database_uri: str) -> Any:
    os.environ.update(
        _MLFLOW_SERVER_FILE_STORE=database_uri, _MLFLOW_SERVER_REGISTRY_STORE=database_uri
    )
    from mlflow.server.asgi import app

    return app
