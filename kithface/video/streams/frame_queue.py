"""Buffers a live camera's encoded frames, and drops frames to bound the processing lag."""

import queue
import time
from contextlib import suppress

from kithface.video.frame_sampler import FrameSampler
from kithface.video.streams.frames import DecodedFrame, EncodedFrame

MAX_PROCESSING_LAG_SECONDS = 0.5
"""An older frame is decoded, since later frames depend on it, but is not returned."""
MAX_DECODING_LAG_SECONDS = 1.0
"""An older frame is dropped without decoding, as are its successors up to the next keyframe."""
_MAX_QUEUED_FRAMES = 256


class FrameQueue:
    """For one producer thread and one consumer thread. Decoding runs on the consumer's."""

    def __init__(self) -> None:
        self._queue: queue.Queue[tuple[int, EncodedFrame]] = queue.Queue(_MAX_QUEUED_FRAMES)
        self._sampler = FrameSampler()
        self._next_sequence_number = 1
        self._needs_keyframe = False
        self.received_count = 0
        self.dropped_count = 0

    def put_frame(self, frame: EncodedFrame) -> None:
        """Never blocks: a full queue evicts its oldest frame."""
        self.received_count += 1
        if self._queue.full():
            with suppress(queue.Empty):
                self._queue.get_nowait()
        self._queue.put_nowait((self.received_count, frame))

    def get_next_frame(self, timeout_seconds: float) -> DecodedFrame | None:
        """Returns the next sampled frame, or None if there is none within `timeout_seconds`."""
        deadline = time.monotonic() + timeout_seconds
        while (remaining_seconds := deadline - time.monotonic()) > 0:
            try:
                sequence_number, frame = self._queue.get(timeout=remaining_seconds)
            except queue.Empty:
                break
            evicted_count = sequence_number - self._next_sequence_number
            self._next_sequence_number = sequence_number + 1
            self.dropped_count += evicted_count

            lag_seconds = time.monotonic() - frame.arrival_time
            self._needs_keyframe = lag_seconds > MAX_DECODING_LAG_SECONDS or (
                not frame.is_keyframe and (self._needs_keyframe or evicted_count > 0)
            )
            decoded_frame = None if self._needs_keyframe else frame.decode()
            if self._needs_keyframe or lag_seconds > MAX_PROCESSING_LAG_SECONDS:
                self.dropped_count += 1
            elif decoded_frame and self._sampler.accept_frame(frame.arrival_time):
                return decoded_frame
        return None
