"""The running service's memory and latency, as its gallery grows to 100,000 generated identities.

Their ensembles are written straight to the database. The encoder is an untrained IResNet-18, for
its 512 dimensions, and the query faces are synthetic.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from sqlalchemy import insert

from benchmarks.speed.decisions import BLOCK_SIZE, DIMENSIONS, IDENTITY_COUNT, generate_sequences
from kithface.datasets.synthetic.faces import draw_face
from kithface.encoders.graph.backbones import build_random_backbone
from kithface.gallery import Context, enroll
from kithface.store import tables
from kithface.store.database import connect
from kithface.store.gallery_state import increment_gallery_version
from kithface.vision.crops import encode_face
from kithface.workspace import Workspace
from tests.support.cli import CliRunner

REQUEST_COUNT = 20


def store_block(engine, start_index, rng):
    centers = rng.standard_normal((BLOCK_SIZE, DIMENSIONS), np.float32)
    with engine.begin() as connection:
        version_columns = {"revision": 1, "changed": increment_gallery_version(connection)}
        rows = []
        for number, frames in enumerate(generate_sequences(rng, centers, 5), start_index):
            ensemble = enroll(None, frames, Context())
            blobs = {"ensemble": ensemble.to_bytes(), "packed": ensemble.packed().to_bytes()}
            identifiers = dict.fromkeys(("id", "name", "name_key"), str(number))
            rows.append(identifiers | blobs | version_columns)
        connection.execute(insert(tables.people), rows)


def measure_latency_ms(api, path, file_field, first_person):
    durations = []
    for person in range(first_person, first_person + REQUEST_COUNT):
        form = {"name": f"synthetic {person}", "aligned": True, "allow_duplicate": True}
        files = {file_field: encode_face(draw_face(person, 0))}
        durations.append(api.post(path, data=form, files=files).raise_for_status().elapsed)
    return 1000 * np.median([duration.total_seconds() for duration in durations])


def main():
    rng, stored_count = np.random.default_rng(0), 0
    with tempfile.TemporaryDirectory() as directory:
        kithface = CliRunner(Path(directory, "workspace"))
        onnx.save(build_random_backbone("iresnet18", 0), Path(directory, "encoder.onnx"))
        kithface("model", "add", Path(directory, "encoder.onnx"))
        kithface("up")
        engine = connect(Workspace.open(kithface.home))
        try:
            with kithface.connect_http() as api:
                print("| People | Loading, s | Enrol, ms | Identify, ms | Memory, GB |")
                print(f"|{' --- |' * 5}")
                for size in (BLOCK_SIZE, IDENTITY_COUNT):
                    for start_index in range(stored_count, size, BLOCK_SIZE):
                        store_block(engine, start_index, rng)
                    stored_count, start_time = size, time.monotonic()
                    person_count = api.get("/status").json()["people"]
                    load_seconds = time.monotonic() - start_time
                    enroll_ms = measure_latency_ms(api, "/people", "files", size)
                    identify_ms = measure_latency_ms(api, "/identify", "file", size)
                    api.post("/heal").raise_for_status()
                    print(
                        f"| {person_count:,} | {load_seconds:.1f} | {enroll_ms:.0f} | "
                        f"{identify_ms:.0f} | {kithface.measure_memory() / 1e9:.1f} |"
                    )
        finally:
            kithface("down")


if __name__ == "__main__":
    main()
