"""Scores a probe against the centroid index, by raw cosine or whitened on one background."""

from functools import cached_property
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from kithface.common.arrays import Embeddings
from kithface.gallery.calibrated.background import (
    MIN_BACKGROUND_IDENTITIES,
    BackgroundTail,
    ImpostorCohort,
)
from kithface.gallery.calibrated.centroid_index import CentroidIndex, ensure_capacity

_TRIALS_PER_BATCH = 128


class CosineScorer:
    background_tail = None

    def __init__(self, index: CentroidIndex) -> None:
        self._index = index

    def transform(self, vectors: Embeddings) -> Embeddings:
        return vectors

    def compute_scores(self, probe: Embeddings) -> Embeddings:
        return self._index.compute_scores(probe)


class WhitenedScorer:
    """Maintains each background trial's top score incrementally, as the index changes."""

    def __init__(self, index: CentroidIndex, background: ImpostorCohort, is_filtered: bool) -> None:
        self._index, self.background, self._is_filtered = index, background, is_filtered
        self._whitening = background.whitening
        self._norms = np.zeros(0, np.float32)
        self._best_scores = np.full(len(background.trials), -np.inf, np.float32)
        self._best_rows = np.full(len(background.trials), -1)
        if index.keys:
            self._norms = self._whitening.compute_norms(index.centroids)
            self._rescore_trials(np.arange(len(background.trials)))

    @cached_property
    def background_tail(self) -> BackgroundTail:
        return self.background.fit_tail(self._best_scores, len(self._index.keys), self._is_filtered)

    def find_enrolled(self) -> NDArray[np.bool_]:
        return self.background.find_enrolled(self._best_scores, max(len(self._index.keys), 1))

    def update_row(self, row: int) -> None:
        vars(self).pop("background_tail", None)
        centroid = self._index.centroids[row]
        self._norms = ensure_capacity(self._norms, row)
        self._norms[row] = self._whitening.compute_norms(centroid)
        scores = self.background.trials @ ((centroid - self._whitening.mean) / self._norms[row])
        has_decreased = (self._best_rows == row) & (scores < self._best_scores)
        self._rescore_trials(np.flatnonzero(has_decreased))
        is_new_best = scores > self._best_scores
        self._best_scores[is_new_best], self._best_rows[is_new_best] = scores[is_new_best], row

    def remove_row(self, row: int) -> None:
        vars(self).pop("background_tail", None)
        last_row = len(self._index.keys)
        stale_trials = np.flatnonzero(self._best_rows == row)
        self._norms[row], self._norms[last_row] = self._norms[last_row], 0
        self._best_rows[self._best_rows == last_row] = row
        if last_row:
            self._rescore_trials(stale_trials)
        else:
            self._best_scores[:] = -np.inf

    def transform(self, vectors: Embeddings) -> Embeddings:
        return self._whitening.transform(vectors)

    def compute_scores(self, probe: Embeddings) -> Embeddings:
        weights = self._whitening.compute_weights(probe)
        offset = float(weights @ self._whitening.mean)
        return self._index.compute_scores(weights, offset, self._norms)

    def _rescore_trials(self, trial_indices: NDArray[np.intp]) -> None:
        # An identity is the top match of 1/N of the trials, so the mean cost does not grow with N.
        centroids = self._index.centroids
        for start in range(0, len(trial_indices), _TRIALS_PER_BATCH):
            batch = trial_indices[start : start + _TRIALS_PER_BATCH]
            weights = self.background.trials[batch]
            scores = weights @ centroids.T - (weights @ self._whitening.mean)[:, None]
            scores /= self._norms[: len(centroids)]
            self._best_scores[batch] = scores.max(axis=1)
            self._best_rows[batch] = scores.argmax(axis=1)


Scorer = CosineScorer | WhitenedScorer


class ScorerSelector:
    """Provides the scorer for one background, excluding its identities that match the gallery.

    Omitting their scores is not enough: a whitening that is fitted on enrolled identities lowers
    their scores against each other, and therefore the threshold.
    """

    def __init__(self, index: CentroidIndex, sequences: list[Embeddings], fpir: float) -> None:
        self._index, self._fpir = index, fpir
        self._unfiltered = self._selected = self._create_scorer(sequences, is_filtered=False)
        self._is_excluded = np.zeros(len(sequences), bool)
        self._is_stale = False

    def update_row(self, row: int) -> None:
        for scorer in self._get_whitened_scorers():
            scorer.update_row(row)
        self._is_stale = True

    def remove_row(self, row: int) -> None:
        for scorer in self._get_whitened_scorers():
            scorer.remove_row(row)
        self._is_stale = True

    def select_scorer(self) -> Scorer:
        """Refits lazily, so that loading N identities does not refit the whitening N times."""
        if self._is_stale and isinstance(unfiltered := self._unfiltered, WhitenedScorer):
            is_enrolled = unfiltered.find_enrolled()
            if is_enrolled.mean() <= self._fpir:  # too few to affect the whitening
                is_enrolled[:] = False
            if not np.array_equal(is_enrolled, self._is_excluded):
                impostors = list(compress(unfiltered.background.sequences, ~is_enrolled))
                self._selected = (
                    self._create_scorer(impostors, is_filtered=True)
                    if is_enrolled.any()
                    else unfiltered
                )
                # Both flags are set after `_selected`, so a concurrent call never gets the old one.
                self._is_excluded = is_enrolled
            self._is_stale = False
        return self._selected

    def _get_whitened_scorers(self) -> set[WhitenedScorer]:
        scorers = (self._unfiltered, self._selected)
        return {scorer for scorer in scorers if isinstance(scorer, WhitenedScorer)}

    def _create_scorer(self, sequences: list[Embeddings], is_filtered: bool) -> Scorer:
        if len(sequences) < MIN_BACKGROUND_IDENTITIES:
            return CosineScorer(self._index)
        return WhitenedScorer(self._index, ImpostorCohort(sequences, self._fpir), is_filtered)
