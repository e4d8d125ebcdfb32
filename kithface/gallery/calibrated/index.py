"""The packed ensembles, and the statistics derived from them for each camera."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from kithface.common.arrays import Embeddings
from kithface.gallery.calibrated.background import sample_impostors
from kithface.gallery.calibrated.centroid_index import CentroidIndex
from kithface.gallery.calibrated.cohort import Cohort
from kithface.gallery.calibrated.evidence import Evidence
from kithface.gallery.calibrated.runner_ups import RunnerUpWindow
from kithface.gallery.calibrated.scorers import Scorer, ScorerSelector, WhitenedScorer
from kithface.gallery.calibrated.scoring import Scoring
from kithface.gallery.calibrated.site import CrossScores, SiteTail, fit_site_tail
from kithface.gallery.calibrated.thresholds import compute_prior_threshold
from kithface.gallery.decision import RunnerUp
from kithface.gallery.impostors import Impostors
from kithface.gallery.packed import Packed

# Two identities that score above the assumed threshold at this pair rate are twins or duplicates.
_DUPLICATE_PAIR_RATE = 1e-5
_EMPTY_WINDOW = RunnerUpWindow()


class GalleryIndex:
    def __init__(
        self,
        backgrounds: Mapping[str | None, list[Embeddings]],
        fpir: float,
        seed: int,
        impostors: Sequence[Impostors],
    ) -> None:
        """`backgrounds` is keyed by camera. The key None is the default for all other cameras."""
        self.ensembles: dict[str, Packed] = {}
        self.fpir, self.impostors = fpir, impostors
        self._background_dimensions: int | None = next(
            (sequences[0].shape[1] for sequences in backgrounds.values() if sequences), None
        )
        self._windows: dict[str | None, RunnerUpWindow] = {}
        self._centroid_index, self._cohort = CentroidIndex(), Cohort()
        self._member_counts = Counter[int]()
        self._selectors = {
            camera: ScorerSelector(
                self._centroid_index, sample_impostors(sequences, fpir, seed), fpir
            )
            for camera, sequences in backgrounds.items()
        }
        # Both are computed on first use after a change to the cohort.
        self._cross_scores: dict[Scorer, CrossScores] = {}
        self._site_tails: dict[tuple[Scorer, RunnerUpWindow], tuple[int, SiteTail | None]] = {}

    @property
    def dimensions(self) -> int | None:
        packed = next(iter(self.ensembles.values()), None)
        return len(packed.centre) if packed else self._background_dimensions

    def put(self, key: str, packed: Packed) -> None:
        if previous := self.ensembles.get(key):
            self._member_counts[previous.member_count] -= 1
        self._member_counts[packed.member_count] += 1
        self.ensembles[key] = packed
        row = self._centroid_index.put(key, packed.centre)
        for selector in self._selectors.values():
            selector.update_row(row)
        if self._cohort.put(key):
            self._clear_caches()

    def remove(self, key: str) -> None:
        self._member_counts[self.ensembles.pop(key).member_count] -= 1
        row = self._centroid_index.remove(key)
        for selector in self._selectors.values():
            selector.remove_row(row)
        for window in self._windows.values():
            window.remove_identity(key)
        if self._cohort.remove(key):
            self._clear_caches()

    def add_runner_up(
        self, decision_id: str, key: str, runner_up: RunnerUp, camera: str | None
    ) -> None:
        self._windows.setdefault(camera, RunnerUpWindow()).add(decision_id, key, runner_up)

    def remove_runner_up(self, decision_id: str, camera: str | None) -> None:
        if window := self._windows.get(camera):
            window.remove(decision_id)

    def select_scorer(self, camera: str | None) -> Scorer:
        return self._selectors.get(camera, self._selectors[None]).select_scorer()

    def create_scoring(self, camera: str | None) -> Scoring:
        """The index must not be empty."""
        scorer, window = self.select_scorer(camera), self._windows.get(camera, _EMPTY_WINDOW)
        if (cross_scores := self._cross_scores.get(scorer)) is None:
            cross_scores = self._cross_scores[scorer] = self._compute_cross_scores(scorer)
        revision, site_tail = self._site_tails.get((scorer, window), (None, None))
        if revision != window.revision:
            is_whitened = isinstance(scorer, WhitenedScorer)
            site_tail = fit_site_tail(cross_scores, window, is_whitened, self.fpir)
            self._site_tails[scorer, window] = window.revision, site_tail
        dimensions = self._centroid_index.centroids.shape[1]
        evidence = Evidence(
            cross_scores, site_tail, scorer.background_tail, dimensions, self.impostors
        )
        return Scoring(
            self.ensembles, self._member_counts, self._centroid_index, scorer, evidence, self.fpir
        )

    def _compute_cross_scores(self, scorer: Scorer) -> CrossScores:
        keys = self._cohort.keys
        anchors = scorer.transform(np.stack([self.ensembles[key].anchor for key in keys]))
        centroids = scorer.transform(np.stack([self.ensembles[key].centre for key in keys]))
        duplicate_cosine = compute_prior_threshold(
            _DUPLICATE_PAIR_RATE, centroids.shape[1], self.impostors
        )
        return CrossScores(keys, anchors, centroids, duplicate_cosine)

    def _clear_caches(self) -> None:
        self._cross_scores.clear()
        self._site_tails.clear()
