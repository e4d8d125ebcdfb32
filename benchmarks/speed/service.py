"""The measurements that need the running service."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.service_process import run_service
from benchmarks.speed import Row, photos, time_alternately, video
from kithface.vision.crops import encode_face
from tests.support.cli import identify
from tests.support.servers import find_free_ports
from tests.support.videos import GRID, read_frames

MINIMAL_SERVE_SCRIPT = """
import sys, urllib.request
from pathlib import Path
from kithface.workspace import Workspace
from kithface_cli.runtime.environment import configure_process_environment
from kithface_cli.runtime.ray_cluster import start_local_ray

workspace, port = Workspace.open(Path(sys.argv[1])), int(sys.argv[2])
configure_process_environment(workspace)
with start_local_ray(workspace, workspace.get_owner_token()):
    from ray import serve

    serve.start(http_options={"host": "127.0.0.1", "port": port})
    serve.run(serve.deployment(name="minimal")(lambda request: "ok").bind())
    urllib.request.urlopen(f"http://127.0.0.1:{port}")
    print("ready", flush=True)
"""


def measure_rows():
    with tempfile.TemporaryDirectory() as directory, run_service() as (kithface, api):
        scratch_directory = Path(directory)
        photo_file = scratch_directory / "photo.jpg"
        photo_file.write_bytes(encode_face(read_frames(0)[9]))
        time.sleep(30)  # Prefect and MLflow are still loading when `up` returns
        yield from video.measure_rows(kithface, api, scratch_directory)
        yield from measure_command_overhead(kithface, api, photo_file)
        yield from photos.measure_rows(kithface, api, scratch_directory)
        yield video.compare_cpu_time(
            "GRID, in 8 bits", GRID, video.create_speaker_baseline(), kithface, api
        )
        kithface("model", "rollback")
        yield measure_startup(kithface, photo_file, scratch_directory)


def measure_command_overhead(kithface, api, photo_file):
    def import_httpx():
        subprocess.run([sys.executable, "-c", "import httpx"], check=True)

    yield Row("`--help`", *time_alternately(import_httpx, lambda: kithface.run("--help"), 9), "s")
    baseline_seconds, command_seconds = time_alternately(
        import_httpx, lambda: kithface("identify", photo_file), 9
    )
    _, request_seconds = time_alternately(
        lambda: None, lambda: identify(api, photo_file.read_bytes()), 9
    )
    overhead_seconds = command_seconds - request_seconds
    yield Row("`identify`, apart from the work", baseline_seconds, overhead_seconds, "s")


def measure_startup(kithface, photo_file, scratch_directory):
    def time_minimal_serve():
        [port], home = find_free_ports(1), scratch_directory / "minimal"
        command = [sys.executable, "-c", MINIMAL_SERVE_SCRIPT, home, str(port)]
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as serve:
            next(line for line in serve.stdout if line == b"ready\n")
            return time.perf_counter() - start

    def time_kithface():
        start = time.perf_counter()
        kithface("up")
        kithface("identify", photo_file)
        duration = time.perf_counter() - start
        kithface("down")
        return duration

    kithface("down")
    durations = zip(*[(time_minimal_serve(), time_kithface()) for _ in range(3)], strict=True)
    return Row("`up`, until `identify` answers", *map(statistics.median, durations), "s")
