"""FPIR and FNIR on the simulated camera, by gallery size, before and after learning."""

import numpy as np

from tests.support.gallery.error_rates import (
    measure_after_learning,
    measure_before_learning,
    measure_standardized_svms,
)
from tests.support.gallery.simulated_camera import load_camera
from tests.support.shared_data import SHARED_DIRECTORY

SPLIT_COUNT = 10
GALLERY_SIZES = (1, 3, 10, 50, 200, 1000)


def print_error_rates(camera, measure_rates, background_size: int, gallery_sizes) -> None:
    title = measure_rates.__name__.removeprefix("measure_")
    print(f"{title}, background of {background_size}: mean FPIR, max FPIR, mean FNIR")
    background = camera["background"][:background_size]
    for size in gallery_sizes:
        seeds = range(1 if size == len(camera["enrol"]) else SPLIT_COUNT)
        fpir, fnir = np.array([measure_rates(camera, background, size, seed) for seed in seeds]).T
        print(f"{size:6} {fpir.mean():7.1%} {fpir.max():7.1%} {fnir.mean():7.1%}")


def main() -> None:
    camera = load_camera(SHARED_DIRECTORY)
    print_error_rates(camera, measure_standardized_svms, 1000, GALLERY_SIZES)
    for background_size in (1000, 100, 0):
        print_error_rates(camera, measure_before_learning, background_size, GALLERY_SIZES)
        print_error_rates(camera, measure_after_learning, background_size, (1, 3, 10, 50, 100))


if __name__ == "__main__":
    main()
