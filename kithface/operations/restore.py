"""Restores a workspace from a backup."""

import json
import re
import shutil
import sqlite3
import zipfile
from contextlib import suppress
from pathlib import Path, PurePosixPath

from kithface.common.files import replace_durably, write_atomically
from kithface.common.progress import ProgressCallback
from kithface.common.storage_path import StoragePath
from kithface.errors import ConflictError, KithfaceError
from kithface.operations import backup
from kithface.operations.backup import DATABASE_FILES, MANIFEST_FILE
from kithface.operations.dataset_erasure import apply_tombstones
from kithface.operations.footage_retention import expire_footage
from kithface.ownership import is_inside_workspace, list_own_directories, remove_written_files
from kithface.registry import compat
from kithface.registry import database as registry_database
from kithface.store import database
from kithface.store.carry_over import carry_over_changes
from kithface.store.sqlite_files import query_column
from kithface.store.tombstones import list_tombstones
from kithface.workspace import Workspace

_MEMBER_PREFIXES = ("storage/datasets/", "storage/domains/", "storage/models/")
_USER_TABLES = ("cameras", "datasets", "people", "schedules", "tokens", "webhooks")


def restore_backup(
    workspace: Workspace, file: Path, replace: bool, by: str, progress: ProgressCallback
) -> None:
    """What was erased, revoked, removed or rejected in this workspace since the backup stays so."""
    backup.check_embedded(workspace)
    home, storage = workspace.home, workspace.storage
    marker = home / database.UNFINISHED_RESTORE
    with (
        workspace.lock_stored_data(exclusive=True),
        _open_archive(file, progress) as archive,
        workspace.create_scratch_directory() as staging_directory,
    ):
        own_directories = _list_owned_directories(workspace)
        if not (replace or marker.exists()) and (own_directories or _has_rows(workspace)):
            raise ConflictError(
                "This workspace is not empty. --replace discards all that it has gained since the "
                "backup; to keep that, back it up first, or set KITHFACE_HOME to a new directory."
            )
        manifest = json.loads(archive.read(MANIFEST_FILE))
        staged_files = [Path(archive.extract(name, staging_directory)) for name in DATABASE_FILES]
        _relocate_artifacts(staged_files[1], manifest["storage"], storage)
        carry_over_changes(workspace, staged_files[0], by)
        # A backup of version 0.1.0 also holds whatever else was in a shared storage.
        directories = backup.list_dataset_directories(staging_directory)
        directories |= backup.list_model_directories(
            staging_directory, lambda path: archive.read(f"storage/{path}")
        )
        targets = {storage / directory for directory in directories}
        if manifest.get("workspace") != workspace.id:
            _check_unused(workspace, targets - own_directories)

        write_atomically(marker, b"")
        _remove_owned_files(workspace, own_directories | targets)
        for path in staged_files:
            for suffix in ("-wal", "-shm", "-journal"):
                (home / f"{path.name}{suffix}").unlink(missing_ok=True)
            replace_durably(path, home / path.name)
        _extract_files(archive, storage, {*directories, workspace.detector_file.relative}, progress)
        engine = database.connect(workspace)
        apply_tombstones(workspace, engine, list_tombstones(engine))
        marker.unlink()
    expire_footage(workspace, engine)


def _open_archive(file: Path, progress: ProgressCallback) -> zipfile.ZipFile:
    """Validates the whole archive, before anything is changed."""
    progress("Checking the backup", 0, 0)
    try:
        archive = zipfile.ZipFile(file)
        # Nothing is compressed, so nothing unpacks to more than the file's own size.
        is_valid = all(map(_is_valid_member, archive.infolist()))
        if not (is_valid and {*DATABASE_FILES} < {*archive.namelist()}) or archive.testzip():
            raise zipfile.BadZipFile
        version = json.loads(archive.read(MANIFEST_FILE))["format"]
    except zipfile.BadZipFile, KeyError, ValueError, EOFError:
        raise KithfaceError(f"{file} is damaged, or is not a Kithface backup.") from None
    if version != backup.FORMAT:
        raise KithfaceError("A newer Kithface wrote this backup; upgrade to use it.")
    return archive


def _is_valid_member(member: zipfile.ZipInfo) -> bool:
    name = member.filename
    is_stored = name.startswith(_MEMBER_PREFIXES) and ".." not in PurePosixPath(name).parts
    return member.compress_type == zipfile.ZIP_STORED and (
        is_stored or name in (MANIFEST_FILE, *DATABASE_FILES)
    )


def _list_owned_directories(workspace: Workspace) -> set[StoragePath]:
    """Those that the workspace owns now. A damaged database or model file adds none."""
    storage, registered = workspace.storage, set[str]()
    with suppress(sqlite3.DatabaseError):
        registered |= backup.list_dataset_directories(workspace.home)
    with suppress(sqlite3.DatabaseError):
        registry_database.recover_misplaced_database(workspace)
        registered |= backup.list_model_directories(
            workspace.home, lambda path: (storage / path).read_bytes()
        )
    directories = {storage / directory for directory in registered}
    for kind in ("datasets", "domains", "models", "runs"):
        directories.update(list_own_directories(workspace, kind))
    return directories


def _has_rows(workspace: Workspace) -> bool:
    file = workspace.home / database.SQLITE_FILE
    try:
        return any(query_column(file, table, "name") for table in _USER_TABLES)
    except sqlite3.DatabaseError:
        return True


def _check_unused(workspace: Workspace, directories: set[StoragePath]) -> None:
    """If two workspaces shared a directory, an erasure in one would damage the other."""
    for directory in directories:
        if not is_inside_workspace(workspace, directory) and directory.list_files():
            raise ConflictError(
                f"{directory.path} is in the backup, but it exists and belongs to another "
                "workspace. Set KITHFACE_STORAGE to a new location, and restore again."
            )


def _remove_owned_files(workspace: Workspace, directories: set[StoragePath]) -> None:
    # Sorted, so that a domain is removed before the model file that refers to it.
    for directory in sorted(directories, key=lambda directory: directory.relative):
        remove_written_files(directory)
    if is_inside_workspace(workspace, workspace.detector_file):
        workspace.detector_file.remove_file()
    for record in workspace.home.glob("mirrors/*/files.json"):
        if re.fullmatch("[0-9a-f]{32}", record.parent.name):
            shutil.rmtree(record.parent)


def _extract_files(
    archive: zipfile.ZipFile,
    storage: StoragePath,
    top_directories: set[str],
    progress: ProgressCallback,
) -> None:
    """A file that still exists is a user's, or a shared detector, and is not overwritten."""
    paths = [n.removeprefix("storage/") for n in archive.namelist() if n.startswith("storage/")]
    for index, path in enumerate(paths):
        progress("Restoring", index, len(paths))
        if backup.get_top_directory(path) in top_directories and not (storage / path).exists():
            (storage / path).write_bytes(archive.read(f"storage/{path}"))


def _relocate_artifacts(registry_file: Path, old_uri: str, storage: StoragePath) -> None:
    if not compat.read_artifact_locations(registry_file):
        raise KithfaceError(
            "The backup's model registry is empty, because version 0.1.0 wrote it from a path "
            "that contains % or ?. Back that workspace up again with this version."
        )
    compat.rewrite_artifact_uris(registry_file, old_uri, storage.uri)
