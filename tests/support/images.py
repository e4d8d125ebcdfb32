import io
import struct
import zlib

import numpy as np
import PIL.Image
import pillow_heif


def encode_image(image, format, **options):
    buffer = io.BytesIO()
    image = PIL.Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(buffer, format, **options)
    return buffer.getvalue()


def encode_with_orientation(photo, orientation, format):
    """Stores the pixels so that applying the EXIF `orientation` tag restores `photo`."""
    transposed = photo.transpose(1, 0, 2)
    variants = [photo, photo[:, ::-1], photo[::-1, ::-1], photo[::-1]]
    variants += [transposed, np.rot90(photo), transposed[::-1, ::-1], np.rot90(photo, -1)]
    image, exif = PIL.Image.fromarray(variants[orientation - 1]), PIL.Image.Exif()
    exif[0x0112] = orientation
    if format != "HEIC":
        return encode_image(
            image, format, exif=exif, **({"quality": 90} if format == "JPEG" else {})
        )
    buffer, heif = io.BytesIO(), pillow_heif.from_bytes("RGB", image.size, image.tobytes())
    heif.save(buffer, quality=90, exif=exif.tobytes())
    return buffer.getvalue()


def create_png_with_declared_size(side):
    """A small PNG whose header declares a size of `side` × `side` pixels."""
    content = encode_image(np.zeros((8, 8, 3), np.uint8), "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


def compute_mean_difference(first, second):
    """The mean absolute difference, in 8-bit levels."""
    assert first.shape == second.shape
    return np.abs(first.astype(float) - second).mean()
