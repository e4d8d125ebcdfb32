"""Kithface against a baseline, on the same cores. Each part has a `measure_rows` generator."""

import statistics
import time
from importlib import import_module
from typing import NamedTuple


class Row(NamedTuple):
    title: str
    baseline: float
    ours: float
    unit: str
    """Always that of a cost, so `baseline / ours` is the speed-up."""
    note: str = ""


def time_alternately(baseline, candidate, rounds=3, clock=time.perf_counter):
    """Returns each function's median time. Interleaving cancels drift in the machine's speed."""
    durations = [], []
    for _ in range(rounds):
        for function, samples in zip((baseline, candidate), durations, strict=True):
            start = clock()
            function()
            samples.append(clock() - start)
    return tuple(map(statistics.median, durations))


def print_report(part):
    for row in import_module(f"{__name__}.{part}").measure_rows():
        costs = f"{row.baseline:.3g} {row.unit} | {row.ours:.3g} {row.unit}"
        speedup = row.baseline / row.ours
        print(f"| {row.title} | {costs} | {speedup:.2f} | {row.note} |", flush=True)
