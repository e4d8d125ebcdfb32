"""python -m benchmarks.speed [PART ...]

Each part runs in a separate process, and needs an otherwise idle machine.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks.speed import print_report

PARTS = ("training", "gpu", "shards", "features", "decisions", "service")

if __name__ == "__main__":
    print(
        "| Work | Baseline | Kithface | Speed-up | |\n| --- | --- | --- | --- | --- |", flush=True
    )
    for part in sys.argv[1:] or PARTS:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(print_report, part).result()
