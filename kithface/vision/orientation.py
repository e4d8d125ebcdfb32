"""Detects faces at any in-plane angle.

YuNet was trained on upright faces. On a rotated face it detects nothing, or predicts upright
landmarks with a slightly lower score. Such misaligned crops all have similar embeddings.
"""

import math
from collections.abc import Sequence

import numpy as np

from kithface.errors import TooLargeError
from kithface.vision.crops import Image, resize_image
from kithface.vision.detect import MAX_SIDE, Detector, FaceDetection, merge_faces
from kithface.vision.quality import MIN_DETECTION_SCORE
from kithface.vision.rotation import (
    Matrix,
    compose_transforms,
    map_to_source,
    rotate_about_point,
    rotate_image,
)

UPRIGHT_SCORE = 0.915
"""YuNet scores no sideways or inverted face this high."""

# All angles are in degrees. The coarse offsets are relative to the angle at which a face was
# detected, and the fine offsets to the best coarse offset.
_MAX_TILT, _COARSE_STEP = 30, 45
_TILT_OFFSETS = (0, _MAX_TILT, -_MAX_TILT)
_FULL_CIRCLE_OFFSETS = (0, 45, -45, 90, -90, 135, -135, 180)
_FINE_OFFSETS = (-30, -15, 0, 15, 30)
_PLATEAU_DEPTH = 0.03
_UPRIGHT_TOLERANCE = 12
"""YuNet's own landmarks are kept for a face within this many degrees of upright."""
_MIN_SCORE_GAIN = 0.01
"""A rotation by more than `_COARSE_STEP` must gain this much score; a smaller one may lose it."""
_PROBE_SIDE, _FINAL_SIDE = 96, 192
_PATCH_SCALE = 2
"""A patch's side, in multiples of the face's longer side."""
_SWEEP_ANGLES = (90, 270, 180, 45, 135, 225, 315)
_SWEEP_SIDE = 384
_SWEEP_SCORE = 0.89
"""If no face scores this high, the whole photo is searched at `_SWEEP_ANGLES`."""


def detect_at_any_angle(
    detector: Detector, image: Image, max_face_count: int | None = None
) -> list[FaceDetection]:
    """Every face in a photo, the largest first.

    Raises TooLargeError if a search detects more than `max_face_count` faces. It does so before
    orienting them, which costs several detector passes per face.
    """
    faces = _orient_faces(detector, image, detector.detect(image), max_face_count)
    if all(face.score < _SWEEP_SCORE for face in faces):
        faces += _sweep_angles(detector, image, max_face_count)
    # If one face is rotated the whole photo may be, in which case the first search missed others.
    if rotated_faces := [face for face in faces if abs(face.angle) > _MAX_TILT]:
        angle = max(rotated_faces, key=lambda face: face.score).angle
        faces += _detect_rotated(detector, image, angle, MAX_SIDE, max_face_count)
    faces = merge_faces(sorted(faces, key=lambda face: -face.score))
    _check_face_count(len(faces), max_face_count)
    return faces


def orient_face(detector: Detector, image: Image, face: FaceDetection) -> FaceDetection:
    """Returns `face` as detected at its best-scoring angle, or `face` itself if it is upright."""
    probe = _FacePatch(detector, image, face, _PROBE_SIDE)
    coarse_offsets = _TILT_OFFSETS if face.score >= UPRIGHT_SCORE else _FULL_CIRCLE_OFFSETS
    scores = {offset: probe.compute_score(face.angle + offset) for offset in coarse_offsets}
    best_offset = max(scores, key=scores.__getitem__)
    if best_offset == 0 and face.score >= UPRIGHT_SCORE:
        return face
    fine_offsets = [best_offset + offset for offset in _FINE_OFFSETS]
    scores |= {
        offset: probe.compute_score(face.angle + offset)
        for offset in fine_offsets
        if offset not in scores
    }
    # The score is flat near its peak, so the center of the plateau is the better estimate.
    fine_scores = np.array([scores[offset] for offset in fine_offsets], np.float64)
    weights = np.maximum(fine_scores - fine_scores.max() + _PLATEAU_DEPTH, 0)
    correction = float(np.average(fine_offsets, weights=weights))
    if abs(correction) <= _UPRIGHT_TOLERANCE:
        return face
    final_patch = _FacePatch(detector, image, face, _FINAL_SIDE)
    oriented_face = final_patch.detect_face(face.angle + correction)
    min_gain = _MIN_SCORE_GAIN if abs(correction) > _COARSE_STEP else -_MIN_SCORE_GAIN
    return oriented_face if oriented_face and oriented_face.score > face.score + min_gain else face


