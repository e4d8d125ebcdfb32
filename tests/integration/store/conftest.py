import uuid

import psycopg
import pytest

from kithface.store.database import open_database
from kithface.workspace import Workspace
from tests.support.servers import run_postgresql


@pytest.fixture(scope="package")
def postgresql_url():
    with run_postgresql() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgresql"])
def workspace(request, tmp_path, monkeypatch):
    if request.param == "postgresql":
        url, name = request.getfixturevalue("postgresql_url"), f"test_{uuid.uuid4().hex}"
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        monkeypatch.setenv("KITHFACE_DATABASE_URL", url.removesuffix("postgres") + name)
    return Workspace.open(tmp_path)


@pytest.fixture
def engine(workspace):
    engine = open_database(workspace)
    yield engine
    engine.dispose()
