"""The latency of each feature, by command, HTTP and the Python client, on small and large inputs.

    python -m benchmarks.interfaces

There is no baseline.
"""

import statistics
import tempfile
import time
from itertools import count
from pathlib import Path

import cv2
import numpy as np

from benchmarks.service_process import run_service
from kithface import Client
from kithface.vision.crops import encode_face
from kithface.vision.decode import decode_photo
from tests.support.cli import enroll, identify
from tests.support.shared_data import SHARED_DIRECTORY, read_people
from tests.support.videos import GRID, encode_full_hd, stack_horizontally


def measure_median_seconds(function, round_count):
    durations = []
    for _ in range(round_count):
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return statistics.median(durations)


def print_row(title, *functions, round_count=3):
    """`functions` are the operation as a command, an HTTP request and a client call."""
    cells = [f"{measure_median_seconds(function, round_count):.3f}" for function in functions]
    print(f"| {title} | {' | '.join(cells + [''] * (3 - len(cells)))} |", flush=True)


def measure_identification(kithface, api, client, people, scratch_directory):
    images = [decode_photo(photos[9]) for photos in people.values()]
    mosaic = np.vstack([np.hstack(images[row : row + 8]) for row in range(0, 48, 8)])
    inputs = {
        "a photo of 250 × 250": encode_face(images[0]),
        "one enlarged to 12 megapixels": encode_face(cv2.resize(images[0], (3464, 3464))),
        "48 photos as one": encode_face(mosaic),
        "a clip of 3 s": GRID[0].read_bytes(),
        "30 s of two people in 1080p": encode_full_hd([*stack_horizontally(0, 1)] * 12),
    }
    for title, content in inputs.items():
        (file := scratch_directory / "query").write_bytes(content)
        print_row(
            f"Identify {title}",
            lambda file=file: kithface("identify", file),
            lambda content=content: identify(api, content),
            lambda file=file: client.identify(file),
        )


def measure_gallery_operations(kithface, api, client, people, scratch_directory):
    new_names, enrolled_names = map(str, count()), map(str, count())
    photos = next(iter(people.values()))[:1]
    for photo_count in (1, 50):
        (file := scratch_directory / "photo.jpg").write_bytes(photos[0])
        files = [file] * photo_count
        print_row(
            f"Enrol from {photo_count} photos",
            lambda files=files: kithface("enroll", next(new_names), *files, "--allow-duplicate"),
            lambda n=photo_count: enroll(api, next(new_names), photos * n, allow_duplicate=True),
            lambda files=files: client.enroll(next(new_names), *files, allow_duplicate=True),
        )
    print_row("List people", lambda: kithface("people"), lambda: api.get("/people"), client.people)
    print_row(
        "List decisions",
        lambda: kithface("decisions"),
        lambda: api.get("/decisions"),
        lambda: next(client.decisions()),
    )
    print_row(
        "Export a person",
        lambda: kithface("export", 17, scratch_directory / f"{next(new_names)}.zip"),
        lambda: api.post("/export", data={"name": 17}),
        lambda: client.export("17"),
    )
    print_row(
        "Forget a person",
        lambda: kithface("forget", next(enrolled_names)),
        lambda: api.post("/forget", data={"name": next(enrolled_names)}),
        lambda: client.forget(next(enrolled_names)),
    )
    print_row(
        "List models", lambda: kithface("model", "list"), lambda: api.get("/models"), client.models
    )
    print_row("List cameras", lambda: kithface("camera", "list"), lambda: api.get("/cameras"))


def measure_commands(kithface, scratch_directory):
    photos = SHARED_DIRECTORY / "data/lfw-photos.zip"
    crops = SHARED_DIRECTORY / "data/lfw-aligned.zip"
    for title, *command in (
        ("Import 480 photos", "data", "import", photos, "--name", "small"),
        ("Import 13,233 crops", "data", "import", crops, "--name", "large", "--aligned"),
        ("Evaluate on the 480", "evaluate", 1, "small"),
        ("Evaluate on the 13,233", "evaluate", 1, "large"),
        ("Calibrate on 2,000 people", "calibrate", "large"),
        ("Quantise on the 480", "model", "quantize", "small"),
        ("Promote, with that background", "model", "promote", 2, "--reason", "timing"),
        ("Audit a model", "audit", "model", 2),
        ("Verify the workspace", "audit", "verify"),
        ("Erase one of 5,749 people", "data", "forget", "large", "Aaron_Peirsol"),
        ("List tokens", "token", "list"),
        ("Back up", "backup", scratch_directory / "backup.zip"),
    ):
        print_row(title, lambda command=command: kithface(*command), round_count=1)


def main():
    people = {name: list(files.values()) for name, files in read_people("lfw-photos.zip").items()}
    with tempfile.TemporaryDirectory() as directory, run_service() as (kithface, api):
        scratch_directory, token = Path(directory), (kithface.home / "token").read_text()
        time.sleep(30)  # Prefect and MLflow are still loading when `up` returns
        print("| Seconds | Command | HTTP | Python |\n| --- | --- | --- | --- |")
        with Client(kithface("status")["url"], token) as client:
            measure_identification(kithface, api, client, people, scratch_directory)
            measure_gallery_operations(kithface, api, client, people, scratch_directory)
        measure_commands(kithface, scratch_directory)


if __name__ == "__main__":
    main()
