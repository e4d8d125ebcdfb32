"""Atomic, durable writes: after a crash or a power failure, a file is complete or absent."""

import errno
import os
import uuid
from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

from kithface.common.temporary import create_temporary_directory


def write_atomically(path: Path, content: Buffer, mode: int = 0o666) -> None:
    """Creates or replaces `path`, and any missing parent directory."""
    _create_directory(path.parent)
    partial_file = path.with_name(f"{path.name[:50]}.{uuid.uuid4().hex}.partial")
    try:
        with open(partial_file, "xb", opener=partial(os.open, mode=mode)) as file:
            file.write(content)
        replace_durably(partial_file, path)
    finally:
        partial_file.unlink(missing_ok=True)


def replace_durably(source: Path, destination: Path) -> None:
    _sync_path(source)
    source.replace(destination)
    _sync_path(destination.parent)


@contextmanager
def create_private_file(path: Path) -> Iterator[BinaryIO]:
    """For personal data outside the workspace, where no erasure would reach a partial file.

    The file has mode 0600, and is linked when the block exits, so a killed process leaves nothing.
    """
    try:
        descriptor = os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, 0o600)
    except OSError as error:
        if error.errno not in (errno.EOPNOTSUPP, errno.EISDIR):
            raise
    else:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
            # A directory descriptor selects linkat, which follows the link. Its value is unused.
            os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor)
        _sync_path(path.parent)
        return
    # Network file systems lack O_TMPFILE. There, the next call removes a killed process's file.
    with create_temporary_directory(path.parent) as directory:
        (partial_file := directory / "partial").touch(0o600)
        with partial_file.open("wb") as file:
            yield file
        replace_durably(partial_file, path)


def _create_directory(path: Path) -> None:
    if not path.is_dir():
        _create_directory(path.parent)
        path.mkdir(exist_ok=True)
        _sync_path(path.parent)


def _sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some file systems cannot sync a directory
            raise
    finally:
        os.close(descriptor)
