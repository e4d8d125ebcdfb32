"""Reads a zip file as a tree. Nothing is extracted, so a member's path causes no write."""

import io
import weakref
import zipfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from kithface.datasets.readers.file_errors import translate_read_errors
from kithface.datasets.readers.file_tree import (
    DirectoryNode,
    FileNode,
    InvalidNode,
    Node,
    normalize_filename,
)
from kithface.errors import KithfaceError, TooLargeError
from kithface.vision.decode import MAX_PHOTO_BYTES, check_photo_bytes

MAX_INDEX_BYTES = 2 * MAX_PHOTO_BYTES
"""About a million files. The index is loaded into memory."""
MAX_COMPRESSION_RATIO = 100
MAX_DEPTH = 32

_ENCRYPTED_FLAG = 0x1


class _BoundedFile(io.FileIO):
    """`zipfile` reads the whole index with one call, so its size is checked there."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size is not None and size > MAX_INDEX_BYTES:
            raise TooLargeError(
                f"{self.name} lists too many files; unpack it and import the directory."
            )
        return super().read(size)


def open_zip_tree(path: Path) -> DirectoryNode:
    """The archive stays open for as long as any node of the tree is referenced."""
    archive = _open_archive(path)
    uncompressed_size = sum(member.file_size for member in archive.infolist())
    if uncompressed_size > max(MAX_PHOTO_BYTES, MAX_COMPRESSION_RATIO * path.stat().st_size):
        raise TooLargeError(
            f"{path} would unpack to {uncompressed_size:,} bytes, more than "
            f"{MAX_COMPRESSION_RATIO} times its size. Photos do not compress that much."
        )
    children_by_path: dict[tuple[str, ...], list[Node]] = {(): []}
    for member in archive.infolist():
        name = normalize_filename(member.filename).replace("\\", "/")
        parts = tuple(part for part in name.split("/") if part not in ("", "."))
        if name.endswith("/") or not parts:
            continue
        if ".." in parts or len(parts) > MAX_DEPTH:
            reason = f"The path is outside the archive, or deeper than {MAX_DEPTH} levels."
            children_by_path[()].append(InvalidNode(f"/{name}", reason))
            continue
        for depth in range(1, len(parts)):
            if parts[:depth] not in children_by_path:
                children = children_by_path[parts[:depth]] = []
                children_by_path[parts[: depth - 1]].append(
                    DirectoryNode(parts[depth - 1], children.copy)
                )
        children_by_path[parts[:-1]].append(
            FileNode(parts[-1], partial(_read_member, archive, member))
        )
    return DirectoryNode(path.stem, children_by_path[()].copy)


def _open_archive(path: Path) -> zipfile.ZipFile:
    with translate_read_errors(path), ExitStack() as cleanup:
        file = cleanup.enter_context(_BoundedFile(path))
        try:
            # macOS and Linux write UTF-8 names without setting the UTF-8 flag.
            archive = zipfile.ZipFile(file, metadata_encoding="utf-8")
        except UnicodeDecodeError:
            raise KithfaceError(
                f"The file names in {path} are not UTF-8; unpack it and import the directory."
            ) from None
        except (zipfile.BadZipFile, NotImplementedError) as error:
            raise KithfaceError(f"{path} is not a zip file, or is truncated.") from error
        weakref.finalize(archive, cleanup.pop_all().close)
    return archive


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    check_photo_bytes(member.file_size)
    if member.flag_bits & _ENCRYPTED_FLAG:
        raise KithfaceError("The file is protected by a password.")
    # With the other methods, `zipfile` does not limit a block's decompressed size.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise KithfaceError("The file is not compressed with Deflate; unpack the archive first.")
    try:
        with archive.open(member) as file:
            return file.read(member.file_size)
    except Exception as error:  # zlib, zipfile and the file system raise unrelated types.
        raise KithfaceError("The file is damaged in the archive.") from error
