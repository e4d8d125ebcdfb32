"""Temporary directories that are removed later if their process is killed."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = "kithface-"
_LOCK_FILE = "in-use"


@contextmanager
def create_temporary_directory(parent: Path | None = None) -> Iterator[Path]:
    """Yields an empty directory that only this user can access, even if its mode changes."""
    parent = parent or Path(tempfile.gettempdir())
    remove_abandoned_directories(parent)
    root = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    try:
        # The file gets its final name once it is locked, so that it never appears abandoned.
        with (root / "new").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            (root / "new").rename(root / _LOCK_FILE)
            (root / "d").mkdir()  # a short name, since Ray creates Unix sockets below it
            try:
                yield root / "d"
            finally:
                shutil.rmtree(root / "d", ignore_errors=True)
    finally:
        shutil.rmtree(root, ignore_errors=True)


def remove_abandoned_directories(parent: Path) -> None:
    """Removes what `create_temporary_directory` created in `parent` for an exited process."""
    for lock_file in parent.glob(f"{_PREFIX}*/{_LOCK_FILE}"):
        with suppress(OSError):
            if lock_file.parent.lstat().st_uid == os.geteuid():
                with lock_file.open("r+") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(lock_file.parent)
