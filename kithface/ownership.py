"""Decides what may be deleted from a storage that also contains foreign files.

A directory belongs to a workspace if its name or a workspace database identifies it. Inside it,
only files with the names that Kithface writes are deleted.
"""

import re
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from kithface.common.storage_path import StoragePath

if TYPE_CHECKING:
    from kithface.workspace import Workspace

DirectoryKind = Literal["datasets", "domains", "models", "runs"]

_HEX = "[0-9a-f]{32}"
_SHARD = r"shard-\d{5,}(\.\d+)?\.arrow"
_FILE_PATTERNS = (
    _SHARD,
    rf"features/{_HEX}/(flipped-)?{_SHARD}",
    r"identities(\.\d+)?\.json",
    r"(assessment|history|manifest|model)\.json",
    r"(checkpoint|head)\.safetensors",
    r"encoder\.onnx",
    r"refusal\.txt",  # version 0.1.0 wrote it
    rf"ray/{_HEX}/.+",  # a Ray Train run, with its checkpoints
)
_WRITTEN_FILE_PATTERN = re.compile(rf"(.*/)?({'|'.join(_FILE_PATTERNS)})(\.{_HEX}\.partial)?")


def allocate_directory(workspace: Workspace, kind: DirectoryKind) -> StoragePath:
    return workspace.storage / kind / f"{workspace.id}-{uuid.uuid4().hex}"


def locate_run_directory(workspace: Workspace, request_key: str, legacy_key: str) -> StoragePath:
    """`legacy_key` is the name that version 0.1.0 gave the same request's directory."""
    legacy_directory = workspace.storage / "runs" / legacy_key
    if _has_own_name(workspace, legacy_directory) and legacy_directory.exists():
        return legacy_directory
    return workspace.storage / "runs" / f"{workspace.id}-{request_key}"


def list_own_directories(workspace: Workspace, kind: DirectoryKind) -> list[StoragePath]:
    """Returns those whose names show that this workspace created them, registered or not."""
    directories = (workspace.storage / kind).list_children()
    return [directory for directory in directories if _has_own_name(workspace, directory)]


def is_inside_workspace(workspace: Workspace, location: StoragePath) -> bool:
    return location.is_local and Path(location.path).resolve().is_relative_to(workspace.home)


def remove_written_files(
    directory: StoragePath, is_kept: Callable[[StoragePath], bool] = lambda _: False
) -> None:
    """The workspace must own `directory`, which is also removed if no file remains in it."""
    files = directory.list_files()
    removable_files = [
        file
        for file in files
        if _WRITTEN_FILE_PATTERN.fullmatch(file.relative) and not is_kept(file)
    ]
    if len(removable_files) == len(files):
        directory.remove_directory()
    else:
        for file in removable_files:
            file.remove_file()


def _has_own_name(workspace: Workspace, directory: StoragePath) -> bool:
    if re.fullmatch(f"{workspace.id}-{_HEX}", directory.name):
        return True
    # MLflow's run ids and version 0.1.0's names have no prefix. A run also leaves a lock file.
    return bool(re.fullmatch(_HEX, directory.name)) and (
        is_inside_workspace(workspace, directory)
        or (workspace.home / "locks" / f"run-{directory.name}").exists()
    )
