import io
from functools import cache

import numpy as np
import pytest

from kithface.common.arrays import compute_centroid
from kithface.encoders.inference import Embedder
from kithface.encoders.loading import load_encoder
from kithface.errors import KithfaceError
from kithface.video.clips import extract_tracklets, select_primary_tracklet
from kithface.video.tracking.tracklet import MAX_SAMPLES
from kithface.video.tracking.tracklet_builder import NO_TIMEOUT, TrackletBuilder
from kithface.vision.detect import Detector
from tests.support.shared_data import DETECTOR_FILE
from tests.support.videos import (
    GRID,
    create_crossing_frames,
    create_empty_frames,
    encode_video,
    read_frames,
    stack_horizontally,
)


@pytest.fixture(scope="module")
def detector(shared):
    return Detector(DETECTOR_FILE.read_bytes())


@pytest.fixture(scope="module", params=["sface", "mobilefacenet"])
def embedder(shared, request):
    return Embedder(load_encoder(shared / f"models/{request.param}.onnx"))


@pytest.fixture(scope="module")
def track_video(detector, embedder):
    def track_video(video, **builder_options):
        """`video` is an encoded clip or an array of frames."""
        content = video if isinstance(video, bytes) else encode_video(video)
        builder = TrackletBuilder(detector, embedder.embed, **builder_options)
        return extract_tracklets(io.BytesIO(content), builder)

    return track_video


@pytest.fixture(scope="module")
def identify_speakers(track_video):
    """Returns, for each tracklet, the set of speaker indices that its samples are nearest to."""
    tracklets_by_clip = [track_video(clip.read_bytes()).tracklets for clip in GRID]
    assert [len(tracklets) for tracklets in tracklets_by_clip] == [1] * 6
    centroids = np.stack(
        [compute_centroid(get_embeddings(tracklet)) for [tracklet] in tracklets_by_clip]
    )
    return lambda tracklets: [
        set((get_embeddings(tracklet) @ centroids.T).argmax(1).tolist()) for tracklet in tracklets
    ]


# These clips are cached, since every test runs once per encoder.
@cache
def encode_crossing_clip(speaker_indices, reverse_midway):
    return encode_video(create_crossing_frames(*speaker_indices, reverse_midway))


@cache
def encode_clip_with_cuts(shot_length):
    return encode_video(np.concatenate([read_frames(index)[:shot_length] for index in range(6)]))


@cache
def encode_long_clip():
    return encode_video([*read_frames(0), *read_frames(0)[::-1]] * 4)


def get_embeddings(tracklet):
    return np.stack([sample.embedding for sample in tracklet.samples])


def test_adjacent_people_get_separate_tracklets(track_video, identify_speakers):
    tracklets = track_video(stack_horizontally(0, 1, 2, 3)).tracklets
    tracklets.sort(key=lambda tracklet: tracklet.box[0])
    assert identify_speakers(tracklets) == [{0}, {1}, {2}, {3}]


@pytest.mark.parametrize("reverse_midway", [False, True])
@pytest.mark.parametrize("speaker_indices", [(0, 2), (1, 3), (5, 4)])
def test_crossing_people_keep_separate_tracklets(
    track_video, identify_speakers, speaker_indices, reverse_midway
):
    clip = track_video(encode_crossing_clip(speaker_indices, reverse_midway))
    tracklets = [tracklet for tracklet in clip.tracklets if tracklet.is_confirmed]
    expected_speakers = [{index} for index in sorted(speaker_indices)]
    assert sorted(identify_speakers(tracklets), key=min) == expected_speakers
    assert all(tracklet.end_time - tracklet.start_time > 2.5 for tracklet in tracklets)


@pytest.mark.parametrize("shot_length", [28, 30, 33])
def test_cut_to_another_person_at_the_same_position_starts_a_tracklet(
    track_video, identify_speakers, shot_length
):
    clip = track_video(encode_clip_with_cuts(shot_length))
    assert identify_speakers(clip.tracklets) == [{index} for index in range(6)]


@pytest.mark.parametrize(("gap_seconds", "expected_count"), [(2, 1), (4, 2)])
def test_only_a_gap_beyond_the_timeout_ends_a_tracklet(track_video, gap_seconds, expected_count):
    shot = read_frames(0)[:25]
    frames = np.concatenate([shot, create_empty_frames(gap_seconds, like=shot), shot])
    assert len(track_video(frames).tracklets) == expected_count


def test_long_tracklet_keeps_a_bounded_sample_count(track_video):
    [tracklet] = track_video(encode_long_clip()).tracklets
    assert len(tracklet.samples) == MAX_SAMPLES < tracklet.revision < tracklet.detection_count / 6


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_rotation_metadata_is_applied(track_video, identify_speakers, rotation):
    rotated_frames = np.rot90(read_frames(1)[:25], -rotation // 90, (1, 2))
    clip = track_video(encode_video(rotated_frames, rotation=rotation))
    assert (clip.frame_shape, identify_speakers(clip.tracklets)) == ((288, 360, 3), [{1}])
    assert clip.tracklets[0].has_good_quality


def test_primary_tracklet_is_the_most_salient(track_video, identify_speakers):
    frames = np.pad(read_frames(0), [(0, 0), (0, 0), (180, 180), (0, 0)])
    frames[:, :144, :180] = read_frames(1)[:, ::2, ::2]
    clip = track_video(frames, timeout_seconds=NO_TIMEOUT)
    assert len(clip.tracklets) == 2
    assert identify_speakers([select_primary_tracklet(clip)]) == [{0}]


def test_two_equally_salient_people_have_no_primary_tracklet(track_video):
    consecutive_frames = np.concatenate([read_frames(0), read_frames(1)[:40]])
    for frames in (stack_horizontally(0, 1), consecutive_frames):
        with pytest.raises(KithfaceError, match="2 people and none is clearly the largest"):
            select_primary_tracklet(track_video(frames, timeout_seconds=NO_TIMEOUT))


def test_clip_without_faces_has_no_primary_tracklet(track_video):
    with pytest.raises(KithfaceError, match="no sharp, frontal face"):
        select_primary_tracklet(track_video(create_empty_frames(1, like=read_frames(0))))
