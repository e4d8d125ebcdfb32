"""Aligned faces, the input of encoders and the content of shards."""

import cv2
import numpy as np
from numpy.typing import NDArray

from kithface.errors import KithfaceError
from kithface.vision import FACE_SIZE

Image = NDArray[np.uint8]
"""Height × width × 3, in RGB order."""

TEMPLATE = np.array(
    [
        (38.2946, 51.6963),
        (73.5318, 51.5014),
        (56.0252, 71.7366),
        (41.5493, 92.3655),
        (70.7299, 92.2041),
    ]
)
"""Where the eyes, the nose tip and the mouth corners lie in an aligned face, as (x, y)."""

JPEG_QUALITY = 95


def decode_face(encoded: bytes) -> Image:
    """Decodes a stored crop. Untrusted files must go through `decode_photo`."""
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
    face = cv2.imdecode(np.frombuffer(encoded, np.uint8), flags) if encoded else None
    if face is None:
        raise KithfaceError("A stored face is damaged and cannot be decoded.")
    return validate_aligned_crop(np.asarray(face, np.uint8))


def encode_face(face: Image) -> bytes:
    bgr = cv2.cvtColor(face, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()


def validate_aligned_crop(image: Image) -> Image:
    """Returns an already aligned crop at `FACE_SIZE`. It must be square."""
    height, width = image.shape[:2]
    if height != width:
        raise KithfaceError(
            f"An aligned face must be square, but this image is {width} × {height}. "
            "For whole photos, do not set the aligned option."
        )
    return resize_image(image, FACE_SIZE, FACE_SIZE)


def resize_image(image: Image, width: int, height: int) -> Image:
    if image.shape[:2] == (height, width):
        return image
    # Linear interpolation skips pixels when it downscales, which aliases.
    interpolation = cv2.INTER_AREA if width < image.shape[1] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(image, (width, height), interpolation=interpolation), np.uint8)


def flip_horizontally(face: Image) -> Image:
    """Uses OpenCV, since copying NumPy's reversed view takes as long as decoding the face."""
    return np.asarray(cv2.flip(face, 1), np.uint8)


def to_uint8(levels: NDArray[np.floating]) -> Image:
    """Rounds `levels` and clips them to [0, 255]."""
    return np.asarray(np.clip(levels + 0.5, 0, 255), np.uint8)
