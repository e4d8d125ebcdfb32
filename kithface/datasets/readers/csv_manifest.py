"""Reads a CSV manifest with a path column and an identity column."""

import os
import unicodedata
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from kithface.common.names import validate_name
from kithface.datasets.readers.csv_columns import IDENTITY_HEADERS, ColumnIndices, read_columns
from kithface.datasets.readers.entries import (
    LabeledImageFile,
    SkippedFile,
    has_photo_extension,
    read_photo_file,
)
from kithface.datasets.readers.file_tree import normalize_filename
from kithface.errors import KithfaceError

PATH_HEADERS = ("path", "filepath", "imagepath", "file", "filename", "image", "photo")


def iter_manifest_entries(source: Path) -> Iterator[LabeledImageFile | SkippedFile]:
    """In row order. Relative paths are resolved against the manifest's directory."""
    for line_number, path, name in read_columns(
        source, (PATH_HEADERS, IDENTITY_HEADERS), _infer_columns
    ):
        posix_path = path.replace("\\", "/")
        if not posix_path:
            yield SkippedFile(f"line {line_number}", "The row has no path.")
            continue
        key = normalize_filename(Path(posix_path).as_posix())
        try:
            identity = validate_name(name)
        except KithfaceError as error:
            yield SkippedFile(key, str(error))
        else:
            yield LabeledImageFile(
                identity, key, partial(_read_listed_file, source.parent, posix_path)
            )


def _read_listed_file(base_directory: Path, posix_path: str) -> bytes:
    # Typed paths are usually NFC, and the names of files copied from macOS are NFD.
    spellings = [posix_path, *(unicodedata.normalize(form, posix_path) for form in ("NFC", "NFD"))]
    paths = [base_directory / spelling for spelling in spellings]
    return read_photo_file(next(filter(os.path.lexists, paths), paths[0]))


def _infer_columns(row: list[str]) -> ColumnIndices | None:
    paths = [column for column, cell in enumerate(row) if has_photo_extension(cell)]
    names = [column for column, cell in enumerate(row) if cell and column not in paths]
    return (paths[0], names[0]) if len(paths) == len(names) == 1 else None
