"""Many simulated RTSP cameras at once: lag, drops, CPU and memory over time.

    python -m benchmarks.cameras [CAMERAS [FRAMES]]

Each camera shows the six GRID speakers in turn, at 25 fps, with gallery updates on. The
RTSP server and its publishers share the machine, but are not measured.
"""

import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.service_process import get_cpu_seconds, run_service
from tests.support.rtsp import RtspServer
from tests.support.videos import GRID, encode_video, read_frames

ROW_COUNT = 5
WARM_UP_SECONDS = 30
"""Identity actors start at their first gallery update."""


def main(camera_count=8, frame_count=100_000):
    with (
        tempfile.TemporaryDirectory() as directory,
        closing(RtspServer(Path(directory))) as rtsp,
        run_service() as (kithface, api),
    ):
        for camera_index in range(camera_count):
            speaker_order = np.roll(range(len(GRID)), camera_index)
            url = rtsp.publish_clip(
                f"c{camera_index}", encode_video(np.concatenate([*map(read_frames, speaker_order)]))
            )
            api.post("/cameras", data={"name": f"c{camera_index}", "url": url}).raise_for_status()

        def fetch_field(field):
            return [camera[field] for camera in api.get("/cameras").json()["cameras"]]

        while set(fetch_field("state")) != {"live"}:
            time.sleep(1)
        time.sleep(WARM_UP_SECONDS)
        counter_fields = ("frames", "dropped", "decisions", "unknowns", "latency", "first_answers")
        initial_totals = {field: sum(fetch_field(field)) for field in counter_fields}

        def fetch_increase(field):
            return sum(fetch_field(field)) - initial_totals[field]

        print("| Frames | Dropped | Worst lag, s | Cores busy | Memory, MB | Decisions | Unknown |")
        print(f"|{' --- |' * 7}")
        for row in range(1, ROW_COUNT + 1):
            max_lag, start_cpu_seconds, start_time = 0, get_cpu_seconds(kithface), time.monotonic()
            while fetch_increase("frames") < frame_count * row / ROW_COUNT:
                time.sleep(4)
                max_lag = max(max_lag, *fetch_field("lag"))
            cpu_seconds = get_cpu_seconds(kithface) - start_cpu_seconds
            busy_cores = cpu_seconds / (time.monotonic() - start_time)
            memory_mb = kithface.measure_memory() / 1e6
            print(
                f"| {fetch_increase('frames'):,} | {fetch_increase('dropped'):,} | {max_lag:.2f} | "
                f"{busy_cores:.2f} | {memory_mb:,.0f} | {fetch_increase('decisions')} | "
                f"{fetch_increase('unknowns')} |",
                flush=True,
            )
        latency = fetch_increase("latency") / fetch_increase("first_answers")
        print(f"\nFrom first detection to first decision: {latency:.2f} s on average.")
        print(f"Encoder replicas: {len(kithface.list_processes('kithface:encoder'))}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
