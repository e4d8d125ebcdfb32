import io
from contextlib import suppress
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kithface.errors import KithfaceError, TooLargeError
from kithface.video.decode import iter_timestamped_frames, open_clip, to_display_image
from kithface.video.frame_sampler import FrameSampler
from tests.support.videos import encode_video

FRAMES = np.random.default_rng(0).integers(256, size=(30, 32, 48, 3), dtype=np.uint8)
MATROSKA = encode_video(FRAMES, "matroska")


def decode_clip(content):
    with open_clip(io.BytesIO(content)) as stream:
        return [
            (timestamp, to_display_image(frame))
            for timestamp, frame in iter_timestamped_frames(stream)
        ]


@pytest.mark.parametrize("container", ["mp4", "mov", "matroska", "mpegts", "avi", "flv", "h264"])
def test_each_container_yields_every_frame_with_its_timestamp(container):
    timestamps = [timestamp for timestamp, _ in decode_clip(encode_video(FRAMES, container))]
    np.testing.assert_allclose(timestamps, np.arange(30) / 25, atol=1e-3)


def test_playlists_cannot_open_other_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "private.ts").write_bytes(encode_video(FRAMES, "mpegts"))
    playlist = (
        f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{tmp_path}/private.ts\n#EXT-X-ENDLIST"
    )
    for content in (playlist, "ffconcat version 1.0\nfile private.ts\n", "", "some notes"):
        with pytest.raises(KithfaceError, match="not a readable photo or video"):
            decode_clip(content.encode())


def test_audio_only_file_is_rejected():
    file = io.BytesIO()
    with av.open(file, "w", "matroska") as output:
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.int16), "s16", "mono")
        silence.sample_rate = 8000
        output.mux(output.add_stream("pcm_s16le", 8000, layout="mono").encode(silence))
    with pytest.raises(KithfaceError, match="contains no video"):
        decode_clip(file.getvalue())


def test_overlong_clip_is_rejected_before_decoding():
    file = io.BytesIO()
    with av.open(file, "w", "mp4") as output:
        stream = output.add_stream("libx264", Fraction(1, 300))
        stream.cctx.height, stream.cctx.width = FRAMES[0].shape[:2]
        for frame in (*map(av.VideoFrame.from_ndarray, FRAMES), None):
            output.mux(stream.encode(frame))
    with pytest.raises(TooLargeError, match="60 minutes"), open_clip(io.BytesIO(file.getvalue())):
        pass


@settings(max_examples=60)
@given(st.integers(0, len(MATROSKA)), st.binary(max_size=8), st.booleans())
def test_corrupt_clip_decodes_or_raises_kithface_error(offset, noise, truncate):
    with suppress(KithfaceError):
        frames = decode_clip(
            MATROSKA[:offset] + noise + (b"" if truncate else MATROSKA[offset + len(noise) :])
        )
        timestamps = [timestamp for timestamp, _ in frames]
        assert timestamps and timestamps == sorted(set(timestamps))


@pytest.mark.parametrize(
    ("frame_rate", "expected_count"), [(2, 20), (10, 50), (25, 50), (29.97, 50), (60, 50)]
)
def test_sampler_accepts_five_frames_per_second(frame_rate, expected_count):
    sampler, frame_count = FrameSampler(), round(10 * frame_rate)
    sample_count = sum(sampler.accept_frame(index / frame_rate) for index in range(frame_count))
    assert sample_count - expected_count in (0, 1)


@pytest.mark.parametrize("container", ["mp4", "matroska", "mpegts", "h264"])
def test_skipping_non_reference_frames_changes_no_sampled_frame(container):
    file = io.BytesIO()
    with av.open(file, "w", container) as output:
        stream = output.add_stream("libx264", 30, {"x264-params": "bframes=3:b-adapt=0:scenecut=0"})
        stream.cctx.height, stream.cctx.width = FRAMES[0].shape[:2]
        panning_frames = (np.roll(FRAMES[0], step, axis=1) for step in range(60))
        for frame in (*map(av.VideoFrame.from_ndarray, panning_frames), None):
            output.mux(stream.encode(frame))

    def sample_frames(interval_seconds):
        sampler = FrameSampler()
        with open_clip(io.BytesIO(file.getvalue())) as stream:
            frames = list(iter_timestamped_frames(stream, interval_seconds))
        return len(frames), [
            (round(timestamp, 3), to_display_image(frame).tobytes())
            for timestamp, frame in frames
            if sampler.accept_frame(timestamp)
        ]

    total_count, expected_samples = sample_frames(0)
    decoded_count, actual_samples = sample_frames(0.2)
    assert actual_samples == expected_samples
    assert decoded_count < total_count or container == "h264"  # Raw H.264 has no timestamps.
