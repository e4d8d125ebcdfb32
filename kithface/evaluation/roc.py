"""A test set's ROC curve, and its error rates within groups of identities."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kithface.evaluation.bootstrap import MIN_FALSE_ACCEPTS
from kithface.evaluation.preprocessing import (
    MIN_IDENTITIES,
    Indices,
    find_identities_with_pairs,
    l2_normalize_checked,
)
from kithface.evaluation.thresholds import find_threshold

_ROC_POINT_COUNT = 60


@dataclass(frozen=True)
class GroupRates:
    """A rate is None if the group is too small to estimate it."""

    people: int
    false_rejects: float | None
    false_accepts: float | None


class PairScores:
    """The scores of all pairs, in memory, which suits a test set of a few thousand images."""

    def __init__(self, features: ArrayLike, labels: Indices) -> None:
        vectors, self._labels = l2_normalize_checked(features), labels
        self._scores = vectors @ vectors.T
        self._genuine_scores, impostor_scores = self._select_scores(np.ones(len(labels), bool))
        self._impostor_scores = np.sort(impostor_scores)[::-1]

    def compute_tar(self, far: float) -> float:
        return float(np.mean(self._genuine_scores > self._find_threshold(far)))

    def compute_roc_curve(self) -> list[tuple[float, float]]:
        """Return (FAR, TAR) points, starting at the lowest FAR that the data supports."""
        min_far = min(MIN_FALSE_ACCEPTS / len(self._impostor_scores), 1)
        fars = np.geomspace(min_far, 1, _ROC_POINT_COUNT).tolist()
        return [(far, self.compute_tar(far)) for far in fars]

    def compute_group_rates(self, group_labels: ArrayLike, far: float) -> GroupRates:
        """Evaluate the pairs within `group_labels`, at the threshold for `far` over all pairs."""
        is_in_group, threshold = np.isin(self._labels, group_labels), self._find_threshold(far)
        genuine_scores, impostor_scores = self._select_scores(is_in_group)
        labels = self._labels[is_in_group]
        supports_frr = len(find_identities_with_pairs(labels)) >= MIN_IDENTITIES
        supports_far = supports_frr and len(impostor_scores) * far >= MIN_FALSE_ACCEPTS
        return GroupRates(
            people=len(np.unique(labels)),
            false_rejects=float(np.mean(genuine_scores <= threshold)) if supports_frr else None,
            false_accepts=float(np.mean(impostor_scores > threshold)) if supports_far else None,
        )

    def _find_threshold(self, far: float) -> float:
        return find_threshold(self._impostor_scores, far * len(self._impostor_scores))

    def _select_scores(
        self, is_selected: NDArray[np.bool_]
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return the genuine and the impostor scores among the selected rows."""
        is_pair = np.triu(is_selected[:, None] & is_selected, 1)
        is_genuine = self._labels[:, None] == self._labels
        return self._scores[is_pair & is_genuine], self._scores[is_pair & ~is_genuine]
