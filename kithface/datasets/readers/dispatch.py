"""Selects the reader for a source, and yields its faces in the stored encoding."""

from collections.abc import Callable, Generator, Iterator
from functools import partial
from pathlib import Path

from kithface.common.parallel import map_in_order
from kithface.common.progress import ProgressCallback
from kithface.datasets.readers.csv_manifest import iter_manifest_entries
from kithface.datasets.readers.directory import iter_tree_entries, open_tree
from kithface.datasets.readers.entries import LabeledImageFile, SkippedFile
from kithface.datasets.readers.face_conversion import FaceCropper, convert_crop
from kithface.datasets.readers.record_images import RecordImageConverter
from kithface.datasets.readers.recordio import find_recordio, read_recordio
from kithface.errors import KithfaceError, NotFoundError

_MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt")

type ReadResult = tuple[str, str, bytes] | SkippedFile
"""An identity, a key and an encoded face, or the reason that a file was skipped."""


def read_faces(
    source: Path, detector: bytes | None, progress: ProgressCallback, worker_count: int
) -> Generator[ReadResult]:
    if recordio_path := find_recordio(source):
        records = read_recordio(recordio_path, progress)
        yield from map(partial(_convert_record, RecordImageConverter()), records)
        return
    iter_entries = _create_entry_iterator_factory(source)
    convert = convert_crop if detector is None else FaceCropper(detector)
    total = sum(1 for _ in iter_entries())
    results = map_in_order(
        partial(_convert_file, convert), iter_entries(), worker_count, buffer_size=8 * worker_count
    )
    for completed, result in enumerate(results, 1):
        progress("Importing photos", completed, total)
        yield result


def is_importable(source: Path) -> bool:
    """Checks the file name only, not the content."""
    suffixes = (".zip", *_MANIFEST_SUFFIXES)
    return source.is_dir() or source.suffix.lower() in suffixes or bool(find_recordio(source))


def _create_entry_iterator_factory(
    source: Path,
) -> Callable[[], Iterator[LabeledImageFile | SkippedFile]]:
    if not source.exists():
        raise NotFoundError(f"{source} does not exist.")
    if source.is_dir() or source.suffix.lower() == ".zip":
        return partial(iter_tree_entries, open_tree(source))
    if source.suffix.lower() in _MANIFEST_SUFFIXES:
        return partial(iter_manifest_entries, source)
    raise KithfaceError(f"{source} is not a directory, a .zip, a .csv or a .rec file.")


def _convert_file(
    convert: Callable[[bytes], bytes], entry: LabeledImageFile | SkippedFile
) -> ReadResult:
    if isinstance(entry, SkippedFile):
        return entry
    try:
        return entry.identity, entry.key, convert(entry.read())
    except KithfaceError as error:
        return SkippedFile(entry.key, str(error))


def _convert_record(convert: Callable[[bytes], bytes], record: ReadResult) -> ReadResult:
    if isinstance(record, SkippedFile):
        return record
    identity, key, content = record
    try:
        return identity, key, convert(content)
    except KithfaceError as error:
        return SkippedFile(key, str(error))
