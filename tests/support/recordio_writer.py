"""Writes MXNet RecordIO without MXNet, for tests and benchmarks."""

import struct
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

MAGIC = struct.pack("<I", 0xCED7230A)


def write_recordio(path: Path, records: Iterable[tuple[int, bytes]], ms1m: bool = True) -> None:
    """Streams (class, encoded image) to `path`.

    With `ms1m`, keys count from 1, and InsightFace's metadata records follow the images:
    key 0, then a range of keys for each run of one class.
    """
    run_start_keys, previous_label, end_key = [], None, int(ms1m)
    with path.open("wb") as file:
        for key, (label, image) in enumerate(records, int(ms1m)):
            file.write(encode_frame(encode_payload(key, label, image)))
            if ms1m and label != previous_label:
                run_start_keys.append(key)
            previous_label, end_key = label, key + 1
        if ms1m:
            file.write(encode_frame(encode_payload(0, [end_key, end_key + len(run_start_keys)])))
            for key, span in enumerate(pairwise([*run_start_keys, end_key]), end_key):
                file.write(encode_frame(encode_payload(key, span)))


def encode_payload(key: int, label: float | Sequence[float], image: bytes = b"") -> bytes:
    if isinstance(label, Sequence):
        return struct.pack(f"<IfQQ{len(label)}f", len(label), 0, key, 0, *label) + image
    return struct.pack("<IfQQ", 0, label, key, 0) + image


def encode_frame(content: bytes) -> bytes:
    """Frames one record, splitting it at each 4-byte-aligned occurrence of the magic number."""
    parts, start = [], 0
    offset = content.find(MAGIC)
    while offset >= 0:
        if offset % 4 == 0:
            parts.append(content[start:offset])
            start = offset + 4
        offset = content.find(MAGIC, offset + 1)
    parts.append(content[start:])
    continuation_flags = [0] if len(parts) == 1 else [1, *[2] * (len(parts) - 2), 3]
    return b"".join(
        MAGIC + struct.pack("<I", flag << 29 | len(part)) + part + bytes(-len(part) % 4)
        for flag, part in zip(continuation_flags, parts, strict=True)
    )
