"""Selects the primary face of a photo that may also show bystanders."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from kithface.errors import KithfaceError
from kithface.vision.align import align_face
from kithface.vision.crops import Image
from kithface.vision.decode import decode_photo
from kithface.vision.detect import Box, Detector, FaceDetection
from kithface.vision.orientation import detect_at_any_angle

MIN_SALIENCY_RATIO = 1.5
"""The primary face's saliency, divided by the runner-up's, must be at least this."""
_CENTER_SIGMA = 0.3


class AlignedFace(NamedTuple):
    detection: FaceDetection
    crop: Image


def extract_primary_face(
    detector: Detector, content: bytes, max_face_count: int | None = None
) -> AlignedFace:
    """Decodes a photo, detects its faces at any angle, and aligns the primary one."""
    image = decode_photo(content)
    face = select_primary_face(detect_at_any_angle(detector, image, max_face_count), image.shape)
    return AlignedFace(face, align_face(image, face))


def select_primary_face(
    faces: Sequence[FaceDetection], image_shape: Sequence[int]
) -> FaceDetection:
    """The face that is clearly larger or more central than any other."""
    if not faces:
        raise KithfaceError("No face was found in the photo.")
    ranked_faces = sorted(faces, key=lambda face: -compute_saliency(face.box, image_shape))
    top_saliency, *other_saliencies = (
        compute_saliency(face.box, image_shape) for face in ranked_faces
    )
    if other_saliencies and top_saliency < MIN_SALIENCY_RATIO * other_saliencies[0]:
        raise KithfaceError(
            f"The photo shows {len(faces)} faces and none is clearly the largest or the most "
            "central. Crop it to one person."
        )
    return ranked_faces[0]


def compute_saliency(box: Box, image_shape: Sequence[int]) -> float:
    """The area of `box`, weighted by a Gaussian of its offset from the image's center."""
    x, y, width, height = box
    offset_x = (x + width / 2) / image_shape[1] - 0.5
    offset_y = (y + height / 2) / image_shape[0] - 0.5
    return width * height * math.exp(-(offset_x**2 + offset_y**2) / (2 * _CENTER_SIGMA**2))
