import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import pytest

from kithface.common.storage_path import StoragePath
from tests.support.ray_nodes import start_two_nodes
from tests.support.servers import S3_SETTINGS, run_object_store


@pytest.fixture(scope="package")
def ray_nodes(tmp_path_factory):
    """Ray reads its settings on import, so tests import it only after this fixture."""
    with (
        patch.dict(os.environ, S3_SETTINGS),
        chdir(Path.cwd()),
        start_two_nodes(tmp_path_factory.mktemp("ray")) as nodes,
    ):
        yield nodes


@pytest.fixture(scope="package")
def bucket(ray_nodes, tmp_path_factory):
    with run_object_store(tmp_path_factory.mktemp("s3")) as root:
        yield StoragePath(root)


@pytest.fixture(scope="module")
def run_in_subprocess():
    """For functions that import Ray with other settings than those of `ray_nodes`."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        yield lambda function, *args: pool.submit(function, *args).result()
