"""Exports the cameras' health as Prometheus metrics."""

from collections.abc import Iterator, Sequence

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    Metric,
    SummaryMetricFamily,
)
from prometheus_client.registry import Collector

from serving.cameras.status import CameraStatus

# Each key is both a field of `CameraStatus` and the suffix of a metric's name.
_COUNTER_DESCRIPTIONS = {
    "frames": "Frames received.",
    "dropped": "Frames dropped to bound the lag.",
    "reconnects": "Reconnection attempts.",
    "decisions": "Final decisions.",
    "unknowns": "Final decisions without a match.",
}


class CameraMetricsCollector(Collector):
    def __init__(self, cameras: Sequence[CameraStatus]) -> None:
        self._cameras = cameras

    def collect(self) -> Iterator[Metric]:
        prefix, labels = "kithface_camera_", ["camera"]
        counters = {
            name: CounterMetricFamily(prefix + name, description, labels=labels)
            for name, description in _COUNTER_DESCRIPTIONS.items()
        }
        live = GaugeMetricFamily(f"{prefix}live", "Whether frames are arriving.", labels=labels)
        lag = GaugeMetricFamily(
            f"{prefix}lag_seconds", "From a frame's arrival to its result.", labels=labels
        )
        latency = SummaryMetricFamily(
            f"{prefix}latency_seconds", "From first detection to first decision.", labels=labels
        )
        for camera in self._cameras:
            for name, counter in counters.items():
                counter.add_metric([camera.name], getattr(camera, name))
            live.add_metric([camera.name], camera.state == "live")
            lag.add_metric([camera.name], camera.lag)
            latency.add_metric([camera.name], camera.first_answers, camera.latency)
        yield from (*counters.values(), live, lag, latency)
