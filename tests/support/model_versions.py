"""Registers real versions in a workspace, trained in this process."""

from dataclasses import replace

from kithface.adaptation.local_executor import LocalExecutor
from kithface.common.progress import ignore_progress
from kithface.operations.dataset_import import add_dataset
from kithface.operations.training import train_version


def add_version(workspace, photos, settings, parent=None):
    """`photos` is a directory of aligned crops, whose name becomes the data set's."""
    add_dataset(workspace, photos, photos.name, True, ignore_progress)
    return train_version(
        workspace,
        target_name=photos.name,
        parent_version=parent,
        settings=settings if parent else replace(settings, backbone="tiny"),
        create_executor=LocalExecutor,
    )
