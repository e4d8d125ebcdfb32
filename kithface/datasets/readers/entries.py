"""The entries that a reader yields: labeled image files, and skipped files."""

import stat
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kithface.errors import KithfaceError
from kithface.vision.decode import check_photo_bytes

_PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".tif", ".tiff"),
    *(".bmp", ".pgm", ".ppm", ".gif", ".heic", ".heif"),
)


@dataclass(frozen=True)
class LabeledImageFile:
    identity: str
    key: str
    """Such as `ada/0001.jpg`."""
    read: Callable[[], bytes]
    """Returns the file's bytes, which are not validated as an image. Raises `KithfaceError`."""


@dataclass(frozen=True, slots=True)
class SkippedFile:
    key: str
    reason: str


def has_photo_extension(name: str) -> bool:
    """A hint about a source's layout. Whether a file is a photo depends on its content alone."""
    return name.lower().endswith(_PHOTO_SUFFIXES)


def read_photo_file(path: Path) -> bytes:
    try:
        file_stat = path.stat()
        if not stat.S_ISREG(file_stat.st_mode):
            raise KithfaceError("This is not a regular file.")
        check_photo_bytes(file_stat.st_size)
        return path.read_bytes()
    except OSError as error:
        raise KithfaceError(f"The file cannot be read: {error.strerror}.") from error
    except ValueError as error:
        raise KithfaceError("The path contains a character that this system cannot use.") from error
