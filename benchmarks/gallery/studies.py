"""The paper's studies of universe size, time and openness, plotted to docs/img."""

import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from kithface import Gallery
from tests.support.gallery.simulated_camera import Split, load_camera
from tests.support.shared_data import SHARED_DIRECTORY

FIGURE_FILE = Path(__file__).parents[2] / "docs" / "img" / "gallery-studies.png"
SPLIT_COUNT = 3
# (enrolled count, identity count)
UNIVERSE_SIZES = [(10, 20), (25, 50), (50, 100), (79, 158)]
OPENNESS_SIZES = [(79, 79), (50, 100), (25, 158), (10, 158), (5, 158)]
SERIES_COLORS = {
    "Default rule": "#0072b2",
    "Paper's rule": "#d55e00",
    "Cosine, tuned on the test": "#555",
}


def compute_f1_curves(camera, enrolled_count: int, identity_count: int) -> np.ndarray:
    """Return a row for each series: the mean F1 after enrollment, then after every fourth step."""
    runs = []
    for seed in range(SPLIT_COUNT):
        split = Split.sample(camera["regulars"], enrolled_count, identity_count, seed)
        curves = []
        for gallery in (Gallery(camera["background"]), Gallery(rule="paper")):
            curve = [split.evaluate(split.enroll(gallery)).f1]
            curve += [split.evaluate(gallery).f1 for step in split.stream(gallery) if step % 4 == 0]
            curves.append(curve)
        runs.append([*curves, [split.compute_oracle_cosine_f1()] * len(curve)])
    return np.mean(runs, axis=0)


def compute_openness(enrolled_count: int, identity_count: int) -> float:
    return 1 - math.sqrt(2 * enrolled_count / (enrolled_count + identity_count))


def main() -> None:
    camera = load_camera(SHARED_DIRECTORY)
    curves = {
        sizes: compute_f1_curves(camera, *sizes) for sizes in {*UNIVERSE_SIZES, *OPENNESS_SIZES}
    }
    panels = {
        "People in the universe (half enrolled)": {
            sizes[1]: curves[sizes][:, -1] for sizes in UNIVERSE_SIZES
        },
        "Sequences of each person (50 in 100)": {
            4 * index: values for index, values in enumerate(curves[50, 100].T)
        },
        "Openness, %": {
            round(100 * compute_openness(*sizes)): curves[sizes][:, -1] for sizes in OPENNESS_SIZES
        },
    }
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    axes = figure.subplots(1, 3, sharey=True)
    for axis, (label, points) in zip(axes, panels.items(), strict=True):
        print(label, {x: values.round(2).tolist() for x, values in points.items()})
        for row, (name, color) in enumerate(SERIES_COLORS.items()):
            f1 = [values[row] for values in points.values()]
            axis.plot(list(points), f1, color=color, marker="os^"[row], label=name)
        axis.set(xlabel=label, xticks=list(points), ylim=(0, 1))
        axis.grid(alpha=0.3)
    axes[0].set_ylabel("F1 on the simulated camera")
    axes[0].legend(loc="lower right")
    figure.savefig(FIGURE_FILE, dpi=100)


if __name__ == "__main__":
    main()
