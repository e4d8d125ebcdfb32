"""100,000 generated identities: a decision against FAISS's flat search, in CPU time."""

import time

import faiss
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.speed import Row
from kithface import Gallery

IDENTITY_COUNT = 100_000
DIMENSIONS = 512
BLOCK_SIZE = 1000
QUERY_COUNT = 100


def generate_sequences(rng, centers, frame_count):
    noise = rng.standard_normal((len(centers), frame_count, DIMENSIONS), np.float32)
    vectors = centers[:, None] + 0.8 * noise
    return vectors / np.linalg.norm(vectors, axis=2, keepdims=True)


def time_calls(function, argument_lists):
    """Return the results, and the mean CPU time per call in milliseconds."""
    start = time.process_time()
    results = [function(*arguments) for arguments in argument_lists]
    return results, 1000 * (time.process_time() - start) / len(results)


def measure_rows():
    threadpool_limits(1)
    rng = np.random.default_rng(0)
    centers = rng.standard_normal((IDENTITY_COUNT + 2 * BLOCK_SIZE, DIMENSIONS), np.float32)
    background, impostor_probes = np.split(generate_sequences(rng, centers[IDENTITY_COUNT:], 3), 2)
    gallery = Gallery(background)
    for start in range(0, IDENTITY_COUNT, BLOCK_SIZE):
        for label, frames in enumerate(
            generate_sequences(rng, centers[start : start + BLOCK_SIZE], 5), start
        ):
            gallery.enroll(str(label), frames)

    index = faiss.IndexFlatIP(DIMENSIONS)
    index.add(np.concatenate([ensemble.labelled.frames for ensemble in gallery.ensembles.values()]))
    labels = rng.choice(IDENTITY_COUNT, QUERY_COUNT)
    probes = generate_sequences(rng, centers[labels], 20)
    decisions, decide_ms = time_calls(gallery.identify, [(probe,) for probe in probes])
    _, faiss_ms = time_calls(index.search, [(probe.mean(axis=0)[None], 1) for probe in probes])
    correct_count = sum(
        decision.name == str(label) for decision, label in zip(decisions, labels, strict=True)
    )
    false_accept_count = sum(gallery.identify(probe).name is not None for probe in impostor_probes)
    note = (
        f"{correct_count} of {QUERY_COUNT} correct; "
        f"{false_accept_count} of {len(impostor_probes):,} impostors accepted"
    )
    yield Row("A decision among 100,000", faiss_ms, decide_ms, "CPU ms", note)
