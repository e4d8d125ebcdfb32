"""The paper's protocol with 50 of 100 identities enrolled, then healing and hijacking."""

import numpy as np

from kithface import Gallery
from tests.support.gallery.attacks import (
    measure_healing,
    measure_hijacking,
    run_morphing_attack,
    run_repetition_attack,
)
from tests.support.gallery.simulated_camera import Split, compute_fpir, load_camera
from tests.support.shared_data import SHARED_DIRECTORY

SPLIT_COUNT = 20
SEQUENCE_NOISE_STD = 0.05
ATTACKS = {"repetition": run_repetition_attack, "morphing": run_morphing_attack}


def sample_splits(camera):
    return [Split.sample(camera["regulars"], 50, 100, seed) for seed in range(SPLIT_COUNT)]


def run_protocol(split, gallery, impostor_probes):
    f1_before = split.evaluate(split.enroll(gallery)).f1
    return f1_before, *split.evaluate(split.learn(gallery)), compute_fpir(gallery, impostor_probes)


def add_noise(camera):
    """Add one random offset to each sequence, which averaging its frames cannot remove."""
    rng = np.random.default_rng(0)
    return {
        name: frames
        + SEQUENCE_NOISE_STD * rng.standard_normal(frames[..., :1, :].shape, np.float32)
        for name, frames in camera.items()
    }


def print_means(label, rows) -> None:
    print(f"{label:24}", *(f"{value:6.3f}" for value in np.mean(rows, axis=0)))


def main() -> None:
    camera = load_camera(SHARED_DIRECTORY)
    splits = sample_splits(camera)
    configurations = {
        "calibrated": {"background": camera["background"]},
        "uncalibrated": {},
        "paper": {"rule": "paper"},
    }
    for label, options in configurations.items():
        print(f"{label}: F1 before; precision, recall, F1 and FPIR after")
        runs = [(split, Gallery(**options)) for split in splits]
        rows = [run_protocol(split, gallery, camera["strangers"]) for split, gallery in runs]
        print_means("", rows)
        print_means("min and max F1", [np.quantile([row[3] for row in rows], (0, 1))])
        print("mislabeled and other updates removed; F1 clean, poisoned and healed")
        for victim, use_nearest in [("a random identity", False), ("the most similar", True)]:
            rows = [measure_healing(*run, use_nearest, seed) for seed, run in enumerate(runs[:5])]
            print_means(victim, rows)
        if label != "paper":
            print("victim and nearest impostor accepted as the victim: before, and after")
            for name, attack in ATTACKS.items():
                rows = [
                    measure_hijacking(split, Gallery(**options), attack) for split in splits[:3]
                ]
                print_means(name, rows)
    noisy_camera = add_noise(camera)
    rows = [
        run_protocol(split, Gallery(noisy_camera["background"]), noisy_camera["strangers"])
        for split in sample_splits(noisy_camera)
    ]
    print_means("calibrated, noisy camera", rows)
    print_means("tuned cosine, F1", [[split.compute_oracle_cosine_f1()] for split in splits])


if __name__ == "__main__":
    main()
