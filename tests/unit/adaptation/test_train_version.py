"""The run directory and the cleanup of `train_version`."""

import hashlib

import pytest

from kithface.adaptation import steps
from kithface.adaptation.local_executor import LocalExecutor
from kithface.adaptation.settings import TrainingSettings
from kithface.common.progress import ignore_progress
from kithface.operations.dataset_import import add_dataset
from kithface.operations.training import train_version
from kithface.store.catalog import DatasetCatalog
from kithface.workspace import Workspace
from tests.support.synthetic_data import create_tiny_encoder, write_synthetic_images

SETTINGS_REPR_OF_0_1_0 = (
    "Settings(method='base', backbone='tiny', replay='nothing', exemplar_margin=None, "
    "prototypes=False, distillation=0.0, temperature=2.0, anchor=0.0, rehearsal=0.0, scale=64.0, "
    "margin=0.4, epochs=1.0, batch_size=None, learning_rate=0.05, weight_decay=0.005, "
    "head_rate=0.1, negatives=1.0, test_share=0.25, seed=0, compile=False)"
)


@pytest.fixture
def workspace(tmp_path):
    workspace = Workspace.open(tmp_path / "workspace")
    photos = write_synthetic_images(tmp_path / "day", range(12))
    add_dataset(workspace, photos, "day", True, ignore_progress)
    return workspace


def train(workspace, interrupt_after=None, epochs=1.0):
    def run_step(step, *args):
        result = step(*args)
        if step is interrupt_after:
            raise InterruptedError
        return result

    return train_version(
        workspace,
        target_name="day",
        settings=TrainingSettings.from_method("base", backbone="tiny", epochs=epochs),
        create_executor=LocalExecutor,
        run_step=run_step,
    )


def test_an_interrupted_run_is_found_by_the_same_request_only(workspace):
    runs = workspace.storage / "runs"
    for epochs in (1.0, 2.0, 1.0):
        with pytest.raises(InterruptedError):
            train(workspace, steps.finalize_model, epochs)
    assert len(runs.list_children()) == 2
    assert (workspace.storage / "domains").list_files() == []
    assert train(workspace) == 1
    assert len(runs.list_children()) == 1


def test_a_run_directory_of_version_0_1_0_is_used_and_removed(workspace):
    digest = DatasetCatalog(workspace).get("day").dataset.digest
    request = f"(None, '{create_tiny_encoder().space}', ['{digest}'], {SETTINGS_REPR_OF_0_1_0})"
    directory = workspace.storage / "runs" / hashlib.sha256(request.encode()).hexdigest()[:32]
    (directory / "refusal.txt").write_bytes(b"")
    assert train(workspace) == 1
    assert directory.parent.list_children() == []
