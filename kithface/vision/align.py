"""Crops a face from an image so that its landmarks lie on the template."""

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from kithface.errors import KithfaceError
from kithface.vision import FACE_SIZE
from kithface.vision.crops import TEMPLATE, Image, resize_image
from kithface.vision.detect import FaceDetection

_MAX_OVERSAMPLING = 16


def align_face(image: Image, face: FaceDetection) -> Image:
    """Pixels outside `image` are black, as in the encoders' training sets."""
    matrix = estimate_similarity_transform(face.landmarks, TEMPLATE)
    # warpAffine does not antialias, so a large face is oversampled and then downscaled.
    oversampling = int(np.clip(round(1 / np.hypot(*matrix[0, :2])), 1, _MAX_OVERSAMPLING))
    matrix = oversampling * matrix
    matrix[:, 2] += (oversampling - 1) / 2
    warped = cv2.warpAffine(image, matrix, (oversampling * FACE_SIZE, oversampling * FACE_SIZE))
    return resize_image(np.asarray(warped, np.uint8), FACE_SIZE, FACE_SIZE)


def estimate_similarity_transform(source: ArrayLike, target: ArrayLike) -> NDArray[np.float64]:
    """The 2 × 3 rotation, scale and translation that maps `source` to `target` by least squares."""
    # With points as complex numbers z, the transform is a·z + b.
    source_z, target_z = (np.asarray(points, np.float64) @ [1, 1j] for points in (source, target))
    centered_source = source_z - source_z.mean()
    if not centered_source.any():
        raise KithfaceError("The face is too small to align.")
    a = np.vdot(centered_source, target_z) / np.vdot(centered_source, centered_source)
    b = target_z.mean() - a * source_z.mean()
    return np.array([[a.real, -a.imag, b.real], [a.imag, a.real, b.imag]])
