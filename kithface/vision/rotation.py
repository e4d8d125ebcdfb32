"""Rotates images, and maps the faces detected in them back to the source."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from kithface.vision.crops import Image
from kithface.vision.detect import FaceDetection, Point

Matrix = NDArray[np.float64]
"""2 × 3, from the source's pixels to the result's."""


def rotate_about_point(
    image: Image, center: Point, angle: float, size: tuple[int, int]
) -> tuple[Image, Matrix]:
    """Rotates counterclockwise by `angle` degrees, into `size` (width, height) around `center`."""
    matrix = np.asarray(cv2.getRotationMatrix2D(center, angle, 1), np.float64)
    matrix[:, 2] += (np.array(size) - 1) / 2 - center
    return np.asarray(cv2.warpAffine(image, matrix, size), np.uint8), matrix


def rotate_image(image: Image, angle: float) -> tuple[Image, Matrix]:
    """The result is large enough to contain all of `image`."""
    height, width = image.shape[:2]
    cosine, sine = abs(math.cos(math.radians(angle))), abs(math.sin(math.radians(angle)))
    size = round(width * cosine + height * sine), round(width * sine + height * cosine)
    return rotate_about_point(image, ((width - 1) / 2, (height - 1) / 2), angle, size)


def compose_transforms(first: Matrix, second: Matrix) -> Matrix:
    return np.asarray(second @ np.vstack([first, (0, 0, 1)]))


def map_to_source(face: FaceDetection, matrix: Matrix) -> FaceDetection:
    """`face` is upright in the image that `matrix` produced."""
    inverse = cv2.invertAffineTransform(matrix)
    (x, y), *landmarks = (np.c_[[face.center, *face.landmarks], np.ones(6)] @ inverse.T).tolist()
    angle = math.degrees(math.atan2(matrix[0, 1], matrix[0, 0]))
    scale = math.hypot(*inverse[0, :2])
    width, height = _swap_if_sideways((scale * face.width, scale * face.height), angle)
    box = x - width / 2, y - height / 2, width, height
    return FaceDetection(box, tuple(map(tuple, landmarks)), face.score, angle)


def get_upright_size(face: FaceDetection) -> Point:
    """The width and height of the face itself. `face.box` is aligned with the image's axes."""
    return _swap_if_sideways((face.width, face.height), face.angle)


def _swap_if_sideways(size: Point, angle: float) -> Point:
    return size[::-1] if 45 < angle % 180 < 135 else size
