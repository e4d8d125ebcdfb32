"""Writes a copy of a photo or a video with a labeled bounding box around each face."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np
import PIL.Image

from kithface.common.progress import ProgressCallback
from kithface.errors import KithfaceError
from kithface.video.decode import (
    get_pixel_aspect_ratio,
    iter_timestamped_frames,
    open_clip,
    to_display_image,
)
from kithface.video.frame_sampler import SAMPLE_INTERVAL_SECONDS
from kithface.vision.crops import Image
from kithface.vision.decode import decode_photo, is_photo
from kithface.vision.detect import Box

_PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")
_VIDEO_SUFFIXES = (".mp4", ".mkv", ".mov")
_MATCH_COLOR, _UNKNOWN_COLOR, _TEXT_COLOR = (0, 200, 90), (255, 170, 0), (0, 0, 0)
_TIME_BASE = Fraction(1, 90_000)


class Annotation(NamedTuple):
    name: str | None
    path: Sequence[tuple[float, Box]]
    """The timestamp in seconds and the box of each detection. In a photo the timestamp is 0."""


def validate_output_path(source_path: Path, output_path: Path) -> None:
    """`output_path` must be new, in an existing directory, and of the source's media type."""
    with source_path.open("rb") as file:
        suffixes = _PHOTO_SUFFIXES if is_photo(file) else _VIDEO_SUFFIXES
    if output_path.suffix.lower() not in suffixes:
        raise KithfaceError(
            f"The annotated copy's name must end in {', '.join(suffixes)}, "
            f"but it is {output_path.name!r}."
        )
    if output_path.exists():
        raise KithfaceError(
            f"{output_path} exists already. Choose another name for the annotated copy."
        )
    output_path.parent.stat()


def write_annotated_copy(
    source_path: Path,
    output_path: Path,
    annotations: Sequence[Annotation],
    progress: ProgressCallback,
) -> None:
    """`output_path` must have been validated, since it is deleted on failure. Audio is omitted."""
    try:
        if output_path.suffix.lower() in _PHOTO_SUFFIXES:
            image = decode_photo(source_path.read_bytes())
            _draw_annotations(image, annotations, timestamp=0)
            PIL.Image.fromarray(image).save(output_path)
        else:
            _annotate_video(source_path, output_path, annotations, progress)
    except BaseException:
        output_path.unlink(missing_ok=True)
        raise


def _annotate_video(
    source_path: Path,
    output_path: Path,
    annotations: Sequence[Annotation],
    progress: ProgressCallback,
) -> None:
    with (
        source_path.open("rb") as file,
        open_clip(file) as stream,
        av.open(str(output_path.absolute()), "w") as output,
    ):
        encoder = output.add_stream("libx264", stream.guessed_rate, {"preset": "veryfast"})
        encoder.cctx.time_base = _TIME_BASE
        for frame_index, (timestamp, frame) in enumerate(iter_timestamped_frames(stream)):
            image = to_display_image(frame, get_pixel_aspect_ratio(stream))
            _draw_annotations(image, annotations, timestamp)
            if frame_index == 0:  # H.264 requires even dimensions.
                encoder.cctx.height, encoder.cctx.width = (
                    side + side % 2 for side in image.shape[:2]
                )
            output_frame = av.VideoFrame.from_ndarray(image, "rgb24")
            output_frame.pts, output_frame.time_base = round(timestamp / _TIME_BASE), _TIME_BASE
            output.mux(encoder.encode(output_frame))
            progress("Annotating", frame_index, stream.frames)
        output.mux(encoder.encode())


def _draw_annotations(image: Image, annotations: Sequence[Annotation], timestamp: float) -> None:
    """Modifies `image` in place."""
    font_size, font = max(14, min(image.shape[:2]) // 30), cv2.FontFace("sans")
    for name, path in annotations:
        if (box := _interpolate_box(path, timestamp)) is None:
            continue
        x, y, width, height = box
        color, text = (_MATCH_COLOR, name) if name else (_UNKNOWN_COLOR, "unknown")
        cv2.rectangle(image, (x, y), (x + width, y + height), color, max(2, font_size // 8))
        text_origin = max(x, 0), max(y - font_size // 3, font_size)
        text_box = cv2.getTextSize(image.shape[1::-1], text, text_origin, font, font_size)
        cv2.rectangle(image, text_box, color, cv2.FILLED)
        cv2.putText(image, text, text_origin, _TEXT_COLOR, font, font_size)


def _interpolate_box(path: Sequence[tuple[float, Box]], timestamp: float) -> list[int] | None:
    """Returns None if no detection is within one sample interval of `timestamp`."""
    (start_time, _), (end_time, _) = path[0], path[-1]
    if not start_time - SAMPLE_INTERVAL_SECONDS <= timestamp <= end_time + SAMPLE_INTERVAL_SECONDS:
        return None
    timestamps, boxes = (np.array(column) for column in zip(*path, strict=True))
    if np.abs(timestamps - timestamp).min() > SAMPLE_INTERVAL_SECONDS:
        return None
    return [round(float(np.interp(timestamp, timestamps, coordinate))) for coordinate in boxes.T]
