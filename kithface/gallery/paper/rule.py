"""OSDe-SVM as published: medians of SVM scores, and a Weibull threshold for each query."""

import zlib
from collections.abc import Mapping
from typing import Protocol

import numpy as np

from kithface.common.arrays import Embeddings, subsample_evenly
from kithface.errors import KithfaceError
from kithface.gallery.context import Context
from kithface.gallery.decision import Decision, OperatingPoint
from kithface.gallery.ensemble import MAX_MEMBERS, Ensemble, Member
from kithface.gallery.packed import Packed
from kithface.gallery.paper.eviction import find_least_diverse_member
from kithface.gallery.paper.svm import compute_margins, fit_svm
from kithface.gallery.paper.weibull import compute_weibull_threshold
from kithface.gallery.validation import check_dimensions

MAX_NEGATIVE_IDENTITIES = 100
MAX_NEGATIVES_PER_MEMBER = 100
MAX_DIVERSITY_NEGATIVES = 50
MAX_LEARNED_FRAMES = 5


class EnsembleIndex(Protocol):
    """The part of `GalleryIndex` that this rule reads."""

    ensembles: dict[str, Packed]


class PaperRule:
    """Implements `MatchingRule`. Cameras, backgrounds and the configured FPIR have no effect."""

    def create_context(self, index: EnsembleIndex, key: str, seed: int) -> Context:
        other_keys = sorted(index.ensembles.keys() - {key})
        if not other_keys:
            return Context("paper", seed)
        rng = np.random.default_rng([seed, zlib.crc32(key.encode(errors="replace"))])
        rows = rng.permutation(len(other_keys))[:MAX_NEGATIVE_IDENTITIES]
        frames_by_key = {other_keys[row]: index.ensembles[other_keys[row]].lent for row in rows}
        negatives = np.concatenate(list(frames_by_key.values()))
        source_keys = tuple(source for source, frames in frames_by_key.items() for _ in frames)
        return Context("paper", seed, negatives, source_keys)

    def fit_member(self, frames: Embeddings, decision_id: str | None, context: Context) -> Member:
        if not context.lenders:
            return Member(frames, decision_id, np.zeros(frames.shape[1] + 1, np.float32))
        check_dimensions(frames.shape[1], context.negatives.shape[1])
        # Seeded by the frames, so that members get different negatives and a retry gets the same.
        rng = np.random.default_rng([context.seed, zlib.crc32(frames.tobytes())])
        rows = rng.permutation(len(context.lenders))[:MAX_NEGATIVES_PER_MEMBER]
        svm = fit_svm(frames, context.negatives[rows])
        return Member(frames, decision_id, svm, tuple(context.lenders[row] for row in rows))

    def apply_update(
        self, ensemble: Ensemble, frames: Embeddings, decision_id: str, context: Context
    ) -> Ensemble:
        scores = np.median(compute_margins(ensemble.packed().svms, frames), axis=0)
        hard_positives = frames[np.argsort(scores, kind="stable")[:MAX_LEARNED_FRAMES]]
        learned = [*ensemble.learned, self.fit_member(hard_positives, decision_id, context)]
        extended = Ensemble(ensemble.labelled, tuple(learned))
        if len(extended.members) <= MAX_MEMBERS:
            return extended
        negatives = subsample_evenly(context.negatives, MAX_DIVERSITY_NEGATIVES)
        learned.remove(find_least_diverse_member(extended, negatives))
        return Ensemble(ensemble.labelled, tuple(learned))

    def validate_packed(self, packed: Packed) -> None:
        if not packed.svms.size:
            raise KithfaceError("this ensemble has no SVMs: refit it for rule='paper'")

    def decide(self, index: EnsembleIndex, frames: Embeddings, camera: str | None) -> Decision:
        if not index.ensembles:
            return Decision(None, 0.0, 1.0, calibrated=False)
        keys = sorted(index.ensembles)
        scores = _compute_sequence_scores([index.ensembles[key] for key in keys], frames)
        best_index = int(scores.argmax())
        score = float(scores[best_index])
        threshold = compute_weibull_threshold(np.delete(scores, best_index))
        if threshold is None:
            threshold = max(score, 1.0)
        is_accepted = score > threshold
        return Decision(
            keys[best_index] if is_accepted else None,
            score,
            threshold,
            calibrated=False,
            learnable=is_accepted,
            threshold_source="paper",
        )

    def compute_operating_point(self, index: EnsembleIndex, camera: str | None) -> OperatingPoint:
        return OperatingPoint(None, "paper", None)

    def find_rejected_updates(
        self,
        index: EnsembleIndex,
        key: str,
        ensemble: Ensemble,
        cameras: Mapping[str | None, str | None],
    ) -> frozenset[str]:
        return frozenset(
            decision_id
            for decision_id, member in zip(ensemble.decisions, ensemble.learned, strict=True)
            if self.decide(index, member.frames, None).key != key
        )

    def find_stale_keys(self, index: EnsembleIndex) -> list[str]:
        negative_count = sum(len(packed.lent) for packed in index.ensembles.values())
        return sorted(
            key
            for key, packed in index.ensembles.items()
            if not packed.lenders <= index.ensembles.keys()
            or packed.negatives < min(MAX_NEGATIVES_PER_MEMBER, negative_count - len(packed.lent))
        )


def _compute_sequence_scores(ensembles: list[Packed], frames: Embeddings) -> Embeddings:
    """Return, for each ensemble, the median over frames of the median over members."""
    member_counts = np.array([packed.member_count for packed in ensembles])
    scores = np.empty(len(ensembles), np.float32)
    for member_count in np.unique(member_counts):
        rows = np.flatnonzero(member_counts == member_count)
        svms = np.concatenate([ensembles[row].svms for row in rows])
        margins = compute_margins(svms, frames).reshape(len(rows), member_count, len(frames))
        scores[rows] = np.median(np.median(margins, axis=1), axis=1)
    return scores
