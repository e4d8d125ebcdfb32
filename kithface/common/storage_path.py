"""A file or directory on local disk or in an S3-compatible store."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.fs

from kithface.common.files import write_atomically
from kithface.common.urls import redact_url
from kithface.errors import KithfaceError


@cache
def _open_root(root: str) -> tuple[pa.fs.FileSystem, str]:
    try:
        filesystem, path = pa.fs.FileSystem.from_uri(root)
    except pa.ArrowInvalid:  # its message repeats the URI, with any secret key
        raise KithfaceError(
            f"{redact_url(root)} is not a valid storage URI. Check its scheme and parameters, and "
            "percent-encode special characters in its login."
        ) from None
    return filesystem, path.rstrip("/")


@dataclass(frozen=True)
class StoragePath:
    """`root` is an absolute path or an Arrow filesystem URI; `relative` is a path below it.

    Only `relative` is ever stored, so a workspace can move.
    """

    root: str
    relative: str = ""

    def __truediv__(self, name: str) -> "StoragePath":
        return StoragePath(self.root, f"{self.relative}/{name}".lstrip("/"))

    @property
    def parent(self) -> "StoragePath":
        return StoragePath(self.root, self.relative.rpartition("/")[0])

    @property
    def name(self) -> str:
        return self.relative.rpartition("/")[2]

    @property
    def filesystem(self) -> pa.fs.FileSystem:
        return _open_root(self.root)[0]

    @property
    def path(self) -> str:
        return f"{_open_root(self.root)[1]}/{self.relative}".rstrip("/")

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, pa.fs.LocalFileSystem)

    @property
    def uri(self) -> str:
        """Without a login or parameters."""
        return Path(self.path).as_uri() if self.is_local else f"s3://{self.path}"

    def exists(self) -> bool:
        return bool(self.filesystem.get_file_info(self.path).type != pa.fs.FileType.NotFound)

    def get_size_and_mtime(self) -> tuple[int, int] | None:
        """In bytes and nanoseconds, or None if the path is not a file."""
        info = self.filesystem.get_file_info(self.path)
        return (info.size, info.mtime_ns) if info.is_file else None

    def list_children(self) -> list["StoragePath"]:
        return [self / info.base_name for info in self._list_file_info(recursive=False)]

    def list_files(self) -> list["StoragePath"]:
        """Includes the files in subdirectories."""
        paths = (info.path for info in self._list_file_info(recursive=True) if info.is_file)
        return [self / path.removeprefix(f"{self.path}/") for path in paths]

    def _list_file_info(self, recursive: bool) -> list[pa.fs.FileInfo]:
        selector = pa.fs.FileSelector(self.path, allow_not_found=True, recursive=recursive)
        return list(self.filesystem.get_file_info(selector))

    def read_buffer(self) -> pa.Buffer:
        """The file's bytes: mapped into memory if it is local, downloaded if not."""
        opener = pa.memory_map if self.is_local else self.filesystem.open_input_file
        with opener(self.path) as file:
            return file.read_buffer()

    def read_bytes(self) -> bytes:
        return bytes(self.read_buffer())

    def read_table(self) -> pa.Table:
        return pa.ipc.open_file(self.read_buffer()).read_all()

    def write_bytes(self, content: bytes | pa.Buffer) -> None:
        """The write is atomic. An object store guarantees that without a temporary file."""
        if not self.is_local:
            with self.filesystem.open_output_stream(self.path, compression=None) as stream:
                stream.write(content)
            return
        write_atomically(Path(self.path), content)

    def write_table(self, table: pa.Table) -> str:
        """Returns the file's SHA-256."""
        stream = pa.BufferOutputStream()
        with pa.ipc.new_file(stream, table.schema) as writer:
            writer.write_table(table)
        self.write_bytes(content := stream.getvalue())
        return hashlib.sha256(content).hexdigest()

    def remove_file(self) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_file(self.path)

    def remove_directory(self) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_dir(self.path)

    def download_if_remote(self, cache_directory: Path) -> "StoragePath":
        """Returns this path if it is local, else a cached copy under `cache_directory`."""
        if self.is_local:
            return self
        local_copy = StoragePath(str(cache_directory), self.relative)
        if not local_copy.exists():
            local_copy.write_bytes(self.read_buffer())
        return local_copy
