"""The default rule: pooled centroids, a threshold calibrated to an FPIR, and stricter updates."""

from collections.abc import Mapping
from dataclasses import replace

from kithface.common.arrays import Embeddings, compute_centroid, subsample_evenly
from kithface.gallery.calibrated.index import GalleryIndex
from kithface.gallery.calibrated.members import (
    drop_outlier_frames,
    find_most_redundant_member,
    find_unmatched_members,
)
from kithface.gallery.calibrated.scorers import WhitenedScorer
from kithface.gallery.calibrated.scoring import MIN_ASSUMED_GALLERY_SIZE, Query, Scoring
from kithface.gallery.calibrated.thresholds import REFERENCE_DIMENSIONS, compute_prior_threshold
from kithface.gallery.context import Context
from kithface.gallery.decision import Decision, OperatingPoint
from kithface.gallery.ensemble import MAX_MEMBERS, Ensemble, Member
from kithface.gallery.packed import Packed

MAX_LEARNED_FRAMES = 16
# Above this cosine to an existing member, a sequence is a near-duplicate and is not learned.
MAX_MEMBER_COSINE = 0.98
# A query is also compared with the enrollment alone, at these multiples of `fpir` as pair rates,
# so that a series of small updates cannot make an identity drift.
ACCEPT_FPIR_FACTOR, UPDATE_FPIR_FACTOR, MATURE_UPDATE_FPIR_FACTOR = 20, 1, 0.1
# Only a match at this multiple of `fpir` gives a runner-up: an impostor's would be biased low.
RUNNER_UP_FPIR_FACTOR = 0.1
# An impostor who is learned once is accepted often. An ensemble of this many members needs no
# marginal update, so it adds and keeps only those that pass at this multiple of its pair rate.
MATURE_MEMBER_COUNT, MATURE_PAIR_RATE_FACTOR = 6, 0.01


class CalibratedRule:
    """Implements `MatchingRule`. A member is its frames, and depends on no other identity."""

    def create_context(self, index: GalleryIndex, key: str, seed: int) -> Context:
        return Context()

    def fit_member(self, frames: Embeddings, decision_id: str | None, context: Context) -> Member:
        return Member(frames, decision_id)

    def apply_update(
        self, ensemble: Ensemble, frames: Embeddings, decision_id: str, context: Context
    ) -> Ensemble:
        frames = subsample_evenly(drop_outlier_frames(ensemble, frames), MAX_LEARNED_FRAMES)
        centroid = compute_centroid(frames)
        cosines = (centroid @ compute_centroid(member.frames) for member in ensemble.members)
        if any(cosine > MAX_MEMBER_COSINE for cosine in cosines):
            return ensemble
        new_member = self.fit_member(frames, decision_id, context)
        learned = [*ensemble.learned, new_member]
        if len(ensemble.members) == MAX_MEMBERS:
            learned.remove(find_most_redundant_member(ensemble, new_member))
        return Ensemble(ensemble.labelled, tuple(learned))

    def validate_packed(self, packed: Packed) -> None:
        """Accept any ensemble: both rules store the centroids."""

    def decide(self, index: GalleryIndex, frames: Embeddings, camera: str | None) -> Decision:
        if not index.ensembles:
            has_background = isinstance(index.select_scorer(camera), WhitenedScorer)
            return Decision(None, 0.0, 1.0, calibrated=has_background)
        scoring, fpir = index.create_scoring(camera), index.fpir
        query = Query(scoring, frames)
        key = query.find_best_key()
        packed = index.ensembles[key]
        match = query.compare(key, packed.centre)
        threshold = match.compute_threshold(*scoring.compute_rates(key, packed.member_count))
        _, threshold_source, estimated_fpir = scoring.compute_operating_point(len(frames))
        rejection = Decision(
            None,
            match.score,
            threshold,
            calibrated=scoring.evidence.background is not None,
            threshold_source=threshold_source,
            estimated_fpir=estimated_fpir,
        )
        if match.score <= threshold:
            return rejection

        anchor_match, size_factor = query.compare(key, packed.anchor), scoring.small_gallery_factor
        anchor_threshold = anchor_match.compute_threshold(ACCEPT_FPIR_FACTOR * fpir, size_factor)
        if anchor_match.score <= anchor_threshold:
            return replace(rejection, score=anchor_match.score, threshold=anchor_threshold)

        update_rates = _compute_update_rates(scoring, key, packed.member_count)
        is_mature = packed.member_count >= MATURE_MEMBER_COUNT
        anchor_update_rate = (MATURE_UPDATE_FPIR_FACTOR if is_mature else UPDATE_FPIR_FACTOR) * fpir
        is_learnable = (
            match.score > match.compute_threshold(*update_rates)
            and anchor_match.score > anchor_match.compute_threshold(anchor_update_rate, size_factor)
            and query.find_best_other(key).score <= threshold
        )
        runner_up_rate = RUNNER_UP_FPIR_FACTOR * fpir / len(index.ensembles)
        is_confident = match.score > match.compute_threshold(runner_up_rate)
        runner_up = query.measure_runner_up(key) if is_confident else None
        return replace(rejection, key=key, learnable=is_learnable, runner_up=runner_up)

    def compute_operating_point(self, index: GalleryIndex, camera: str | None) -> OperatingPoint:
        if index.ensembles:
            return index.create_scoring(camera).compute_operating_point(1)
        pair_rate = index.fpir / MIN_ASSUMED_GALLERY_SIZE
        dimensions = index.dimensions or REFERENCE_DIMENSIONS
        threshold = compute_prior_threshold(pair_rate, dimensions, index.impostors)
        return OperatingPoint(threshold, "assumed", None)

    def find_rejected_updates(
        self,
        index: GalleryIndex,
        key: str,
        ensemble: Ensemble,
        cameras: Mapping[str | None, str | None],
    ) -> frozenset[str]:
        """Each learned member must pass the current update threshold of its source camera."""
        queries = {
            member: Query(index.create_scoring(cameras.get(member.decision)), member.frames)
            for member in ensemble.learned
        }

        def compute_margin(member: Member, centroid: Embeddings, member_count: int) -> float:
            query = queries[member]
            match = query.compare(key, centroid)
            update_rates = _compute_update_rates(query.scoring, key, member_count)
            threshold = match.compute_threshold(*update_rates)
            return match.score - max(threshold, query.find_best_other(key).score)

        unmatched = find_unmatched_members(ensemble.labelled, ensemble.learned, compute_margin)
        return frozenset(member.decision for member in unmatched if member.decision is not None)

    def find_stale_keys(self, index: GalleryIndex) -> list[str]:
        return []


def _compute_update_rates(scoring: Scoring, key: str, member_count: int) -> tuple[float, float]:
    pair_rate, assumed_rate_factor = scoring.compute_rates(key, member_count)
    if member_count >= MATURE_MEMBER_COUNT:
        pair_rate *= MATURE_PAIR_RATE_FACTOR
    return pair_rate, assumed_rate_factor
