"""Validates the images of RecordIO files and verification sets, mostly without decoding them."""

import struct
from contextlib import suppress
from typing import NamedTuple

from kithface.datasets.readers.face_conversion import convert_crop
from kithface.errors import KithfaceError
from kithface.vision.crops import decode_face

MAX_PASSTHROUGH_SIDE = 512

_JPEG_START, _JPEG_END = b"\xff\xd8\xff", b"\xff\xd9"
_PNG_START, _PNG_END = b"\x89PNG\r\n\x1a\n", b"IEND\xaeB`\x82"
_BASELINE, _EXTENDED, _PROGRESSIVE, _START_OF_SCAN = 0xC0, 0xC1, 0xC2, 0xDA
_CACHED_HEADER_COUNT = 8


class _Header(NamedTuple):
    width: int = 0
    height: int = 0
    scan_offset: int | None = None
    """Where the compressed data starts, if the image is a JPEG with a single scan."""


class RecordImageConverter:
    """Returns an image that `decode_face` accepts, or raises `KithfaceError`.

    A single-scan JPEG decodes if its header does, since errors in the scan are only warnings.
    Most files use one header throughout, so only their first image is decoded.
    """

    def __init__(self) -> None:
        self._valid_headers: tuple[bytes, ...] = ()

    def __call__(self, content: bytes) -> bytes:
        if content.startswith(self._valid_headers) and content.endswith(_JPEG_END):
            return content
        width, height, scan_offset = _parse_header(content)
        if 0 < width == height <= MAX_PASSTHROUGH_SIDE:
            with suppress(KithfaceError):  # `convert_crop` reports the cause
                decode_face(content)
                if scan_offset:
                    headers = (content[:scan_offset], *self._valid_headers)
                    self._valid_headers = headers[:_CACHED_HEADER_COUNT]
                return content
        decode_face(converted := convert_crop(content))
        return converted


def _parse_header(content: bytes) -> _Header:
    """The size is 0 unless `content` is a JPEG or a PNG that ends with its end marker."""
    if content.startswith(_PNG_START) and content.endswith(_PNG_END):
        return _Header(int.from_bytes(content[16:20]), int.from_bytes(content[20:24]))
    if not (content.startswith(_JPEG_START) and content.endswith(_JPEG_END)):
        return _Header()
    offset, frame = 2, None
    while offset + 9 < len(content) and content[offset] == 0xFF:
        marker, length = struct.unpack_from(">BH", content, offset + 1)
        if marker in (_BASELINE, _EXTENDED, _PROGRESSIVE) and frame is None:
            frame = marker, *struct.unpack_from(">HHB", content, offset + 5)
        elif marker == _START_OF_SCAN and frame:
            frame_marker, height, width, component_count = frame
            is_single_scan = frame_marker != _PROGRESSIVE and content[offset + 4] == component_count
            return _Header(width, height, offset + 2 + length if is_single_scan else None)
        offset += 2 + length
    return _Header()
