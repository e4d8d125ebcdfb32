"""CPU time for clips through the running service, compared with OpenCV's models on every frame."""

import time
from collections import defaultdict

import av
import cv2
import numpy as np

from benchmarks.service_process import get_cpu_seconds
from benchmarks.speed import Row
from benchmarks.speed.opencv_baseline import OpenCvBaseline
from tests.support.cli import identify
from tests.support.videos import GRID, ROOM_CLIP, encode_full_hd, read_frames, stack_horizontally

ROOM_EMPTY_TIMES = (21, 47, 71, 88, 120)
"""The timestamps, in seconds, at which the room is empty between two visitors."""
ROUND_COUNT = 3


class PerFrameBaseline(OpenCvBaseline):
    def iter_clip_faces(self, clip):
        with av.open(clip) as container:
            container.streams.video[0].cctx.thread_count = 1
            for frame in container.decode(video=0):
                for face in self.extract_faces(frame.to_ndarray(format="bgr24", threads=1)):
                    yield frame.time, *face

    def identify_clip(self, clip):
        return {self.find_match(embedding) for *_, embedding in self.iter_clip_faces(clip)} - {None}


def enroll_room_visitors(baseline, api):
    """People cross the room one at a time. Each is enrolled from their highest-scoring face."""
    faces_by_visit = defaultdict(list)
    for timestamp, *face in baseline.iter_clip_faces(ROOM_CLIP):
        faces_by_visit[int(np.searchsorted(ROOM_EMPTY_TIMES, timestamp))].append(face)
    for visit_index, faces in faces_by_visit.items():
        _, crop, baseline.enrolled[f"room {visit_index}"] = max(faces, key=lambda face: face[0])
        form = {"name": f"room {visit_index}", "aligned": True, "allow_duplicate": True}
        photo = {"files": cv2.imencode(".png", crop)[1].tobytes()}
        api.post("/people", data=form, files=photo).raise_for_status()


def create_speaker_baseline():
    baseline = PerFrameBaseline()
    for speaker_index, clip in enumerate(GRID):
        bgr = read_frames(speaker_index)[0][..., ::-1].copy()
        [(*_, baseline.enrolled[clip.stem])] = baseline.extract_faces(bgr)
    return baseline


def measure_rows(kithface, api, scratch_directory):
    baseline = create_speaker_baseline()
    enroll_room_visitors(baseline, api)
    full_hd_clip = scratch_directory / "large.mp4"
    full_hd_clip.write_bytes(encode_full_hd(stack_horizontally(2, 3)))
    for title, clips in (
        ("six GRID clips", GRID),
        ("the room", [ROOM_CLIP]),
        ("1080p", [full_hd_clip]),
    ):
        yield compare_cpu_time(title, clips, baseline, kithface, api)


def compare_cpu_time(title, clips, baseline, kithface, api):
    def identify_with_service(clip):
        return {result["name"] for result in identify(api, clip.read_bytes())} - {None}

    identify_with_service(GRID[0])  # Warm-up.
    baseline_seconds, kithface_seconds = [], []
    for _ in range(ROUND_COUNT):
        start_seconds = time.process_time()
        expected_names = set().union(*map(baseline.identify_clip, clips))
        baseline_seconds.append(time.process_time() - start_seconds)
        start_seconds = get_cpu_seconds(kithface)
        actual_names = set().union(*map(identify_with_service, clips))
        kithface_seconds.append(get_cpu_seconds(kithface) - start_seconds)
    note = f"It names {len(expected_names)}; Kithface {len(actual_names & expected_names)} of those"
    note += f", and {len(actual_names - expected_names)} more"
    return Row(
        f"Video: {title}", np.median(baseline_seconds), np.median(kithface_seconds), "CPU s", note
    )
