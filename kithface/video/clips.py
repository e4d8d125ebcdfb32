"""Extracts the tracklets of a recorded clip."""

from collections.abc import Sequence
from typing import BinaryIO, NamedTuple

import numpy as np

from kithface.common.progress import ProgressCallback, ignore_progress
from kithface.errors import KithfaceError, TooLargeError
from kithface.video.decode import (
    get_pixel_aspect_ratio,
    iter_timestamped_frames,
    open_clip,
    to_display_image,
)
from kithface.video.frame_sampler import SAMPLE_INTERVAL_SECONDS, FrameSampler
from kithface.video.tracking.tracklet import Tracklet
from kithface.video.tracking.tracklet_builder import TrackletBuilder
from kithface.vision.primary_face import MIN_SALIENCY_RATIO, compute_saliency

MAX_TRACKLETS = 5000
_MIN_DURATION_RATIO = 0.1
"""A tracklet shorter than this fraction of the primary tracklet does not compete with it."""


class ClipTracklets(NamedTuple):
    tracklets: list[Tracklet]
    """Ordered by start time, and then by descending face height."""
    frame_shape: Sequence[int]


def extract_tracklets(
    file: BinaryIO, builder: TrackletBuilder, progress: ProgressCallback = ignore_progress
) -> ClipTracklets:
    sampler, tracker = FrameSampler(), builder.tracker
    finished_tracklets: list[Tracklet] = []
    with open_clip(file) as stream:
        duration_seconds = int((stream.duration or 0) * (stream.time_base or 0))
        for timestamp, frame in iter_timestamped_frames(stream, SAMPLE_INTERVAL_SECONDS):
            if not sampler.accept_frame(timestamp):
                continue
            image = to_display_image(frame, get_pixel_aspect_ratio(stream))
            finished_tracklets += tracker.pop_finished_tracklets(timestamp)
            for tracklet in builder.process_frame(image, timestamp):
                tracklet.path.append((timestamp, tracklet.box))
            progress("Tracking faces", int(timestamp), duration_seconds)
            if len(finished_tracklets) + len(tracker.active_tracklets) > MAX_TRACKLETS:
                raise TooLargeError(f"The clip shows more than {MAX_TRACKLETS:,} people.")
    finished_tracklets += tracker.pop_finished_tracklets()
    return ClipTracklets(sorted(finished_tracklets, key=_get_sort_key), image.shape)


def _get_sort_key(tracklet: Tracklet) -> tuple[float, float]:
    _, (_, _, _, first_height) = tracklet.path[0]
    return tracklet.start_time, -first_height


def select_primary_tracklet(clip: ClipTracklets) -> Tracklet:
    """Returns the tracklet that is long and clearly larger or more central than the others."""
    tracklets = [tracklet for tracklet in clip.tracklets if tracklet.has_good_quality]
    if not tracklets:
        raise KithfaceError("The clip shows no sharp, frontal face.")
    saliencies = {
        tracklet: np.mean([compute_saliency(box, clip.frame_shape) for _, box in tracklet.path])
        for tracklet in tracklets
    }
    primary = max(
        tracklets, key=lambda tracklet: float(saliencies[tracklet]) * tracklet.detection_count
    )
    for other in tracklets:
        is_less_salient = (
            saliencies[primary] >= MIN_SALIENCY_RATIO * saliencies[other]
            and primary.detection_count >= other.detection_count / 2
        )
        is_brief = other.detection_count < _MIN_DURATION_RATIO * primary.detection_count
        if not (other is primary or is_less_salient or is_brief):
            raise KithfaceError(
                f"The clip shows {len(tracklets)} people and none is clearly the largest or the "
                "most central. Trim it to one person."
            )
    return primary
