"""One person's continuous appearance in a video, with a few representative face samples."""

import uuid
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from kithface.common.arrays import Embeddings, compute_centroid, l2_normalize
from kithface.vision.crops import Image, encode_face
from kithface.vision.detect import Box

MAX_SAMPLES = 8
INITIAL_SAMPLE_COUNT = 3
"""Enough for a first decision."""
_INITIAL_INTERVAL_SECONDS, _STEADY_INTERVAL_SECONDS = 0.35, 2.0
"""Between samples: before and after a tracklet has `INITIAL_SAMPLE_COUNT` of them."""
_RESAMPLE_CORRELATION = 0.7
"""A crop that correlates less with the last sample has another pose or identity."""
_CHANGED_CORRELATION, _CHANGED_INTERVAL_SECONDS = 0.9, 0.7
"""A crop below this correlation may be of a similar-looking person, so it is sampled sooner."""
_MIN_CONFIRMED_DETECTIONS = 3
_SCORE_MARGIN = 0.03
"""The gain in detection score at which one low-quality sample replaces another."""


@dataclass(frozen=True, kw_only=True)
class FaceSample:
    crop: Image
    embedding: Embeddings
    has_good_quality: bool
    """Sharp, frontal and unoccluded, and so eligible for a gallery update."""
    detection_score: float
    liveness_input: Image | None
    """None if the face is outside the liveness model's range."""

    def has_higher_quality(self, other: FaceSample) -> bool:
        return not other.has_good_quality and (
            self.has_good_quality or self.detection_score > other.detection_score + _SCORE_MARGIN
        )


@dataclass(eq=False)
class Tracklet:
    start_time: float
    end_time: float
    box: Box
    """Of the latest detection."""
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    samples: list[FaceSample] = field(default_factory=list)
    """Either all of them have good quality, or none has."""
    detection_count: int = 0
    revision: int = 0
    """Incremented whenever `samples` changes."""
    path: list[tuple[float, Box]] = field(default_factory=list)
    """The timestamp and box of each detection. It stays empty for a live camera."""
    _last_sample_time: float = 0
    _last_descriptor: NDArray[np.float32] = field(default_factory=lambda: np.zeros(0, np.float32))

    @property
    def has_good_quality(self) -> bool:
        return self.samples[0].has_good_quality

    @property
    def is_confirmed(self) -> bool:
        """A short, low-quality tracklet may be a false detection."""
        return self.has_good_quality or self.detection_count >= _MIN_CONFIRMED_DETECTIONS

    @property
    def embeddings(self) -> Embeddings:
        return np.stack([sample.embedding for sample in self.samples])

    @property
    def liveness_inputs(self) -> list[Image]:
        inputs = (sample.liveness_input for sample in self.samples)
        return [liveness_input for liveness_input in inputs if liveness_input is not None]

    def overlaps_in_time(self, other: Tracklet) -> bool:
        return other.start_time <= self.end_time and self.start_time <= other.end_time

    def encode_crops(self) -> list[bytes]:
        return [encode_face(sample.crop) for sample in self.samples]

    def encode_best_face(self) -> bytes:
        return encode_face(max(self.samples, key=lambda sample: sample.detection_score).crop)

    def replace_embeddings(self, embeddings: Embeddings) -> None:
        """`embeddings` are another encoder's output for the crops of `samples`."""
        pairs = zip(self.samples, l2_normalize(embeddings), strict=True)
        self.samples = [replace(sample, embedding=embedding) for sample, embedding in pairs]
        self.revision += 1

    def compute_similarity(self, embedding: Embeddings) -> float:
        return float(compute_centroid(self.embeddings) @ embedding)

    def should_sample(
        self, crop: Image, has_good_quality: bool, detection_score: float, timestamp: float
    ) -> bool:
        """Whether `crop` adds enough information to justify an encoder pass."""
        if has_good_quality != self.has_good_quality:
            return has_good_quality
        if not has_good_quality:
            score_gain = detection_score - max(sample.detection_score for sample in self.samples)
            if abs(score_gain) > _SCORE_MARGIN:
                return score_gain > 0
        is_initial = len(self.samples) < INITIAL_SAMPLE_COUNT
        interval_seconds = _INITIAL_INTERVAL_SECONDS if is_initial else _STEADY_INTERVAL_SECONDS
        correlation = float(_compute_thumbnail_descriptor(crop) @ self._last_descriptor)
        if correlation < _CHANGED_CORRELATION:
            interval_seconds = min(interval_seconds, _CHANGED_INTERVAL_SECONDS)
        return (
            correlation < _RESAMPLE_CORRELATION
            or timestamp - self._last_sample_time >= interval_seconds
        )

    def add_sample(self, sample: FaceSample, timestamp: float) -> None:
        if any(stored.has_higher_quality(sample) for stored in self.samples):
            return
        self.samples = [stored for stored in self.samples if not sample.has_higher_quality(stored)]
        if len(self.samples) == MAX_SAMPLES:
            embeddings = np.vstack([self.embeddings, sample.embedding])
            # Evict the older sample of the most similar pair.
            del self.samples[int(np.triu(embeddings @ embeddings.T + 2, 1).max(1).argmax())]
        self.samples.append(sample)
        self.revision += 1
        self._last_sample_time = timestamp
        self._last_descriptor = _compute_thumbnail_descriptor(sample.crop)

    def add_detection(self, box: Box, timestamp: float) -> None:
        self.end_time, self.box = timestamp, box
        self.detection_count += 1


def _compute_thumbnail_descriptor(crop: Image) -> NDArray[np.float32]:
    """A 9 × 10 grayscale thumbnail of the inner face, as a zero-mean unit vector."""
    gray = cv2.cvtColor(crop[24:104, 20:92], cv2.COLOR_RGB2GRAY)
    levels = cv2.resize(gray, (9, 10), interpolation=cv2.INTER_AREA).ravel().astype(np.float32)
    return l2_normalize(levels - levels.mean())
