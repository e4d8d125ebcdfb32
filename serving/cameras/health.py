"""Collects a running camera's counters."""

import time
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from kithface.video.streams.frame_queue import FrameQueue
from kithface.video.streams.reader import READ_TIMEOUT_SECONDS, StreamReader
from serving.cameras.publisher import TrackletDecision
from serving.cameras.status import CameraHealth

_LAG_WINDOW_SECONDS = 10
_MAX_LAG_SAMPLES = 100


class _LagSample(NamedTuple):
    completion_time: float
    lag_seconds: float


class HealthMonitor:
    """`get_health` may run on any thread. `reader` is None for a camera with pushed frames."""

    def __init__(self, frame_queue: FrameQueue, reader: StreamReader | None) -> None:
        self._frame_queue, self._reader = frame_queue, reader
        self._health = CameraHealth(state="connecting")
        self._lag_samples: deque[_LagSample] = deque(maxlen=_MAX_LAG_SAMPLES)
        self._last_push_time = -READ_TIMEOUT_SECONDS

    def record_push(self, arrival_time: float) -> None:
        self._last_push_time = arrival_time

    def record_error(self, message: str) -> None:
        self._health.error = message

    def record_processed_frame(self, arrival_time: float) -> None:
        """Also clears the last error."""
        now = time.monotonic()
        self._lag_samples.append(_LagSample(now, now - arrival_time))
        self._health.error = None

    def record_decisions(self, decisions: Iterable[TrackletDecision]) -> None:
        for decision in decisions:
            if decision.is_first:
                self._health.first_answers += 1
                self._health.latency += decision.latency_seconds
            if decision.is_final:
                self._health.decisions += 1
                self._health.unknowns += decision.person_id is None

    def get_health(self) -> CameraHealth:
        now, health = time.monotonic(), self._health.model_copy()
        health.frames = self._frame_queue.received_count
        health.dropped = self._frame_queue.dropped_count
        recent_lags = [
            sample.lag_seconds
            for sample in list(self._lag_samples)  # A copy, since another thread appends.
            if now - sample.completion_time < _LAG_WINDOW_SECONDS
        ]
        health.lag = max(recent_lags, default=0)
        if self._reader:
            # The manager marks a recording as ended, after its last decisions are final.
            health.state = "live" if self._reader.state == "ended" else self._reader.state
            health.reconnects = self._reader.reconnect_count
            health.error = self._reader.error or health.error
        elif now - self._last_push_time < READ_TIMEOUT_SECONDS:
            health.state = "live"
        return health
