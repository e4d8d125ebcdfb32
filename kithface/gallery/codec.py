"""Serialization of gallery values: a JSON header, then float32 arrays. Nothing is pickled."""

import json
import math
import struct
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from kithface.common.arrays import Embeddings
from kithface.errors import KithfaceError

FORMAT_VERSION = 1
_PREFIX = struct.Struct("<4sHII")  # magic, format version, header length, CRC-32 of the body


def serialize_record(magic: bytes, fields: Any, arrays: Sequence[Embeddings]) -> bytes:
    header = json.dumps([fields, [array.shape for array in arrays]]).encode()
    body = header + b"".join(array.astype("<f4").tobytes() for array in arrays)
    return _PREFIX.pack(magic, FORMAT_VERSION, len(header), zlib.crc32(body)) + body


def deserialize_record(magic: bytes, data: bytes) -> tuple[Any, list[Embeddings]]:
    if len(data) < _PREFIX.size or data[:4] != magic:
        raise KithfaceError(
            f"these {len(data)} bytes are not gallery data of type {magic.decode()}"
        )
    _, version, offset, checksum = _PREFIX.unpack_from(data)
    if version != FORMAT_VERSION:
        raise KithfaceError(
            f"gallery data has format {version}; this Kithface reads format {FORMAT_VERSION}"
        )
    body = bytes(data[_PREFIX.size :])
    if zlib.crc32(body) != checksum:
        raise KithfaceError("gallery data is corrupt: its checksum does not match")
    try:
        fields, shapes = json.loads(body[:offset])
    except ValueError:
        raise KithfaceError("gallery data is corrupt: its header cannot be parsed") from None
    arrays = []
    for shape in shapes:
        arrays.append(np.frombuffer(body, "<f4", math.prod(shape), offset).reshape(shape).copy())
        offset += arrays[-1].nbytes
    return fields, arrays
