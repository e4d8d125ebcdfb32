import tempfile
from contextlib import contextmanager
from pathlib import Path

from kithface.vision.crops import encode_face
from tests.support.cli import CliRunner
from tests.support.shared_data import DETECTOR_FILE, ENCODER_FILE
from tests.support.videos import GRID, read_frames


@contextmanager
def run_service():
    """With each GRID speaker enrolled from their clip's first frame, under the clip's name."""
    with tempfile.TemporaryDirectory() as home:
        kithface = CliRunner(Path(home))
        kithface("model", "add", ENCODER_FILE, "--detector", DETECTOR_FILE)
        kithface("up")
        try:
            with kithface.connect_http() as api:
                for speaker, clip in enumerate(GRID):
                    photo = {"files": encode_face(read_frames(speaker)[0])}
                    api.post("/people", data={"name": clip.stem}, files=photo).raise_for_status()
                yield kithface, api
        finally:
            kithface("down")


def get_cpu_seconds(kithface):
    """Of every process of the service, and of their terminated children."""
    return sum(sum(process.cpu_times()[:4]) for process in kithface.list_processes())
