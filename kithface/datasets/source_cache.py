"""Caches the aligned faces of a watched directory or bucket, so each photo is converted once."""

import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pyarrow.fs import FileInfo, FileSelector

from kithface.common.names import normalize_name
from kithface.common.parallel import get_default_worker_count, map_in_order
from kithface.common.storage_path import StoragePath
from kithface.datasets.readers.file_tree import is_ignored_file
from kithface.errors import KithfaceError
from kithface.vision.decode import check_photo_bytes
from kithface.workspace import Workspace

_UNCOMMITTED_MARKER = {"": ("unfinished", None)}
"""Matches no source file, so the next `refresh` reports a change unless `commit` removed it."""


class SourceCache:
    """The cached faces have the source's layout, and import as a directory of aligned crops."""

    def __init__(self, directory: Path) -> None:
        self.faces_directory = directory / "faces"
        self._index_file = StoragePath(str(directory), "files.json")
        self._index: dict[str, tuple[str, str | None]] = {}
        """Maps a path to its fingerprint (size and mtime), and to its skip reason or None."""
        with suppress(FileNotFoundError):
            self._index = json.loads(self._index_file.read_bytes())

    @classmethod
    def for_schedule(cls, workspace: Workspace, schedule_id: str) -> "SourceCache":
        return cls(workspace.ensure_directory("mirrors") / schedule_id)

    @property
    def skipped(self) -> dict[str, str]:
        return {path: reason for path, (_, reason) in self._index.items() if reason}

    @property
    def image_count(self) -> int:
        return len(self._index) - len(self.skipped)

    def refresh(self, source: StoragePath, convert: Callable[[bytes], bytes]) -> bool:
        """Returns whether `source` has changed since the last `commit`."""
        source_files = _list_source_files(source)
        fingerprints = {path: f"{file.size} {file.mtime_ns}" for path, file in source_files.items()}
        previous_count = len(self._index)
        self._index = {
            path: entry for path, entry in self._index.items() if entry[0] == fingerprints.get(path)
        }
        changed_paths = [path for path in source_files if path not in self._index]
        if not changed_paths and len(self._index) == previous_count:
            return False
        for file in list(self.faces_directory.rglob("*")):
            if file.is_file() and str(file.relative_to(self.faces_directory)) not in self._index:
                file.unlink()
        self._index_file.write_bytes(json.dumps(self._index | _UNCOMMITTED_MARKER).encode())

        def cache_face(path: str) -> str | None:
            try:
                check_photo_bytes(source_files[path].size)
                with source.filesystem.open_input_file(source_files[path].path) as file:
                    face = convert(file.read())
            except KithfaceError as error:
                return str(error)
            StoragePath(str(self.faces_directory), path).write_bytes(face)
            return None

        worker_count = get_default_worker_count()
        skip_reasons = map_in_order(cache_face, changed_paths, worker_count, worker_count)
        for path, reason in zip(changed_paths, skip_reasons, strict=True):
            self._index[path] = fingerprints[path], reason
        return True

    def forget(self, source: StoragePath, name: str) -> bool:
        """Deletes the cached faces of `name`, or returns True if `source` still contains any."""
        name_key = normalize_name(name)

        def matches_name(path: str) -> bool:
            return name_key in map(normalize_name, path.split("/")[:-1])

        if any(map(matches_name, _list_source_files(source))):
            return True
        for directory in list(self.faces_directory.rglob("*")):
            if directory.is_dir() and normalize_name(directory.name) == name_key:
                shutil.rmtree(directory)
        self._index = {path: entry for path, entry in self._index.items() if not matches_name(path)}
        self.commit()
        return False

    def commit(self) -> None:
        """Call this after the cached faces have been imported."""
        self._index_file.write_bytes(json.dumps(self._index).encode())


def _list_source_files(source: StoragePath) -> dict[str, FileInfo]:
    try:
        entries = source.filesystem.get_file_info(FileSelector(source.path, recursive=True))
    except OSError:
        raise KithfaceError("The watched directory or bucket cannot be read.") from None
    files = {file.path.removeprefix(f"{source.path}/"): file for file in entries if file.is_file}
    # ".." is an ignored name, so no object key can resolve to a path outside the cache.
    return {
        path: file for path, file in files.items() if not any(map(is_ignored_file, path.split("/")))
    }
