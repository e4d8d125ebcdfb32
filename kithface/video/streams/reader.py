"""Reads a network stream, a webcam or a file into a frame queue, and reconnects after failures."""

import threading
import time
from pathlib import Path
from typing import Literal

import av
from av.container import InputContainer

from kithface.errors import KithfaceError
from kithface.video.decode import (
    CONTAINER_FORMATS,
    TimestampNormalizer,
    get_pixel_aspect_ratio,
    select_video_stream,
)
from kithface.video.streams.frame_queue import FrameQueue
from kithface.video.streams.frames import EncodedStreamFrame
from kithface.video.streams.source_url import is_local_source

type StreamState = Literal["connecting", "live", "ended"]

READ_TIMEOUT_SECONDS = 5.0
_OPEN_TIMEOUT_SECONDS = 10.0
_INITIAL_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 0.5, 5.0
_MAX_PACING_LAG_SECONDS = 1.0

_NETWORK_OPTIONS = {
    # Without `file` in this list, neither a redirect nor a playlist can open a local file.
    "protocol_whitelist": "http,https,rtp,tcp,tls,udp,crypto",
    "format_whitelist": f"{CONTAINER_FORMATS},hls,mpjpeg,rtsp",
    "analyzeduration": "500000",
}
_RTSP_OPTIONS = {"rtsp_transport": "tcp", "allowed_media_types": "video"}
# A proxy from the environment must not receive passwords or faces.
_HTTP_OPTIONS = {"http_proxy": "none"}


class StreamReader:
    """Other threads may read `state`, `error` and `reconnect_count` while it runs."""

    def __init__(self, source: str, frame_queue: FrameQueue) -> None:
        self._source, self._frame_queue = source, frame_queue
        self.state: StreamState = "connecting"
        self.error: str | None = None
        self.reconnect_count = 0

    def run(self, stop_event: threading.Event) -> None:
        """Returns when `stop_event` is set, or at the end of a recording."""
        backoff_seconds = _INITIAL_BACKOFF_SECONDS
        while not stop_event.is_set():
            try:
                with self._open_container() as container:
                    if self._read_packets(container, stop_event):
                        self.state = "ended"
                        return
                self.error = "The stream stopped."
            except av.ExitError:
                self.error = "The connection to the camera timed out."
            except (av.FFmpegError, OSError) as error:
                self.error = f"{error.strerror}."  # str(error) contains the URL and its password.
            except KithfaceError as error:
                self.error = str(error)
            if self.state == "live":
                backoff_seconds = _INITIAL_BACKOFF_SECONDS
            else:
                backoff_seconds = min(2 * backoff_seconds, _MAX_BACKOFF_SECONDS)
            self.state = "connecting"
            stop_event.wait(backoff_seconds)
            self.reconnect_count += 1

    def _open_container(self) -> InputContainer:
        timeouts = _OPEN_TIMEOUT_SECONDS, READ_TIMEOUT_SECONDS
        if not is_local_source(self._source):
            scheme_options = _RTSP_OPTIONS if self._source.startswith("rtsp") else _HTTP_OPTIONS
            options = _NETWORK_OPTIONS | scheme_options
            return av.open(self._source, "r", container_options=options, timeout=timeouts)
        if Path(self._source).is_char_device():
            return av.open(self._source, "r", "v4l2", timeout=timeouts)
        return av.open(self._source, "r", container_options={"format_whitelist": CONTAINER_FORMATS})

    def _read_packets(self, container: InputContainer, stop_event: threading.Event) -> bool:
        """Returns whether it reached the end of a recording."""
        stream = select_video_stream(container)
        decoder, pixel_aspect_ratio = stream.cctx, get_pixel_aspect_ratio(stream)
        is_recording = bool(container.duration) or Path(self._source).is_file()
        # These sources deliver faster than real time, so the queue would drop their frames.
        needs_pacing = is_recording or container.format.name == "hls"
        normalizer, start_time = TimestampNormalizer(stream), time.monotonic()
        for packet in container.demux(stream):
            if needs_pacing:
                due_time = start_time + normalizer.normalize_timestamp(packet.dts)
                delay_seconds = due_time - time.monotonic()
                # After a stall, shift the schedule instead of catching up in a burst.
                start_time -= min(delay_seconds + _MAX_PACING_LAG_SECONDS, 0)
                stop_event.wait(delay_seconds)
            if stop_event.is_set():
                return False
            if packet.size:
                self.state, self.error = "live", None
                self._frame_queue.put_frame(
                    EncodedStreamFrame(time.monotonic(), packet, decoder, pixel_aspect_ratio)
                )
        return is_recording
