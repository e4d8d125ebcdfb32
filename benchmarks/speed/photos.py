"""Whole LFW photos over HTTP, from concurrent clients that run on the servers' cores."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np

from benchmarks.speed import Row, time_alternately
from benchmarks.speed.opencv_baseline import OpenCvBaseline, decode_bgr
from tests.support.cli import enroll, identify
from tests.support.dataset_layouts import write_directory
from tests.support.servers import find_free_ports, run_process
from tests.support.shared_data import read_calibration_people, read_people

CLIENT_COUNT = 2 * os.cpu_count()
ENROLLED_COUNT = 24


def quantize_champion(kithface, scratch_directory):
    people = read_calibration_people()
    files = {f"{name}/{file}": image for name in people for file, image in people[name].items()}
    directory = write_directory(scratch_directory / "crops", files)
    kithface("data", "import", directory, "--name", "calibration", "--aligned")
    assert kithface("model", "quantize", "calibration", "--promote")["champion"]


def compute_baseline_templates(photos_by_name):
    """Returns, by name, the normalized mean embedding of each photo's highest-scoring face."""
    baseline, templates = OpenCvBaseline(), {}
    for name, photos in photos_by_name.items():
        faces = (
            max(baseline.extract_faces(decode_bgr(p)), key=lambda face: face[0]) for p in photos
        )
        total = sum(embedding for *_, embedding in faces)
        templates[name] = total / np.linalg.norm(total)
    return templates


@contextmanager
def run_baseline_server(templates, scratch_directory):
    """Yields an HTTP client for it."""
    [port], templates_file = find_free_ports(1), scratch_directory / "templates.npz"
    np.savez(templates_file, **templates)
    command = [sys.executable, "-m", "uvicorn", "benchmarks.speed.opencv_baseline:create_app"]
    command += ["--factory", "--port", port, "--workers", os.cpu_count(), "--no-access-log"]
    settings = {"TEMPLATES_FILE": str(templates_file), "PYTHONPATH": str(Path(__file__).parents[2])}
    environment = os.environ | settings
    # A new connection for each request distributes the requests over the workers.
    with (
        httpx.Client(base_url=f"http://127.0.0.1:{port}", headers={"Connection": "close"}) as api,
        run_process(command, scratch_directory, lambda: api.get("/docs"), env=environment),
    ):
        yield api


def send_queries(api, queries):
    """Returns each query's latency in seconds, and whether its result was correct."""

    def send_query(query):
        (photo, expected_names), start = query, time.perf_counter()
        names = {result["name"] for result in identify(api, photo)} - {None}
        return time.perf_counter() - start, names == expected_names

    with ThreadPoolExecutor(CLIENT_COUNT) as pool:
        return list(pool.map(send_query, queries))


def compare_servers(title, baseline_api, api, queries):
    for client in (baseline_api, api):
        send_queries(client, queries)  # warm-up
    baseline_results, kithface_results = results = [], []
    durations = time_alternately(
        lambda: baseline_results.extend(send_queries(baseline_api, queries)),
        lambda: kithface_results.extend(send_queries(api, queries)),
        rounds=5,
    )
    p99_ms = (1000 * np.quantile([latency for latency, _ in rows], 0.99) for rows in results)
    accuracies = (np.mean([is_correct for _, is_correct in rows]) for rows in results)
    note = "p99 {:.0f} and {:.0f} ms; correct {:.1%} and {:.1%}".format(*p99_ms, *accuracies)
    return Row(title, *(1000 * seconds / len(queries) for seconds in durations), "ms each", note)


def measure_rows(kithface, api, scratch_directory):
    """With the float encoder, and then with its 8-bit version, which remains the champion."""
    people = {name: list(files.values()) for name, files in read_people("lfw-photos.zip").items()}
    enrolled = {name: people[name][:5] for name in list(people)[:ENROLLED_COUNT]}
    for name, photos in enrolled.items():
        enroll(api, name, photos).raise_for_status()
    queries = [(photo, {name} & enrolled.keys()) for name in people for photo in people[name][5:]]
    templates = compute_baseline_templates(enrolled)
    with run_baseline_server(templates, scratch_directory) as baseline_api:
        yield compare_servers("Photos over HTTP", baseline_api, api, queries)
        quantize_champion(kithface, scratch_directory)
        title = "Photos over HTTP, after `model quantize`"
        yield compare_servers(title, baseline_api, api, queries)
