import pytest

from kithface.adaptation.local_executor import LocalExecutor
from kithface.common.storage_path import StoragePath


@pytest.fixture(scope="session")
def executor():
    return LocalExecutor()


@pytest.fixture
def directory(tmp_path):
    return StoragePath(str(tmp_path))
