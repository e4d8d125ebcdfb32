"""One identity's state: a labeled member, and the members added by self-updates."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from kithface.common.arrays import Embeddings, compute_centroid, l2_normalize, subsample_evenly
from kithface.gallery.codec import deserialize_record, serialize_record
from kithface.gallery.packed import Packed

MAX_MEMBERS = 10
# The enrollment's minimum fraction of the weight in the pooled centroid.
MIN_LABELED_WEIGHT = 0.15
NEGATIVE_FRAMES_PER_IDENTITY = 5


@dataclass(frozen=True, eq=False)
class Member:
    frames: Embeddings = field(repr=False)
    decision: str | None
    """The id of the decision that added it; None for the labeled member."""
    svm: Embeddings = field(default_factory=lambda: np.empty(0, np.float32), repr=False)
    """Paper rule only: the weights, then the bias."""
    lenders: tuple[str, ...] = ()
    """Paper rule only: the source key of each negative that `svm` was fitted against."""

    def __post_init__(self) -> None:
        self.frames.flags.writeable = self.svm.flags.writeable = False


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Immutable: `enroll`, `learn`, `undo`, `heal` and `refit` return a new instance."""

    labelled: Member
    learned: tuple[Member, ...] = ()

    @property
    def members(self) -> tuple[Member, ...]:
        return (self.labelled, *self.learned)

    @property
    def decisions(self) -> tuple[str, ...]:
        """The decision ids of the learned members, oldest first."""
        return tuple(member.decision for member in self.learned if member.decision is not None)

    @property
    def dimensions(self) -> int:
        return int(self.labelled.frames.shape[1])

    def packed(self) -> Packed:
        svms = np.stack([member.svm for member in self.members])
        return Packed(
            centre=compute_pooled_centroid(self.labelled, self.learned),
            anchor=compute_pooled_centroid(self.labelled, ()),
            svms=svms,
            lent=subsample_evenly(
                self.labelled.frames, NEGATIVE_FRAMES_PER_IDENTITY if svms.size else 0
            ),
            lenders=frozenset(key for member in self.members for key in member.lenders),
            negatives=min(len(member.lenders) for member in self.members),
        )

    def to_bytes(self) -> bytes:
        fields = [(member.decision, member.lenders) for member in self.members]
        arrays = [array for member in self.members for array in (member.frames, member.svm)]
        return serialize_record(b"KFEN", fields, arrays)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        fields, arrays = deserialize_record(b"KFEN", data)
        labeled, *learned = (
            Member(frames, decision_id, svm, tuple(source_keys))
            for (decision_id, source_keys), frames, svm in zip(
                fields, arrays[::2], arrays[1::2], strict=True
            )
        )
        return cls(labeled, tuple(learned))


def compute_pooled_centroid(labeled: Member, learned: Sequence[Member]) -> Embeddings:
    """Return the L2-normalized weighted mean of the members' centroids."""
    members = (labeled, *learned)
    # Frames of one sequence are correlated in pose and lighting, so the weight grows sublinearly.
    weights = np.sqrt([len(member.frames) for member in members], dtype=np.float32)
    weights[0] = max(weights[0], weights[1:].sum() * MIN_LABELED_WEIGHT / (1 - MIN_LABELED_WEIGHT))
    return l2_normalize(weights @ np.stack([compute_centroid(member.frames) for member in members]))
