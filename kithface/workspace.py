"""The directory that holds all state. Importing this is cheap, since every command does."""

import os
import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from platformdirs import user_data_path

from kithface.common.files import write_atomically
from kithface.common.temporary import create_temporary_directory, remove_abandoned_directories
from kithface.errors import ConflictError, KithfaceError

if TYPE_CHECKING:
    from filelock import BaseFileLock

    from kithface.common.storage_path import StoragePath
    from kithface.config import Config

_MARKER_FILE = "kithface-workspace"
# Version 0.1.0 wrote no marker. Each of its commands that stored anything left one of these.
_UNMARKED_WORKSPACE_FILES = (
    "kithface.db",
    "locks/database",
    "locks/registry",
    "locks/services",
    "storage/models/detector.onnx",
)


@dataclass(frozen=True)
class Workspace:
    home: Path

    @classmethod
    def open(cls, home: Path | None = None) -> Workspace:
        home = home or Path(os.environ.get("KITHFACE_HOME") or user_data_path("kithface"))
        home = home.expanduser().resolve()
        home.mkdir(parents=True, exist_ok=True)
        _initialize_workspace(home)
        home.chmod(0o700)
        return cls(home)

    def __getstate__(self) -> dict[str, Any]:
        """A pickled copy keeps this process's settings on another node."""
        return {"home": self.home, "config": self.config}

    def ensure_directory(self, name: str) -> Path:
        (self.home / name).mkdir(exist_ok=True)
        return self.home / name

    @cached_property
    def id(self) -> str:
        """Prefixes the directories that this workspace creates in the storage."""
        marker = self.home / _MARKER_FILE
        with self.lock("id"):
            if not marker.read_text():
                write_atomically(marker, secrets.token_hex(6).encode())
        return marker.read_text().strip()

    def create_scratch_directory(self) -> AbstractContextManager[Path]:
        """For temporary copies of personal data, which `remove_abandoned_scratch` reaches."""
        return create_temporary_directory(self.ensure_directory("scratch"))

    def remove_abandoned_scratch(self) -> None:
        remove_abandoned_directories(self.home / "scratch")

    def lock(self, name: str) -> BaseFileLock:
        """Held across processes, and released if its holder dies."""
        from filelock import FileLock

        return FileLock(self.ensure_directory("locks") / name)

    @contextmanager
    def lock_stored_data(self, exclusive: bool = False) -> Iterator[None]:
        """Whatever copies stored faces takes it shared. An erasure takes it exclusively."""
        import fcntl

        mode = fcntl.LOCK_EX | fcntl.LOCK_NB if exclusive else fcntl.LOCK_SH
        with (self.ensure_directory("locks") / "data").open("a") as file:
            try:
                fcntl.flock(file, mode)
            except BlockingIOError:
                raise ConflictError(
                    "An import, a training run, a promotion or a backup is using the stored data. "
                    "Try again when it has ended."
                ) from None
            yield

    @cached_property
    def config(self) -> Config:
        from kithface.config import read_config

        return read_config()

    @cached_property
    def storage(self) -> StoragePath:
        from kithface.common.storage_path import StoragePath

        root = self.config.storage or str(self.home / "storage")
        return StoragePath(root if "://" in root else str(self.home / root))

    @property
    def token_file(self) -> Path:
        return self.home / "token"

    def get_owner_token(self) -> str:
        """The owner's token, created on first use."""
        if not self.token_file.exists():
            with self.lock("token"):
                if not self.token_file.exists():
                    write_atomically(self.token_file, secrets.token_urlsafe(32).encode(), 0o600)
        if not (token := self.token_file.read_text().strip()):
            raise KithfaceError(f"{self.token_file} is empty. Delete it to get a new token.")
        return token

    @property
    def detector_file(self) -> StoragePath:
        return self.storage / "models/detector.onnx"

    def read_detector(self) -> bytes:
        """Returns the same object until the file changes."""
        if (size_and_mtime := self.detector_file.get_size_and_mtime()) is None:
            raise KithfaceError(
                "No face detector is set. Run `kithface model detector` to download YuNet, or "
                "`kithface model detector FILE`. Crops with the aligned option need none."
            )
        return _read_cached(self.detector_file, size_and_mtime)


def _initialize_workspace(home: Path) -> None:
    """Marks an empty directory as a workspace, and refuses one that holds other files."""
    # Listed before the marker is checked, since a concurrent first command creates that first.
    names = {path.name for path in home.iterdir()} - {"lost+found"}
    if (home / _MARKER_FILE).exists():
        return
    if names and not any((home / name).is_file() for name in _UNMARKED_WORKSPACE_FILES):
        raise KithfaceError(
            f"{home} is not a Kithface workspace, and it is not empty: it holds {min(names)!r}. "
            "Set KITHFACE_HOME to a new or empty directory."
        )
    (home / _MARKER_FILE).touch()


def get_current_username() -> str:
    import psutil

    return psutil.Process().username()


@lru_cache(1)
def _read_cached(file: StoragePath, size_and_mtime: object) -> bytes:
    return file.read_bytes()
