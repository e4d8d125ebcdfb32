"""Runs the face tracker's stages with an encoder in the same process, for recorded clips."""

import math
from collections.abc import Callable, Sequence

from kithface.common.arrays import Embeddings
from kithface.gallery import Impostors
from kithface.video.tracking.face_tracker import FaceTracker
from kithface.video.tracking.tracklet import Tracklet
from kithface.vision.crops import Image
from kithface.vision.detect import Detector

TRACKLET_TIMEOUT_SECONDS = 3.0
NO_TIMEOUT = math.inf


class TrackletBuilder:
    def __init__(
        self,
        detector: Detector,
        embed_crops: Callable[[Sequence[Image]], Embeddings],
        impostors: Sequence[Impostors] = (),
        timeout_seconds: float = TRACKLET_TIMEOUT_SECONDS,
    ) -> None:
        self._embed_crops, self._impostors = embed_crops, impostors
        self.tracker = FaceTracker(detector, timeout_seconds)

    def process_frame(self, image: Image, timestamp: float) -> list[Tracklet]:
        """Returns the tracklets that are visible in `image`."""
        faces = self.tracker.detect_faces(image, timestamp)
        detections = self.tracker.track_faces(faces)
        if candidates := self.tracker.select_candidates(image, detections, timestamp):
            embeddings = self._embed_crops([candidate.crop for candidate in candidates])
            self.tracker.associate_samples(candidates, embeddings, self._impostors, timestamp)
        return self.tracker.extend_tracklets(detections, timestamp)
