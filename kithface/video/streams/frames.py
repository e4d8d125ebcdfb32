"""A live camera's frames, which are decompressed in two steps so that skipping one is cheap.

`decode` does the work that later frames depend on, and `to_image` does the rest. Each
`arrival_time` is a value of `time.monotonic`.
"""

from dataclasses import dataclass
from typing import Protocol, Self

import av
from av.video.stream import VideoStream

from kithface.video.decode import decode_packet, to_display_image
from kithface.vision.crops import Image
from kithface.vision.decode import decode_photo


class DecodedFrame(Protocol):
    @property
    def arrival_time(self) -> float: ...

    def to_image(self) -> Image: ...


class EncodedFrame(Protocol):
    @property
    def arrival_time(self) -> float: ...

    @property
    def is_keyframe(self) -> bool: ...

    def decode(self) -> DecodedFrame | None:
        """Returns None if the decoder produces no frame, as for a corrupt packet."""


@dataclass(frozen=True)
class EncodedStreamFrame:
    """One packet of a video stream, with the decoder that all packets of that stream share."""

    arrival_time: float
    packet: av.Packet[VideoStream]
    decoder: av.VideoCodecContext
    pixel_aspect_ratio: float

    @property
    def is_keyframe(self) -> bool:
        return self.packet.is_keyframe

    def decode(self) -> DecodedStreamFrame | None:
        if not (frames := decode_packet(self.decoder, self.packet)):
            return None
        return DecodedStreamFrame(self.arrival_time, frames[-1], self.pixel_aspect_ratio)


@dataclass(frozen=True)
class DecodedStreamFrame:
    """Still in the decoder's pixel format."""

    arrival_time: float
    frame: av.VideoFrame
    pixel_aspect_ratio: float

    def to_image(self) -> Image:
        return to_display_image(self.frame, self.pixel_aspect_ratio)


@dataclass(frozen=True)
class PushedFrame:
    """An image file. No other frame depends on it, so all of the work is left to `to_image`."""

    arrival_time: float
    content: bytes

    @property
    def is_keyframe(self) -> bool:
        return True

    def decode(self) -> Self:
        return self

    def to_image(self) -> Image:
        return decode_photo(self.content)
