"""FPIR and FNIR on the simulated camera, for the default rule and for a baseline."""

from typing import NamedTuple

import numpy as np

from kithface.gallery import Context, Gallery, enroll
from kithface.gallery.paper.svm import compute_margins
from tests.support.gallery.simulated_camera import Split, compute_fnir, compute_fpir, enroll_all


class ErrorRates(NamedTuple):
    fpir: float
    fnir: float


def measure_before_learning(camera, background, gallery_size, seed) -> ErrorRates:
    labels = _sample_labels(camera, gallery_size, seed)
    gallery = enroll_all(Gallery(background), camera["enrol"][labels])
    return ErrorRates(
        compute_fpir(gallery, camera["strangers"]), compute_fnir(gallery, camera["probe"][labels])
    )


def measure_after_learning(camera, background, gallery_size, seed) -> ErrorRates:
    identity_count = min(2 * gallery_size, len(camera["regulars"]))
    split = Split.sample(camera["regulars"], gallery_size, identity_count, seed)
    gallery = split.learn(split.enroll(Gallery(background)))
    return ErrorRates(
        compute_fpir(gallery, camera["strangers"]), 1 - split.evaluate(gallery).recall
    )


def measure_standardized_svms(camera, background, gallery_size, seed) -> ErrorRates:
    """One SVM per identity, standardized on `background` and thresholded at its 99th percentile."""
    labels = _sample_labels(camera, gallery_size, seed)
    negatives = np.concatenate(camera["negatives"])
    context = Context("paper", seed, negatives, ("",) * len(negatives))
    svms = np.array(
        [enroll(None, frames, context).labelled.svm for frames in camera["enrol"][labels]]
    )
    raw_scores = [
        np.array([np.median(compute_margins(svms, frames), axis=1) for frames in sequences])
        for sequences in (background, camera["strangers"], camera["probe"][labels])
    ]
    mean, std = raw_scores[0].mean(axis=0), raw_scores[0].std(axis=0)
    background_scores, impostor_scores, probe_scores = (
        (scores - mean) / std for scores in raw_scores
    )
    threshold = np.quantile(background_scores.max(axis=1), 0.99)
    is_rank_1 = probe_scores.argmax(axis=1) == np.arange(gallery_size)
    is_correct = is_rank_1 & (probe_scores.max(axis=1) > threshold)
    return ErrorRates(np.mean(impostor_scores.max(axis=1) > threshold), 1 - is_correct.mean())


def _sample_labels(camera, gallery_size, seed):
    return np.random.default_rng(seed).permutation(len(camera["enrol"]))[:gallery_size]
