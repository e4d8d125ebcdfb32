"""The layout of checkpoints in a run directory.

Each launch is a Ray Train run of its own, in `ray/<id>/`, and reports its checkpoints as
`ray/<id>/checkpoint_<samples seen>/`. A later launch finds them by listing the files: Ray's own
index is not written atomically, and other Ray versions may not read it.
"""

import uuid

from kithface.common.storage_path import StoragePath
from kithface.ownership import remove_written_files

TENSORS_FILENAME = "checkpoint.safetensors"
"""Written last and atomically, so a directory with this file is a complete checkpoint."""


def allocate_launch_directory(run_directory: StoragePath) -> StoragePath:
    return run_directory / "ray" / uuid.uuid4().hex


def locate_checkpoint(launch_directory: StoragePath, samples_seen: int) -> StoragePath:
    return launch_directory / f"checkpoint_{samples_seen:012d}"


def find_latest_checkpoint(run_directory: StoragePath) -> StoragePath | None:
    files = (run_directory / "ray").list_files()
    if checkpoints := [file.parent for file in files if file.name == TENSORS_FILENAME]:
        return max(checkpoints, key=lambda checkpoint: checkpoint.name)
    # Version 0.1.0 wrote the same files directly into the run directory.
    return run_directory if (run_directory / TENSORS_FILENAME).exists() else None


def remove_superseded_launches(run_directory: StoragePath, latest: StoragePath | None) -> None:
    for launch_directory in (run_directory / "ray").list_children():
        if latest is None or launch_directory != latest.parent:
            remove_written_files(launch_directory)
