"""Decodes untrusted video into upright frames with timestamps."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from kithface.errors import KithfaceError, TooLargeError
from kithface.vision.crops import Image

MAX_CLIP_SECONDS = 3600
MAX_CLIP_FRAMES = 60 * MAX_CLIP_SECONDS
MAX_FRAME_PIXELS = 8192 * 4320

# FFmpeg's other formats include playlists and scripts, which make it open further files.
CONTAINER_FORMATS = (
    "asf,avi,dv,flv,h264,hevc,ivf,m4v,matroska,mjpeg,mov,mpeg,mpegts,mpegvideo,mxf,ogg,yuv4mpegpipe"
)
_DECODER_OPTIONS = {"max_pixels": str(MAX_FRAME_PIXELS)}

_UNREADABLE_MESSAGE = "The file is not a readable photo or video."
_TOO_LONG_MESSAGE = (
    f"The clip exceeds the limit of {MAX_CLIP_SECONDS // 60} minutes or {MAX_CLIP_FRAMES:,} "
    "frames. Add a longer recording as a camera."
)


@contextmanager
def open_clip(file: BinaryIO) -> Iterator[VideoStream]:
    """Detects the format from the content alone, and opens no other file or URL."""
    container_options = {"format_whitelist": CONTAINER_FORMATS, "protocol_whitelist": "none"}
    try:
        container = av.open(
            file, "r", options=_DECODER_OPTIONS, container_options=container_options
        )
    except av.FFmpegError, OSError:
        raise KithfaceError(_UNREADABLE_MESSAGE) from None
    with container:
        if (container.duration or 0) > MAX_CLIP_SECONDS * av.time_base:
            raise TooLargeError(_TOO_LONG_MESSAGE)
        yield select_video_stream(container)


def select_video_stream(container: InputContainer) -> VideoStream:
    stream = container.streams.best("video")
    if not isinstance(stream, VideoStream) or stream.cctx is None:
        raise KithfaceError("The input contains no video stream that can be decoded.")
    width, height = stream.cctx.width, stream.cctx.height
    if width * height > MAX_FRAME_PIXELS:
        raise TooLargeError(f"The video is {width} × {height} pixels, which is larger than 8K.")
    # Decoder threads cost more CPU time in total, and each adds one frame of latency.
    stream.cctx.thread_count = 1
    stream.cctx.options = dict(_DECODER_OPTIONS)
    return stream


def iter_timestamped_frames(
    stream: VideoStream, interval_seconds: float = 0
) -> Iterator[tuple[float, av.VideoFrame]]:
    """Yields each frame with its time in seconds since the first. Skips corrupt frames.

    With `interval_seconds`, it also skips non-reference frames other than the first frame of each
    interval.
    """
    assert isinstance(stream.container, InputContainer)
    normalizer, frame_count = TimestampNormalizer(stream), 0
    try:
        for packet_index, packet in enumerate(stream.container.demux(stream)):
            if packet_index > MAX_CLIP_FRAMES:  # Skipped frames count toward the limit too.
                raise TooLargeError(_TOO_LONG_MESSAGE)
            is_skippable = interval_seconds and not _starts_interval(
                packet, stream, interval_seconds
            )
            stream.cctx.skip_frame = "NONREF" if is_skippable else "DEFAULT"
            for frame in decode_packet(stream.cctx, packet):
                if (frame_count := frame_count + 1) > MAX_CLIP_FRAMES:
                    raise TooLargeError(_TOO_LONG_MESSAGE)
                yield normalizer.normalize_timestamp(frame.pts), frame
    except av.FFmpegError:
        raise KithfaceError("The video is truncated or damaged.") from None
    if not frame_count:
        raise KithfaceError(_UNREADABLE_MESSAGE)


def _starts_interval(
    packet: av.Packet[VideoStream], stream: VideoStream, interval_seconds: float
) -> bool:
    """Whether `packet` is the first of its interval. True if it has no timing information."""
    if packet.pts is None or not (packet.duration and packet.time_base):
        return True
    offset_seconds = (packet.pts - (stream.start_time or 0)) * float(packet.time_base) + 1e-4
    return offset_seconds % interval_seconds < packet.duration * float(packet.time_base)


def decode_packet(
    decoder: av.VideoCodecContext, packet: av.Packet[VideoStream]
) -> list[av.VideoFrame]:
    """Returns no frames for a corrupt packet."""
    try:
        return decoder.decode(packet)
    except av.FFmpegError:
        return []


class TimestampNormalizer:
    """Converts a stream's timestamps, which may be missing or jump, to increasing seconds."""

    _MAX_GAP_SECONDS = 60

    def __init__(self, stream: VideoStream) -> None:
        self._seconds_per_tick = float(stream.time_base or 0)
        self._frame_seconds = 1 / float(stream.guessed_rate or 25)
        self._previous_ticks: int | None = None
        self._elapsed_seconds = -self._frame_seconds

    def normalize_timestamp(self, ticks: int | None) -> float:
        """Call it once per frame, in order. `ticks` is in the stream's time base."""
        gap_seconds = 0.0
        if ticks is not None and self._previous_ticks is not None:
            gap_seconds = (ticks - self._previous_ticks) * self._seconds_per_tick
        is_plausible = 0 < gap_seconds < self._MAX_GAP_SECONDS
        self._elapsed_seconds += gap_seconds if is_plausible else self._frame_seconds
        self._previous_ticks = ticks
        return self._elapsed_seconds


def to_display_image(frame: av.VideoFrame, pixel_aspect_ratio: float = 1) -> Image:
    """Converts to RGB with square pixels, and applies the rotation in the frame's metadata."""
    width = round(frame.width * pixel_aspect_ratio)
    image = frame.to_ndarray(format="rgb24", width=width, threads=1)
    return np.ascontiguousarray(np.rot90(image, round(frame.rotation / 90)), np.uint8)


def get_pixel_aspect_ratio(stream: VideoStream) -> float:
    """A pixel's width divided by its height, clipped to [0.5, 2]."""
    return float(np.clip(float(stream.sample_aspect_ratio or 1), 0.5, 2))
