"""Each test fails if MLflow drops or renames a private name that `registry.compat` uses."""

import shutil
import sqlite3
from contextlib import closing

import alembic.command
import pytest
from mlflow import MlflowClient
from mlflow.store.db.utils import _get_alembic_config

from kithface.registry import compat
from kithface.store.sqlite_files import format_sqlite_url

OLD_PREFIX, NEW_PREFIX = "s3://old-bucket/models", "s3://new-bucket/models"


def create_client(database_file):
    return MlflowClient(format_sqlite_url(database_file), format_sqlite_url(database_file))


@pytest.fixture(scope="module")
def template_file(tmp_path_factory):
    """A database with one experiment, run and model version. No artifact is written."""
    file = tmp_path_factory.mktemp("mlflow") / "mlflow.db"
    client = create_client(file)
    run = client.create_run(client.create_experiment("experiment", OLD_PREFIX)).info
    client.create_registered_model("model")
    client.create_model_version("model", f"{run.artifact_uri}/model", run.run_id)
    return file


@pytest.fixture
def database_file(template_file, tmp_path):
    return shutil.copy(template_file, tmp_path / "mlflow.db")


def test_new_database_has_the_latest_schema_revision(database_file):
    assert compat.read_schema_revisions(database_file) == [compat.get_latest_schema_revision()]


def test_upgrade_schema_migrates_an_older_database(database_file):
    expected = compat.read_schema_revisions(database_file)
    alembic.command.downgrade(_get_alembic_config(format_sqlite_url(database_file)), "-1")
    assert compat.read_schema_revisions(database_file) != expected
    compat.upgrade_schema(database_file)
    assert compat.read_schema_revisions(database_file) == expected


def test_read_run_ids_matches_the_client(database_file):
    version = create_client(database_file).get_model_version("model", "1")
    assert compat.read_run_ids(database_file) == [version.run_id]


def test_read_artifact_locations_lists_the_experiment(database_file):
    assert OLD_PREFIX in compat.read_artifact_locations(database_file)


def test_rewrite_artifact_uris_covers_every_column(database_file):
    compat.rewrite_artifact_uris(database_file, OLD_PREFIX, NEW_PREFIX)
    with closing(sqlite3.connect(database_file)) as connection:
        assert [line for line in connection.iterdump() if OLD_PREFIX in line] == []
    client = create_client(database_file)
    version = client.get_model_version("model", "1")
    assert client.get_experiment_by_name("experiment").artifact_location == NEW_PREFIX
    assert client.get_run(version.run_id).info.artifact_uri.startswith(NEW_PREFIX)
    assert version.source.startswith(NEW_PREFIX)
    assert client.get_model_version_download_uri("model", "1").startswith(NEW_PREFIX)
