"""Links detections across sampled frames by their motion, and flags ambiguous links."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kithface.vision.detect import FaceDetection, Point

_MAX_MISSED_FRAMES = 5
_BOX_EXPANSION = 1.5
"""Half the side of a tracked box, in face sizes. A walking person moves by more than a face's
width between sampled frames, so the face's own boxes would not overlap."""


class TrackedDetection(NamedTuple):
    track_id: int
    face: FaceDetection
    is_unambiguous: bool
    """No other track came near enough to have been swapped with this one."""
    is_unoccluded: bool
    """No other face overlaps this one."""


class MotionTracker:
    def __init__(self) -> None:
        import norfair  # It imports SciPy, which is slow to load and not needed for photos.

        self._detection_class = norfair.Detection
        self._tracker = norfair.Tracker(
            "iou",
            distance_threshold=0.85,
            hit_counter_max=_MAX_MISSED_FRAMES,
            initialization_delay=0,
            past_detections_length=0,
            filter_factory=norfair.OptimizedKalmanFilterFactory(R=1, Q=1),
        )
        self._center_by_track_id: dict[int, Point] = {}

    def __contains__(self, track_id: int) -> bool:
        return track_id in self._center_by_track_id

    def update_tracks(self, faces: Sequence[FaceDetection]) -> list[TrackedDetection]:
        """Call it for every sampled frame, even if `faces` is empty."""
        detections = [self._detection_class(_expand_box(face), data=face) for face in faces]
        tracks = {int(track.id or 0): track for track in self._tracker.update(detections)}
        visible_faces: dict[int, FaceDetection] = {
            track_id: track.last_detection.data
            for track_id, track in tracks.items()
            if track.last_detection.age == track.age
        }
        visible_centers = {track_id: face.center for track_id, face in visible_faces.items()}
        previous_centers = self._center_by_track_id
        last_centers = previous_centers | visible_centers
        self._center_by_track_id = {track_id: last_centers[track_id] for track_id in tracks}

        tracked_detections = []
        for track_id, face in visible_faces.items():
            center = face.center
            displacement = math.dist(center, previous_centers.get(track_id, center))
            nearest_track_distance = min(
                _compute_nearest_distance(center, centers, track_id)
                for centers in (previous_centers, self._center_by_track_id)
            )
            nearest_face_distance = _compute_nearest_distance(center, visible_centers, track_id)
            tracked_detections.append(
                TrackedDetection(
                    track_id,
                    face,
                    is_unambiguous=nearest_track_distance > max(2 * displacement, face.width),
                    is_unoccluded=nearest_face_distance > face.width,
                )
            )
        return tracked_detections


def _expand_box(face: FaceDetection) -> NDArray[np.float64]:
    """Returns the top left and bottom right corners."""
    center, half_side = np.array(face.center), _BOX_EXPANSION * max(face.width, face.height)
    return np.stack([center - half_side, center + half_side])


def _compute_nearest_distance(
    point: Point, center_by_track_id: Mapping[int, Point], excluded_track_id: int
) -> float:
    distances = (
        math.dist(point, center)
        for track_id, center in center_by_track_id.items()
        if track_id != excluded_track_id
    )
    return min(distances, default=math.inf)
