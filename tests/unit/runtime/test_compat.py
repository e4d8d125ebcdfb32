"""Each test fails if a library drops or renames a private name that `runtime.compat` uses.

No test starts Ray or a server, so where a name has an effect only then, its source is searched.
"""

import inspect
import os
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import pytest
import ray
from ray._private import ray_constants

from kithface_cli.runtime import compat


@pytest.fixture(autouse=True)
def isolate_environment(tmp_path):
    with patch.dict(os.environ, DO_NOT_TRACK="1", PREFECT_HOME=str(tmp_path)):
        yield


def test_ray_reads_the_loopback_environment_variable():
    assert list(compat.LOOPBACK_RAY_ENVIRONMENT) == [ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR]


def test_ray_init_accepts_temp_dir():
    assert 'kwargs.pop("_temp_dir"' in inspect.getsource(ray.init)


def test_ray_usage_stats_read_the_bootstrap_config_from_home():
    source_file = Path(ray.__file__).parent / "dashboard/modules/usage_stats/usage_stats_head.py"
    assert '"~/ray_bootstrap_config.yaml"' in source_file.read_text()


def test_prefect_create_app_accepts_final():
    from prefect.server.api.server import create_app

    inspect.signature(create_app).bind(final=True)


@pytest.mark.parametrize(
    ("module_name", "class_name"),
    [("prefect.events.worker", "EventsWorker"), ("prefect.logging.handlers", "APILogWorker")],
)
def test_prefect_worker_has_drain_all(module_name, class_name):
    worker_class = getattr(import_module(module_name), class_name)
    assert "timeout" in inspect.signature(worker_class.drain_all).parameters


@pytest.mark.parametrize(
    "constant_name", ["BACKEND_STORE_URI_ENV_VAR", "REGISTRY_STORE_URI_ENV_VAR"]
)
def test_create_mlflow_app_sets_the_variable_that_mlflow_reads(tmp_path, constant_name):
    from mlflow.server import constants

    database_uri = f"sqlite:///{tmp_path}/mlflow.db"
    assert callable(compat.create_mlflow_app(database_uri))
    assert os.environ[getattr(constants, constant_name)] == database_uri
