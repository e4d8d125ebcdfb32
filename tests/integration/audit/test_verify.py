import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from kithface.audit.verify import find_integrity_errors
from kithface.common.progress import ignore_progress
from kithface.errors import KithfaceError
from kithface.registry.registry import ModelRegistry
from kithface.store.catalog import DatasetCatalog


def list_integrity_errors(workspace):
    return list(find_integrity_errors(workspace, ignore_progress))


def get_encoder_file(workspace, version):
    model = ModelRegistry(workspace).get_serving_model(version)
    return Path((workspace.storage / model.encoder_file).path)


@contextmanager
def flip_bit(file, relative_offset):
    """`relative_offset` is from 0 to 1. The file is restored on exit."""
    original = file.read_bytes()
    corrupted = bytearray(original)
    corrupted[int(relative_offset * (len(original) - 1))] ^= 1
    file.write_bytes(corrupted)
    try:
        yield
    finally:
        file.write_bytes(original)


def test_unmodified_workspace_has_no_errors(workspace):
    assert list_integrity_errors(workspace) == []


@pytest.mark.parametrize(
    "file_name", ["encoder.onnx", "head.safetensors", "model.json", "../assessment.json"]
)
def test_corrupted_model_file_is_reported(workspace, file_name):
    file = get_encoder_file(workspace, 3).parent.joinpath(file_name).resolve()
    with flip_bit(file, 0.5):
        errors = list_integrity_errors(workspace)
    assert errors == [f"Model version 3: {file} is altered or missing."]


def test_corrupted_encoder_is_not_loaded_for_serving(workspace):
    model = ModelRegistry(workspace).get_serving_model(3)
    with (
        flip_bit(get_encoder_file(workspace, 3), 0.5),
        pytest.raises(KithfaceError, match="altered"),
    ):
        model.load_encoder(workspace.storage)


@pytest.mark.parametrize("relative_offset", [0, 0.00002, 0.001, 0.5, 0.9999, 1])
def test_corrupted_shard_is_reported(workspace, relative_offset):
    file = Path(DatasetCatalog(workspace).get("far").dataset.shards[0].location.path)
    with flip_bit(file, relative_offset):
        errors = list_integrity_errors(workspace)
    assert errors == [f"Data set 'far': {file} is altered or missing."]


@pytest.mark.parametrize("file_name", ["shard-00000.arrow", "identities.json", "manifest.json"])
def test_corrupted_exemplars_are_reported(workspace, file_name):
    directory = Path(ModelRegistry(workspace).load_model(1).domains[0].exemplars.location.path)
    with flip_bit(directory / file_name, 0.5):
        assert str(directory) in list_integrity_errors(workspace)[0]


@pytest.mark.parametrize("column", ["event", "subject", "entry", "hash"])
@pytest.mark.parametrize("number", [1, 2])
def test_corrupted_log_entry_is_reported(workspace, column, number):
    with closing(sqlite3.connect(workspace.home / "kithface.db", isolation_level=None)) as database:
        [(text,)] = database.execute(f"SELECT {column} FROM log WHERE number = {number}")
        statement = f"UPDATE log SET {column} = CAST(? AS TEXT) WHERE number = {number}"
        database.execute(statement, [b"\xff" + text.encode()[1:]])
        try:
            assert list_integrity_errors(workspace)[0].startswith(f"Log entry {number} ")
        finally:
            database.execute(statement, [text])
