"""Videos made from the GRID corpus's clips, each of which shows one speaker for three seconds."""

import io
from functools import cache

import av
import cv2
import numpy as np

from tests.support.shared_data import SHARED_DIRECTORY

GRID = sorted((SHARED_DIRECTORY / "data/video").glob("*.mpg"))
ROOM_CLIP = SHARED_DIRECTORY / "data/video/one-by-one-person-detection.mp4"


@cache
def read_frames(speaker_index):
    with av.open(GRID[speaker_index]) as container:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


def stack_horizontally(*speaker_indices):
    return np.concatenate([read_frames(speaker_index) for speaker_index in speaker_indices], axis=2)


def create_empty_frames(duration_seconds, like):
    return np.full((round(25 * duration_seconds), *like.shape[1:]), 90, np.uint8)


def create_crossing_frames(front_speaker, back_speaker, reverse_midway=False):
    """Two heads converge until one occludes the other, and then continue or reverse."""
    frames = np.full((75, 288, 800, 3), 90, np.uint8)
    for index, frame in enumerate(frames):
        offset = 8 * (min(index, 74 - index) if reverse_midway else index)
        frame[:, 592 - offset : 792 - offset] = read_frames(back_speaker)[index, :, 80:280]
        frame[:, offset : offset + 200] = read_frames(front_speaker)[index, :, 80:280]
    return frames


def encode_video(frames, container="mp4", rotation=0):
    """H.264 at 25 fps with one keyframe per second, like a typical IP camera."""
    file = io.BytesIO()
    with av.open(file, "w", container) as output:
        options = {"preset": "veryfast", "tune": "zerolatency", "g": "25"}
        stream = output.add_stream("libx264", 25, options)
        stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
        if rotation:
            stream.set_display_rotation(rotation)
        for frame in frames:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame))))
        output.mux(stream.encode())
    return file.getvalue()


def encode_full_hd(frames):
    """Upscales `frames` by 2 onto a 1080p canvas at 30 fps, with x264's default B-frames."""
    file = io.BytesIO()
    with av.open(file, "w", "mp4") as output:
        stream = output.add_stream("libx264", 30, {"preset": "veryfast"})
        stream.cctx.width, stream.cctx.height = 1920, 1080
        for frame in frames:
            canvas = np.full((1080, 1920, 3), 90, np.uint8)
            canvas[252:828, 240:1680] = cv2.resize(frame, (1440, 576))
            output.mux(stream.encode(av.VideoFrame.from_ndarray(canvas)))
        output.mux(stream.encode())
    return file.getvalue()
