"""Writes a workspace to one zip file. `restore_backup` reads it."""

import json
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from kithface.common.files import create_private_file
from kithface.common.progress import ProgressCallback
from kithface.errors import KithfaceError
from kithface.registry import compat
from kithface.registry import database as registry_database
from kithface.registry.model_files import list_domain_directories
from kithface.registry.registry import ModelRegistry
from kithface.store import database
from kithface.store.sqlite_files import copy_database, query_column
from kithface.workspace import Workspace

FORMAT = 1
MANIFEST_FILE = "kithface-backup.json"
DATABASE_FILES = (database.SQLITE_FILE, registry_database.SQLITE_FILE)


def create_backup(workspace: Workspace, file: Path, progress: ProgressCallback) -> None:
    """Safe while the service runs. Caches, checkpoints and the owner's token are excluded."""
    check_embedded(workspace)
    if file.exists():
        raise KithfaceError(f"{file} exists already.")
    database.open_database(workspace)
    ModelRegistry(workspace)
    storage = workspace.storage
    with (
        workspace.lock_stored_data(),
        workspace.create_scratch_directory() as snapshot_directory,
        create_private_file(file) as output,
        zipfile.ZipFile(output, "w") as archive,
    ):
        manifest = {"format": FORMAT, "storage": storage.uri, "workspace": workspace.id}
        archive.writestr(MANIFEST_FILE, json.dumps(manifest))
        # Files are written before the rows that name them, so the databases go first.
        # The gallery's goes before MLflow's, which then knows every version that it names.
        for name in DATABASE_FILES:
            copy_database(workspace.home / name, snapshot_directory / name)
            archive.write(snapshot_directory / name, name)
        directories = list_dataset_directories(snapshot_directory) | list_model_directories(
            snapshot_directory, lambda path: (storage / path).read_bytes()
        )
        stored_files = [
            stored_file
            for directory in sorted(directories)
            for stored_file in (storage / directory).list_files()
            if "/features/" not in stored_file.relative and stored_file.name[-8:] != ".partial"
        ]
        for index, stored_file in enumerate([workspace.detector_file, *stored_files]):
            progress("Copying", index, len(stored_files))
            if stored_file.exists():
                archive.writestr(f"storage/{stored_file.relative}", stored_file.read_bytes())


def check_embedded(workspace: Workspace) -> None:
    if workspace.config.database_url or workspace.config.mlflow_url:
        raise KithfaceError(
            "This workspace keeps its records on servers. Back those up with their own tools, "
            "such as pg_dump."
        )


def list_dataset_directories(database_directory: Path) -> set[str]:
    """Relative to the storage."""
    return set(query_column(database_directory / database.SQLITE_FILE, "datasets", "folder"))


def list_model_directories(database_directory: Path, read_file: Callable[[str], bytes]) -> set[str]:
    """Each MLflow run's, and those of its exemplars and test sets. Relative to the storage."""
    registry_file = database_directory / registry_database.SQLITE_FILE
    directories = set()
    for run_id in compat.read_run_ids(registry_file):
        directories.add(f"models/{run_id}")
        # An unfinished registration, a user's run, or a damaged file, which `audit verify` reports.
        with suppress(FileNotFoundError, KeyError, ValueError):
            model_json = read_file(f"models/{run_id}/artifacts/model/model.json")
            directories |= set(map(get_top_directory, list_domain_directories(model_json)))
    return directories


def get_top_directory(relative_path: str) -> str:
    """Such as `domains/NAME`, for any path below it."""
    return "/".join(relative_path.split("/")[:2])
