"""Detects faces in a camera's frames, searching only regions with motion or with a known face."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from kithface.vision.crops import Image
from kithface.vision.detect import Detector, FaceDetection

FULL_SEARCH_INTERVAL_SECONDS = 5.0

_CELL_SIDE = 16
_MOTION_THRESHOLD = 6
"""Change in a cell's mean, in 8-bit levels. Averaging over the cell removes sensor noise."""
_MARGIN_CELLS = 2
_MIN_CLOSE_UP_SIDE = 256
"""A narrower region cannot contain a face that is too large for a search at full scale."""


class MotionGatedDetector:
    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._reference_cells = np.empty(0, np.uint8)
        """Each cell's color when it was last searched, so that slow changes accumulate."""
        self._full_search_time = -math.inf
        self._faces: list[FaceDetection] = []

    def detect_faces(self, image: Image, timestamp: float) -> list[FaceDetection]:
        cells = _compute_cell_means(image)
        if (
            cells.shape != self._reference_cells.shape
            or timestamp >= self._full_search_time + FULL_SEARCH_INTERVAL_SECONDS
        ):
            self._reference_cells, self._full_search_time = cells, timestamp
            self._faces = self._detector.detect(image)
            return self._faces
        cell_changes = cv2.absdiff(cells, self._reference_cells).max(2)
        search_mask = (cell_changes > _MOTION_THRESHOLD).astype(np.uint8)
        for face in self._faces:
            x, y, width, height = np.divide(face.box, _CELL_SIDE).tolist()
            corners = (int(x), int(y)), (int(x + width), int(y + height))
            cv2.rectangle(search_mask, *corners, 1, cv2.FILLED)
        self._faces = []
        for x, y, width, height in _find_search_regions(search_mask):
            region_cells = np.s_[y : y + height, x : x + width]
            self._reference_cells[region_cells] = cells[region_cells]
            left, top = x * _CELL_SIDE, y * _CELL_SIDE
            region = image[top : top + height * _CELL_SIDE, left : left + width * _CELL_SIDE]
            close_up = min(region.shape[:2]) > _MIN_CLOSE_UP_SIDE or region.shape == image.shape
            region_faces = self._detector.detect(region, close_up)
            self._faces += [face.translate(left, top) for face in region_faces]
        return self._faces


def _compute_cell_means(image: Image) -> Image:
    """The mean color of each cell, estimated from one pixel in sixteen."""
    row_count, column_count = (math.ceil(side / _CELL_SIDE) for side in image.shape[:2])
    samples = cv2.resize(image, (4 * column_count, 4 * row_count), interpolation=cv2.INTER_LINEAR)
    means = cv2.resize(samples, (column_count, row_count), interpolation=cv2.INTER_AREA)
    return np.asarray(means, np.uint8)


def _find_search_regions(search_mask: Image) -> Iterator[list[int]]:
    """Disjoint rectangles (x, y, width, height), in cells, that cover the mask with a margin."""
    dilated_mask = cv2.dilate(search_mask, np.ones((2 * _MARGIN_CELLS + 1,) * 2, np.uint8))
    while True:
        _, _, statistics, _ = cv2.connectedComponentsWithStats(dilated_mask)
        components = statistics[1:].tolist()  # Row 0 is the background.
        if all(width * height == area for _, _, width, height, area in components):
            return (box for *box, _ in components)
        for x, y, width, height, _ in components:
            dilated_mask[y : y + height, x : x + width] = 1
