"""Imports a directory, a zip file, a CSV manifest or RecordIO as a data set."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

from kithface.common.names import normalize_name
from kithface.common.parallel import get_default_worker_count, map_in_order
from kithface.common.progress import ProgressCallback, ignore_progress
from kithface.common.storage_path import StoragePath
from kithface.datasets.readers.dispatch import ReadResult, read_faces
from kithface.datasets.readers.entries import SkippedFile
from kithface.datasets.readers.recordio import find_recordio
from kithface.datasets.shards import SHARD_ROWS, Dataset, Record, write_manifest, write_shard
from kithface.errors import ConflictError, KithfaceError
from kithface.ownership import remove_written_files

__all__ = ["ImportResult", "SkippedFile", "import_dataset", "needs_detector"]


@dataclass(frozen=True)
class ImportResult:
    dataset: Dataset
    skipped: list[SkippedFile]


def needs_detector(source: Path) -> bool:
    """RecordIO always contains aligned faces. Any other source may contain uncropped photos."""
    return find_recordio(source) is None


def import_dataset(
    source: Path,
    output_directory: StoragePath,
    *,
    detector: bytes | None,
    progress: ProgressCallback = ignore_progress,
    worker_count: int | None = None,
) -> ImportResult:
    """Without `detector`, a YuNet model, the images are assumed to be aligned crops.

    `output_directory` must be new or empty, and is removed if the import fails.
    """
    worker_count = worker_count or get_default_worker_count()
    if output_directory.list_children():
        raise ConflictError(f"{output_directory.path} already contains a data set or other files.")
    label_encoder = _LabelEncoder()
    try:
        with closing(read_faces(source, detector, progress, worker_count)) as results:
            records = label_encoder.assign_labels(results)
            shards = list(
                map_in_order(
                    lambda indexed_batch: write_shard(output_directory, *indexed_batch),
                    enumerate(batched(records, SHARD_ROWS)),
                    worker_count,
                    buffer_size=worker_count,
                )
            )
        if not shards:
            raise KithfaceError(_format_empty_import_error(source, label_encoder.skipped))
        return ImportResult(
            write_manifest(output_directory, label_encoder.names, shards), label_encoder.skipped
        )
    except BaseException:
        remove_written_files(output_directory)
        raise


class _LabelEncoder:
    """Assigns consecutive labels, in the order of each identity's first valid image."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.skipped: list[SkippedFile] = []
        self._label_by_name_key: dict[str, int] = {}

    def assign_labels(self, results: Iterable[ReadResult]) -> Iterator[Record]:
        label_by_spelling: dict[str, int] = {}
        for result in results:
            if isinstance(result, SkippedFile):
                self.skipped.append(result)
                continue
            name, key, image = result
            if name not in label_by_spelling:
                label_by_spelling[name] = self._get_or_assign_label(name)
            yield Record(label_by_spelling[name], key, image)

    def _get_or_assign_label(self, name: str) -> int:
        label = self._label_by_name_key.setdefault(normalize_name(name), len(self.names))
        if label == len(self.names):
            self.names.append(name)
        return label


def _format_empty_import_error(source: Path, skipped: list[SkippedFile]) -> str:
    if not skipped:
        return f"{source} contains no images."
    [(reason, count)] = Counter(entry.reason for entry in skipped).most_common(1)
    example = next(entry.key for entry in skipped if entry.reason == reason)
    return (
        f"{source} contains no usable image. For {count} of {len(skipped)} files, "
        f"such as {example}, the reason is: {reason}"
    )
