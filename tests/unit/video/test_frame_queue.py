import time
from dataclasses import dataclass

import pytest

from kithface.errors import KithfaceError
from kithface.video.streams.frame_queue import FrameQueue
from kithface.video.streams.frames import PushedFrame


@dataclass
class SpyFrame:
    index: int
    arrival_time: float
    is_keyframe: bool
    is_decoded: bool = False

    def decode(self):
        self.is_decoded = True
        return self


def fill_queue(frame_queue, ages_seconds, keyframe_indices):
    frames = [
        SpyFrame(index, time.monotonic() - age_seconds, index in keyframe_indices)
        for index, age_seconds in enumerate(ages_seconds)
    ]
    for frame in frames:
        frame_queue.put_frame(frame)
    return frames


def list_decoded_indices(frames):
    return [frame.index for frame in frames if frame.is_decoded]


def test_late_frames_are_decoded_but_not_returned():
    frame_queue = FrameQueue()
    frames = fill_queue(frame_queue, [0.7, 0.6, 0], keyframe_indices={0})
    assert frame_queue.get_next_frame(1).index == 2
    assert list_decoded_indices(frames) == [0, 1, 2]
    assert (frame_queue.received_count, frame_queue.dropped_count) == (3, 2)


def test_large_lag_skips_to_a_recent_keyframe():
    frame_queue = FrameQueue()
    frames = fill_queue(frame_queue, [3, 2, 0, 0, 0], keyframe_indices={0, 1, 3})
    assert frame_queue.get_next_frame(1).index == 3
    assert (list_decoded_indices(frames), frame_queue.dropped_count) == ([3], 3)


def test_full_queue_evicts_and_counts_the_oldest_frames():
    frame_queue = FrameQueue()
    frames = fill_queue(frame_queue, [0] * 1000, keyframe_indices={0, 990})
    assert frame_queue.get_next_frame(1).index == 990
    assert (list_decoded_indices(frames), frame_queue.dropped_count) == ([990], 990)
    assert frame_queue.get_next_frame(0.01) is None


def test_pushed_frame_is_decompressed_only_by_to_image():
    frame_queue = FrameQueue()
    frame_queue.put_frame(PushedFrame(time.monotonic(), b"not an image"))
    frame = frame_queue.get_next_frame(1)
    with pytest.raises(KithfaceError, match="not a readable"):
        frame.to_image()
