"""MXNet RecordIO, as in MS1M and as `im2rec` writes it. The `.idx` file is not needed."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from kithface.common.progress import ProgressCallback, ignore_progress
from kithface.datasets.readers.entries import SkippedFile
from kithface.datasets.readers.file_errors import translate_read_errors
from kithface.errors import KithfaceError
from kithface.vision.decode import MAX_PHOTO_BYTES

MAGIC = struct.pack("<I", 0xCED7230A)

_FRAME = struct.Struct("<4sI")
_HEADER = struct.Struct("<IfQQ")
_LABEL = struct.Struct("<f")
_LENGTH_BITS = 29
_COMPLETE, _FIRST, _MIDDLE, _LAST = range(4)
_PROGRESS_INTERVAL_RECORDS = 4096


def find_recordio(source: Path) -> Path | None:
    """Returns the `.rec` file that `source` is or contains."""
    if not source.is_dir():
        return source if source.suffix.lower() == ".rec" else None
    with translate_read_errors(source):
        candidates = sorted(
            path
            for path in source.iterdir()
            if path.suffix.lower() == ".rec" and path.name[0] != "."
        )
    if len(candidates) > 1 and source / "train.rec" in candidates:
        return source / "train.rec"
    if len(candidates) > 1:
        raise KithfaceError(f"{source} contains several .rec files; specify the one to import.")
    return candidates[0] if candidates else None


def read_recordio(
    path: Path, progress: ProgressCallback = ignore_progress
) -> Iterator[tuple[str, str, bytes] | SkippedFile]:
    """Yields identity, key and encoded image, in file order. A key is `class/index`."""
    with translate_read_errors(path), path.open("rb", buffering=2**20) as file:
        size_mib = path.stat().st_size // 2**20 + 1
        for index, payload in enumerate(_iter_payloads(file, path)):
            if index % _PROGRESS_INTERVAL_RECORDS == 0:
                progress("Importing MiB of records", file.tell() // 2**20, size_mib)
            try:
                label_count, label, _, _ = _HEADER.unpack_from(payload)
                image_offset = _HEADER.size + _LABEL.size * label_count
                if label_count:
                    (label,) = _LABEL.unpack_from(payload, _HEADER.size)
            except struct.error:
                image_offset = len(payload) + 1
            if image_offset > len(payload):
                yield SkippedFile(f"record {index}", "The record is truncated.")
            elif label_count and image_offset == len(payload):
                continue  # InsightFace's table of identities, which duplicates the labels.
            elif label < 0 or not label.is_integer():
                yield SkippedFile(f"record {index}", f"The label {label:g} is not a class number.")
            else:
                identity = str(int(label))
                yield identity, f"{identity}/{index}", payload[image_offset:]
        progress("Importing MiB of records", size_mib, size_mib)


def _iter_payloads(file: BinaryIO, path: Path) -> Iterator[bytes]:
    """A corrupt frame raises an error, since the number of records lost after it is unknown."""
    multipart_payload: bytearray | None = None
    while frame := file.read(_FRAME.size):
        magic, flag_and_length = _FRAME.unpack(frame.ljust(_FRAME.size, b"\xff"))
        continuation_flag, length = divmod(flag_and_length, 2**_LENGTH_BITS)
        expected_flags = (_COMPLETE, _FIRST) if multipart_payload is None else (_MIDDLE, _LAST)
        if magic != MAGIC or continuation_flag not in expected_flags or length > MAX_PHOTO_BYTES:
            raise _create_corruption_error(path, file.tell() - len(frame))
        payload = file.read(length)
        if len(payload) < length:
            raise _create_corruption_error(path, file.tell())
        file.read(-length % 4)
        if continuation_flag == _COMPLETE:
            yield payload
        elif multipart_payload is None:
            multipart_payload = bytearray(payload)
        else:
            multipart_payload += MAGIC + payload
            if len(multipart_payload) > MAX_PHOTO_BYTES:
                raise _create_corruption_error(path, file.tell())
            if continuation_flag == _LAST:
                yield bytes(multipart_payload)
                multipart_payload = None
    if multipart_payload is not None:
        raise _create_corruption_error(path, file.tell())


def _create_corruption_error(path: Path, offset: int) -> KithfaceError:
    if offset == 0:
        return KithfaceError(f"{path} is not a RecordIO file.")
    return KithfaceError(f"{path} is truncated or damaged at byte {offset:,}; copy it again.")
