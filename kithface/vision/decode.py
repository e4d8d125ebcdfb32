"""Decodes untrusted photos into upright RGB images."""

import io
import warnings
from typing import BinaryIO

import numpy as np
import pi_heif
import PIL.Image
from PIL.ExifTags import Base as Tag
from PIL.Image import Transpose

from kithface.errors import KithfaceError, TooLargeError
from kithface.vision import FACE_SIZE
from kithface.vision.crops import Image, to_uint8

MAX_PHOTO_BYTES = 64 * 2**20
MAX_PHOTO_PIXELS = 80_000_000

# Pillow supports more formats, and runs external programs for some of them.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "PPM", "GIF", "HEIF")
_TRANSPOSE_BY_ORIENTATION = {
    2: Transpose.FLIP_LEFT_RIGHT,
    3: Transpose.ROTATE_180,
    4: Transpose.FLIP_TOP_BOTTOM,
    5: Transpose.TRANSPOSE,
    6: Transpose.ROTATE_270,
    7: Transpose.TRANSVERSE,
    8: Transpose.ROTATE_90,
}
_TOO_MANY_PIXELS_MESSAGE = f"The photo has more than {MAX_PHOTO_PIXELS // 10**6} million pixels."

pi_heif.register_heif_opener()
# Any image that triggers this warning exceeds MAX_PHOTO_PIXELS, and raises an error instead.
warnings.filterwarnings("ignore", category=PIL.Image.DecompressionBombWarning)


def decode_photo(content: bytes) -> Image:
    """Returns the first frame, with its EXIF orientation applied, composited over white."""
    check_photo_bytes(len(content))
    try:
        photo = PIL.Image.open(io.BytesIO(content), formats=_FORMATS)
        if photo.width * photo.height > MAX_PHOTO_PIXELS:
            raise TooLargeError(_TOO_MANY_PIXELS_MESSAGE)
        photo.load()
        transpose = _get_exif_transpose(photo)
        return _convert_to_rgb(photo if transpose is None else photo.transpose(transpose))
    except PIL.Image.DecompressionBombError:
        raise TooLargeError(_TOO_MANY_PIXELS_MESSAGE) from None
    except PIL.UnidentifiedImageError:
        raise KithfaceError(
            "The file is not a readable JPEG, PNG, WebP, TIFF, BMP, PGM, GIF or HEIC image."
        ) from None
    except (KithfaceError, MemoryError):
        raise
    except Exception as error:  # Each decoder raises its own exception types.
        raise KithfaceError("The image is truncated or damaged.") from error


def is_photo(file: BinaryIO) -> bool:
    """Checks only the signature, so a corrupt photo passes. Rewinds `file`."""
    signature = file.read(32)
    file.seek(0)
    PIL.Image.init()
    plugins = (PIL.Image.OPEN[format_name] for format_name in _FORMATS)
    return any(accept_signature and accept_signature(signature) for _, accept_signature in plugins)


def check_photo_bytes(byte_count: int) -> None:
    if byte_count > MAX_PHOTO_BYTES:
        raise TooLargeError(f"The photo is larger than {MAX_PHOTO_BYTES // 2**20} MiB.")


def is_canonical_crop(content: bytes) -> bool:
    """Whether `decode_face` and `decode_photo` agree on `content`, which must be a valid photo."""
    photo = PIL.Image.open(io.BytesIO(content), formats=_FORMATS)
    return (
        photo.format in ("JPEG", "PNG")
        and photo.size == (FACE_SIZE, FACE_SIZE)
        and photo.mode in ("RGB", "L")
        and not photo.has_transparency_data
        and _get_exif_transpose(photo) is None
    )


def _get_exif_transpose(photo: PIL.Image.Image) -> Transpose | None:
    # ImageOps.exif_transpose also writes the tags back, and fails on malformed, unrelated tags.
    return _TRANSPOSE_BY_ORIENTATION.get(photo.getexif().get(Tag.Orientation, 1))


def _convert_to_rgb(photo: PIL.Image.Image) -> Image:
    if photo.mode.startswith("I"):
        # Pillow clips 16-bit levels to 255 instead of scaling them.
        photo = PIL.Image.fromarray(to_uint8(np.asarray(photo, np.float32) / 257))
    if photo.has_transparency_data:
        foreground = photo.convert("RGBA")
        photo = PIL.Image.new("RGB", photo.size, "white")
        photo.paste(foreground, mask=foreground)
    return np.array(photo if photo.mode == "RGB" else photo.convert("RGB"))