class _FacePatch:
    """The region around one face, scaled so that the face spans half of `side` pixels."""

    def __init__(self, detector: Detector, image: Image, face: FaceDetection, side: int) -> None:
        self._detector, self._side = detector, side
        source_side = _PATCH_SCALE * max(face.width, face.height, 1)
        radius = source_side / math.sqrt(2)  # To the corners of a rotated patch.
        left, top = (max(int(coordinate - radius), 0) for coordinate in face.center)
        right, bottom = (max(int(coordinate + radius), 0) + 1 for coordinate in face.center)
        region = image[min(top, len(image) - 1) : bottom, min(left, image.shape[1] - 1) : right]
        self._image, self._matrix = _scale_image(region, side / source_side)
        self._matrix[:, 2] -= self._matrix[:, :2] @ (left, top)
        self._center = tuple(self._matrix @ (*face.center, 1))

    def compute_score(self, angle: float) -> float:
        return face.score if (face := self.detect_face(angle)) else 0

    def detect_face(self, angle: float) -> FaceDetection | None:
        side = self._side
        patch, rotation = rotate_about_point(self._image, self._center, angle, (side, side))
        central_faces = [
            face
            for face in self._detector.detect_single_scale(patch)
            if math.dist(face.center, (side / 2, side / 2)) < side / 5 and face.height > side / 4
        ]
        if not central_faces:
            return None
        best_face = max(central_faces, key=lambda face: face.score)
        return map_to_source(best_face, compose_transforms(self._matrix, rotation))


def _sweep_angles(
    detector: Detector, image: Image, max_face_count: int | None
) -> list[FaceDetection]:
    """Returns only confident detections, since each additional search adds false positives."""
    for angle in _SWEEP_ANGLES:
        faces = _detect_rotated(detector, image, angle, _SWEEP_SIDE, max_face_count)
        if confident_faces := [face for face in faces if face.score >= MIN_DETECTION_SCORE]:
            return confident_faces
    return []


def _detect_rotated(
    detector: Detector, image: Image, angle: float, max_side: int, max_face_count: int | None
) -> list[FaceDetection]:
    scaled_image, scaling = _scale_image(image, min(max_side / max(image.shape[:2]), 1))
    rotated_image, rotation = rotate_image(scaled_image, angle)
    matrix = compose_transforms(scaling, rotation)
    faces = [map_to_source(face, matrix) for face in detector.detect(rotated_image)]
    return _orient_faces(detector, image, faces, max_face_count)


def _orient_faces(
    detector: Detector, image: Image, faces: Sequence[FaceDetection], max_face_count: int | None
) -> list[FaceDetection]:
    _check_face_count(len(faces), max_face_count)
    return [orient_face(detector, image, face) for face in faces]


def _check_face_count(face_count: int, max_face_count: int | None) -> None:
    if max_face_count is not None and face_count > max_face_count:
        raise TooLargeError(f"The photo shows more than {max_face_count} faces.")


def _scale_image(image: Image, scale: float) -> tuple[Image, Matrix]:
    size = np.maximum(np.round(np.array(image.shape[1::-1]) * scale), 1)
    scales = size / image.shape[1::-1]
    width, height = map(int, size)
    return resize_image(image, width, height), np.c_[np.diag(scales), (scales - 1) / 2]
