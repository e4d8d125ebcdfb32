"""Groups the faces in one video's frames into tracklets.

Motion links each detection to a track. Where a link is ambiguous, as when two people cross,
embedding similarity decides, and a face that matches no tracklet starts a new one: splitting one
person into two tracklets is a minor error, while merging two people would corrupt the gallery.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from kithface.common.arrays import Embeddings, l2_normalize
from kithface.gallery import Impostors
from kithface.gallery.calibrated.thresholds import compute_prior_threshold
from kithface.video.tracking.motion_gated_detector import MotionGatedDetector
from kithface.video.tracking.motion_tracker import MotionTracker, TrackedDetection
from kithface.video.tracking.tracklet import FaceSample, Tracklet
from kithface.vision.align import align_face
from kithface.vision.crops import Image
from kithface.vision.detect import Detector, FaceDetection
from kithface.vision.liveness import crop_context
from kithface.vision.orientation import orient_face
from kithface.vision.quality import is_frontal, passes_quality_check

MAX_FACES_PER_FRAME = 100

# The fraction of impostors that are similar enough to continue an unbroken track, and to join a
# tracklet by similarity alone.
_CONTINUATION_FAR, _REIDENTIFICATION_FAR = 0.03, 0.001


@dataclass(frozen=True, kw_only=True)
class SampleCandidate:
    """An aligned face that has been selected for the encoder."""

    detection: TrackedDetection
    crop: Image
    has_good_quality: bool
    liveness_input: Image | None

    def to_sample(self, embedding: Embeddings) -> FaceSample:
        return FaceSample(
            crop=self.crop,
            embedding=embedding,
            has_good_quality=self.has_good_quality,
            detection_score=self.detection.face.score,
            liveness_input=self.liveness_input,
        )


class FaceTracker:
    """The stages of tracking, in the order in which a caller runs them on each sampled frame.

    The caller embeds the candidates, so the encoder may be in another process. Timestamps are in
    seconds. A tracklet continues if its person returns within `timeout_seconds`.
    """

    def __init__(self, detector: Detector, timeout_seconds: float) -> None:
        self._detector, self._timeout_seconds = detector, timeout_seconds
        self._gated_detector = MotionGatedDetector(detector)
        self._motion_tracker = MotionTracker()
        self._tracklet_by_track_id: dict[int, Tracklet] = {}
        self._visible_track_ids: set[int] = set()
        self.active_tracklets: list[Tracklet] = []

    def pop_finished_tracklets(self, timestamp: float = math.inf) -> list[Tracklet]:
        """Removes and returns the tracklets that have timed out at `timestamp`; by default, all."""
        finished_tracklets = [
            tracklet
            for tracklet in self.active_tracklets
            if timestamp - tracklet.end_time >= self._timeout_seconds
        ]
        for tracklet in finished_tracklets:
            self.active_tracklets.remove(tracklet)
            self._unlink_tracklet(tracklet)
        return finished_tracklets

    def detect_faces(self, image: Image, timestamp: float) -> list[FaceDetection]:
        """Returns at most `MAX_FACES_PER_FRAME` faces, the tallest first."""
        faces = self._gated_detector.detect_faces(image, timestamp)
        return sorted(faces, key=lambda face: -face.height)[:MAX_FACES_PER_FRAME]

    def track_faces(self, faces: Sequence[FaceDetection]) -> list[TrackedDetection]:
        """An ambiguous track is unlinked from its tracklet, so that similarity must reassign it."""
        detections = self._motion_tracker.update_tracks(faces)
        self._visible_track_ids = {detection.track_id for detection in detections}
        ambiguous_track_ids = {
            detection.track_id for detection in detections if not detection.is_unambiguous
        }
        self._tracklet_by_track_id = {
            track_id: tracklet
            for track_id, tracklet in self._tracklet_by_track_id.items()
            if track_id in self._motion_tracker and track_id not in ambiguous_track_ids
        }
        return detections

    def select_candidates(
        self, image: Image, detections: Sequence[TrackedDetection], timestamp: float
    ) -> list[SampleCandidate]:
        """Selects the faces that have no tracklet, or whose tracklet needs another sample."""
        candidates = []
        for detection in detections:
            face = detection.face
            crop, has_good_quality = _align_and_check(image, face, detection.is_unoccluded)
            tracklet = self._tracklet_by_track_id.get(detection.track_id)
            if tracklet and not tracklet.should_sample(
                crop, has_good_quality, face.score, timestamp
            ):
                continue
            if (face := orient_face(self._detector, image, face)) is not detection.face:
                crop, has_good_quality = _align_and_check(image, face, detection.is_unoccluded)
            candidates.append(
                SampleCandidate(
                    detection=detection,
                    crop=crop,
                    has_good_quality=has_good_quality,
                    liveness_input=crop_context(image, face),
                )
            )
        return candidates

    def associate_samples(
        self,
        candidates: Sequence[SampleCandidate],
        embeddings: Embeddings,
        impostors: Sequence[Impostors],
        timestamp: float,
    ) -> None:
        """Adds each candidate to a new or existing tracklet. `embeddings` has a row for each."""
        samples = {
            candidate.detection.track_id: candidate.to_sample(embedding)
            for candidate, embedding in zip(candidates, l2_normalize(embeddings), strict=True)
        }
        dimension = embeddings.shape[1]
        self._unlink_mismatched_tracks(
            samples, compute_prior_threshold(_CONTINUATION_FAR, dimension, impostors)
        )
        self._reidentify_tracks(
            samples, compute_prior_threshold(_REIDENTIFICATION_FAR, dimension, impostors)
        )
        for candidate in candidates:
            track_id = candidate.detection.track_id
            if track_id not in self._tracklet_by_track_id:
                tracklet = Tracklet(timestamp, timestamp, candidate.detection.face.box)
                self._tracklet_by_track_id[track_id] = tracklet
                self.active_tracklets.append(tracklet)
            self._tracklet_by_track_id[track_id].add_sample(samples[track_id], timestamp)

    def extend_tracklets(
        self, detections: Sequence[TrackedDetection], timestamp: float
    ) -> list[Tracklet]:
        """Adds each detection to its tracklet, and returns those tracklets."""
        tracklets = [self._tracklet_by_track_id[detection.track_id] for detection in detections]
        for tracklet, detection in zip(tracklets, detections, strict=True):
            tracklet.add_detection(detection.face.box, timestamp)
        return tracklets

    def _unlink_mismatched_tracks(self, samples: dict[int, FaceSample], threshold: float) -> None:
        for track_id, sample in samples.items():
            tracklet = self._tracklet_by_track_id.get(track_id)
            if (
                tracklet
                and tracklet.has_good_quality
                and tracklet.compute_similarity(sample.embedding) < threshold
            ):
                del self._tracklet_by_track_id[track_id]

    def _reidentify_tracks(self, samples: dict[int, FaceSample], threshold: float) -> None:
        """Greedily links tracks to similar tracklets that no visible track is linked to."""
        # A track's first good sample may show that it belongs to an earlier tracklet.
        unmatched_track_ids = [
            track_id
            for track_id, sample in samples.items()
            if (tracklet := self._tracklet_by_track_id.get(track_id)) is None
            or (sample.has_good_quality and not tracklet.has_good_quality)
        ]
        assigned_tracklets = {
            tracklet
            for track_id, tracklet in self._tracklet_by_track_id.items()
            if track_id in self._visible_track_ids
        }
        similarities = {
            (track_id, tracklet): tracklet.compute_similarity(samples[track_id].embedding)
            for track_id in unmatched_track_ids
            for tracklet in self.active_tracklets
        }
        for track_id, tracklet in sorted(similarities, key=lambda pair: -similarities[pair]):
            if (
                similarities[track_id, tracklet] >= threshold
                and track_id in unmatched_track_ids
                and tracklet not in assigned_tracklets
            ):
                unmatched_track_ids.remove(track_id)
                assigned_tracklets.add(tracklet)
                self._unlink_tracklet(tracklet)
                self._tracklet_by_track_id[track_id] = tracklet

    def _unlink_tracklet(self, tracklet: Tracklet) -> None:
        self._tracklet_by_track_id = {
            track_id: linked_tracklet
            for track_id, linked_tracklet in self._tracklet_by_track_id.items()
            if linked_tracklet is not tracklet
        }


def _align_and_check(image: Image, face: FaceDetection, is_unoccluded: bool) -> tuple[Image, bool]:
    """Returns the aligned crop, and whether it has good quality."""
    crop = align_face(image, face)
    return crop, is_unoccluded and is_frontal(face) and passes_quality_check(crop, face)
