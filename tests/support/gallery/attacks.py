"""Poisoning of a gallery's self-updates, and measurements of its effect."""

import copy
from typing import NamedTuple

import numpy as np

from kithface import Gallery
from tests.support.gallery.simulated_camera import Split


class HealingMetrics(NamedTuple):
    mislabeled_removed_fraction: float
    other_removed_fraction: float
    clean_f1: float
    poisoned_f1: float
    healed_f1: float


class HijackingMetrics(NamedTuple):
    """The fractions of the victim's and of the impostor's probes accepted as the victim."""

    victim_before: float
    impostor_before: float
    victim_after: float
    impostor_after: float


def run_repetition_attack(gallery: Gallery, split: Split, victim: int, impostor: int) -> None:
    """The gallery observes `impostor` repeatedly, and never `victim`."""
    for step in range(18):
        gallery.observe(split.sequences[impostor, 1 + step % 6])


def run_morphing_attack(gallery: Gallery, split: Split, victim: int, impostor: int) -> None:
    """The gallery observes embeddings interpolated from `victim` to `impostor` in small steps."""
    for step, fraction in enumerate(np.linspace(0, 1, 24)):
        sequences = split.sequences[:, 1 + step % 6]
        gallery.observe((1 - fraction) * sequences[victim] + fraction * sequences[impostor])


def measure_hijacking(split: Split, gallery: Gallery, attack) -> HijackingMetrics:
    """Each victim gets a copy of `gallery`: simultaneous attacks would raise its threshold."""
    split.enroll(gallery)
    rows = []
    for victim, impostor in enumerate(_find_nearest_impostors(split)):
        attack(attacked := copy.deepcopy(gallery), split, victim, impostor)
        rows.append(
            [
                _compute_accept_rate(state, split, victim, label)
                for state in (gallery, attacked)
                for label in (victim, impostor)
            ]
        )
    return HijackingMetrics(*np.mean(rows, axis=0))


def measure_healing(
    split: Split, clean_gallery: Gallery, use_nearest: bool, seed: int
) -> HealingMetrics:
    gallery = copy.deepcopy(clean_gallery)
    mislabeled_ids = _inject_mislabeled_updates(gallery, split, use_nearest, seed)
    other_count = len(_get_update_ids(gallery)) - len(mislabeled_ids)
    poisoned_f1 = split.evaluate(gallery).f1
    removed_ids = set(gallery.heal())
    return HealingMetrics(
        mislabeled_removed_fraction=len(removed_ids & mislabeled_ids) / len(mislabeled_ids),
        other_removed_fraction=len(removed_ids - mislabeled_ids) / other_count,
        clean_f1=split.evaluate(clean_gallery).f1,
        poisoned_f1=poisoned_f1,
        healed_f1=split.evaluate(gallery).f1,
    )


def _find_nearest_impostors(split: Split) -> np.ndarray:
    """Return, for each enrolled identity, the most similar identity that is not enrolled."""
    centroids = split.sequences.mean(axis=(1, 2))
    centroids /= np.linalg.norm(centroids, axis=1, keepdims=True)
    enrolled, impostors = np.split(centroids, [split.enrolled_count])
    return split.enrolled_count + (enrolled @ impostors.T).argmax(axis=1)


def _compute_accept_rate(gallery: Gallery, split: Split, victim: int, label: int) -> float:
    """Return the rate at which `label` is accepted as `victim`, on sequences no attack uses."""
    names = [gallery.identify(sequence).name for sequence in split.sequences[label, 7:]]
    return names.count(str(victim)) / len(names)


def _get_update_ids(gallery: Gallery) -> set[str]:
    return {update for ensemble in gallery.ensembles.values() for update in ensemble.decisions}


def _inject_mislabeled_updates(
    gallery: Gallery, split: Split, use_nearest: bool, seed: int
) -> set[str]:
    """Apply updates to incorrect identities, until 10% of the stored updates are mislabeled."""
    rng = np.random.default_rng(seed)
    centroids = split.sequences[: split.enrolled_count, 0].mean(axis=1)
    centroids /= np.linalg.norm(centroids, axis=1, keepdims=True)
    injected_ids: set[str | None] = set()
    while True:
        stored_ids = _get_update_ids(gallery)
        if 10 * len(stored_ids & injected_ids) >= len(stored_ids):
            return stored_ids & injected_ids
        label = rng.integers(len(split.sequences))
        sequence = split.sequences[label, rng.integers(1, 9)]
        scores = centroids @ sequence.mean(axis=0) if use_nearest else rng.random(len(centroids))
        victim = next(candidate for candidate in np.argsort(-scores) if candidate != label)
        injected_ids.add(gallery.teach(str(victim), sequence))
