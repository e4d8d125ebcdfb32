"""Detects faces with YuNet, at as many scales as the image needs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kithface.vision.crops import Image, resize_image
from kithface.vision.yunet import YuNet

Point = tuple[float, float]
Box = tuple[float, float, float, float]

MIN_SCORE = 0.7
MAX_SIDE = 1600

_MIDDLE_SIDE = 512
_CLOSE_UP_SIDE = 128
_CLOSE_UP_BORDER = 32
_MIN_OPTIMAL_HEIGHT, _MAX_OPTIMAL_HEIGHT = 48, 256
"""YuNet detects faces of about 10 to 300 px, with the most accurate landmarks in this range."""
_SAME_FACE_OVERLAP = 0.6


@dataclass(frozen=True)
class FaceDetection:
    box: Box
    """x, y, width and height, in the image's pixels. It may extend beyond the image."""
    landmarks: tuple[Point, ...]
    """Eyes, nose tip and mouth corners, each pair from left to right in the upright face."""
    score: float
    angle: float = 0
    """Degrees counterclockwise by which the image must be rotated for the face to be upright."""

    @property
    def center(self) -> Point:
        x, y, width, height = self.box
        return x + width / 2, y + height / 2

    @property
    def width(self) -> float:
        return self.box[2]

    @property
    def height(self) -> float:
        return self.box[3]

    @property
    def area(self) -> float:
        return self.width * self.height

    def translate(self, offset_x: float, offset_y: float) -> "FaceDetection":
        left, top, width, height = self.box
        landmarks = tuple((x + offset_x, y + offset_y) for x, y in self.landmarks)
        box = left + offset_x, top + offset_y, width, height
        return replace(self, box=box, landmarks=landmarks)


class _RankedFace(NamedTuple):
    face: FaceDetection
    priority: float
    """Decides between detections of the same face at different scales."""


class Detector:
    """Thread-safe.

    Images are searched at up to `max_side` pixels. Raising it finds smaller faces in large
    images, at a cost that grows with its square.
    """

    def __init__(self, model: bytes, max_side: int = MAX_SIDE, min_score: float = MIN_SCORE):
        self._max_side = max_side
        self._network = YuNet(model, min_score)

    def detect(self, image: Image, close_up: bool = True) -> list[FaceDetection]:
        """Every face, the largest first. Without `close_up`, one that fills the image is missed."""
        image_side = max(image.shape[:2])
        largest_side = min(image_side, self._max_side)
        pyramid = [(largest_side, 0)] if largest_side > _CLOSE_UP_SIDE or not close_up else []
        if largest_side > 1.5 * _MIDDLE_SIDE:
            pyramid.append((_MIDDLE_SIDE, 0))
        if close_up:
            pyramid.append((_CLOSE_UP_SIDE, _CLOSE_UP_BORDER))

        ranked_faces: list[_RankedFace] = []
        scaled_image = image
        for side, border in pyramid:
            height, width = np.maximum(1, np.round(np.array(image.shape[:2]) * side / image_side))
            scaled_image = resize_image(scaled_image, int(width), int(height))
            scale = np.divide(image.shape[1::-1], scaled_image.shape[1::-1])
            ranked_faces += self._detect_at_scale(scaled_image, border, scale)

        ranked_faces.sort(key=lambda ranked_face: -ranked_face.priority)
        return merge_faces(ranked_face.face for ranked_face in ranked_faces)

    def detect_single_scale(self, image: Image) -> list[FaceDetection]:
        return [ranked_face.face for ranked_face in self._detect_at_scale(image, 0, np.ones(2))]

    def _detect_at_scale(
        self, scaled_image: Image, border: int, scale: np.ndarray
    ) -> list[_RankedFace]:
        """`scale` converts x and y from `scaled_image` to the original image."""
        ranked_faces = []
        for row in self._network.detect_faces(scaled_image, border):
            x, y = (row[:2] * scale).tolist()
            width, height = (row[2:4] * scale).tolist()
            landmarks = (row[4:14].reshape(5, 2) + 0.5) * scale - 0.5
            face = FaceDetection(
                (x, y, width, height), tuple(map(tuple, landmarks.tolist())), float(row[14])
            )
            scaled_height = row[3]
            scale_mismatch = max(
                1, _MIN_OPTIMAL_HEIGHT / max(scaled_height, 1), scaled_height / _MAX_OPTIMAL_HEIGHT
            )
            priority = face.score - 0.2 * float(np.log2(scale_mismatch))
            ranked_faces.append(_RankedFace(face, priority))
        return ranked_faces


def merge_faces(candidates: Iterable[FaceDetection]) -> list[FaceDetection]:
    """Keeps the first candidate of each face. Returns the largest face first."""
    faces: list[FaceDetection] = []
    for candidate in candidates:
        if all(_compute_overlap(candidate, face) < _SAME_FACE_OVERLAP for face in faces):
            faces.append(candidate)
    return sorted(faces, key=lambda face: -face.area)


def _compute_overlap(first: FaceDetection, second: FaceDetection) -> float:
    """Intersection over the smaller area, since a fine scale may detect a part of a large face."""
    (x1, y1, w1, h1), (x2, y2, w2, h2) = first.box, second.box
    width = max(0.0, min(x1 + w1, x2 + w2) - max(x1, x2))
    height = max(0.0, min(y1 + h1, y2 + h2) - max(y1, y2))
    return width * height / max(1.0, min(w1 * h1, w2 * h2))
