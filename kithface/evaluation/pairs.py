"""Accuracy on a fixed list of pairs, by LFW's protocol."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kithface.errors import KithfaceError
from kithface.evaluation.bootstrap import Interval, list_supported_rates
from kithface.evaluation.preprocessing import l2_normalize_checked
from kithface.evaluation.thresholds import find_threshold

_Z_95 = 1.959964


@dataclass(frozen=True)
class PairAccuracy:
    accuracy: float
    interval: Interval
    """The 95% Wilson interval: a pair list may have no identity labels to resample."""
    pairs: int
    tar_at_far: dict[str, float]
    """Over the listed pairs only, for the FARs that their number supports."""
    intervals: dict[str, Interval]


def evaluate_pairs(
    left: ArrayLike, right: ArrayLike, is_genuine: ArrayLike, fold_count: int = 10
) -> PairAccuracy:
    """Cross-validate over unshuffled folds, each at the best threshold on the other folds."""
    is_genuine = np.asarray(is_genuine, bool)
    pair_count = len(is_genuine)
    if not 2 <= fold_count <= pair_count:
        raise KithfaceError(
            f"{pair_count} pairs cannot be scored in {fold_count} folds: "
            "at least 2 folds are required, with at least 1 pair in each."
        )
    products = l2_normalize_checked(left) * l2_normalize_checked(right)
    scores = products.sum(axis=1, dtype=np.float64)
    accuracies = []
    for fold in np.array_split(np.arange(pair_count), fold_count):
        threshold = _find_best_threshold(np.delete(scores, fold), np.delete(is_genuine, fold))
        accuracies.append(np.mean((scores[fold] > threshold) == is_genuine[fold]))
    accuracy = float(np.mean(accuracies))

    genuine_scores, impostor_scores = scores[is_genuine], np.sort(scores[~is_genuine])[::-1]
    tars = {}
    for far in list_supported_rates(len(impostor_scores)) if len(genuine_scores) else []:
        threshold = find_threshold(impostor_scores, float(far) * len(impostor_scores))
        tars[far] = float(np.mean(genuine_scores > threshold))
    return PairAccuracy(
        accuracy=accuracy,
        interval=_compute_wilson_interval(accuracy, pair_count),
        pairs=pair_count,
        tar_at_far=tars,
        intervals={
            far: _compute_wilson_interval(tar, len(genuine_scores)) for far, tar in tars.items()
        },
    )


def _find_best_threshold(scores: NDArray[np.float64], is_genuine: NDArray[np.bool_]) -> float:
    unique_scores = np.unique(scores)
    midpoints = (unique_scores[:-1] + unique_scores[1:]) / 2
    candidates = np.concatenate([[-np.inf], midpoints, [np.inf]])
    false_rejects = np.searchsorted(np.sort(scores[is_genuine]), candidates)
    true_rejects = np.searchsorted(np.sort(scores[~is_genuine]), candidates)
    return float(candidates[np.argmax(true_rejects - false_rejects)])


def _compute_wilson_interval(proportion: float, trial_count: int) -> Interval:
    correction = _Z_95**2 / trial_count
    center = (proportion + correction / 2) / (1 + correction)
    radicand = correction * proportion * (1 - proportion) + correction**2 / 4
    half_width = float(np.sqrt(radicand)) / (1 + correction)
    low, high = max(0.0, center - half_width), min(1.0, center + half_width)
    return min(proportion, low), max(proportion, high)
