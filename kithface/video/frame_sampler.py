"""Selects the frames on which detection runs."""

SAMPLE_INTERVAL_SECONDS = 0.2

_JITTER_TOLERANCE_SECONDS = SAMPLE_INTERVAL_SECONDS / 20
_MAX_CATCH_UP_SECONDS = SAMPLE_INTERVAL_SECONDS / 2


class FrameSampler:
    """Accepts one frame per `SAMPLE_INTERVAL_SECONDS`, at any frame rate."""

    def __init__(self) -> None:
        self._next_sample_time: float | None = None

    def accept_frame(self, timestamp: float) -> bool:
        """Returns whether to process the frame. `timestamp` is in seconds and must not decrease."""
        if self._next_sample_time is None:
            self._next_sample_time = timestamp
        if timestamp < self._next_sample_time - _JITTER_TOLERANCE_SECONDS:
            return False
        scheduled_time = max(self._next_sample_time, timestamp - _MAX_CATCH_UP_SECONDS)
        self._next_sample_time = scheduled_time + SAMPLE_INTERVAL_SECONDS
        return True
