"""Converts a source image to the encoded face that a shard stores."""

from kithface.vision.crops import encode_face, validate_aligned_crop
from kithface.vision.decode import decode_photo, is_canonical_crop
from kithface.vision.detect import Detector
from kithface.vision.primary_face import extract_primary_face


class FaceCropper:
    """Detects, aligns and encodes the primary face of an uncropped photo."""

    def __init__(self, model: bytes) -> None:
        self._detector = Detector(model)

    def __call__(self, content: bytes) -> bytes:
        return encode_face(extract_primary_face(self._detector, content).crop)


def convert_crop(content: bytes) -> bytes:
    face = validate_aligned_crop(decode_photo(content))
    return content if is_canonical_crop(content) else encode_face(face)
