"""The part of an ensemble that a matcher needs."""

from dataclasses import dataclass, field
from typing import Self

from kithface.common.arrays import Embeddings
from kithface.gallery.codec import deserialize_record, serialize_record


@dataclass(frozen=True, eq=False, slots=True)
class Packed:
    """Two vectors under the default rule. It does not depend on any background."""

    centre: Embeddings = field(repr=False)
    """The pooled centroid of all members."""
    anchor: Embeddings = field(repr=False)
    """The centroid of the labeled member, which updates do not change."""
    svms: Embeddings = field(repr=False)
    """Paper rule only: a row for each member, with its weights and then its bias."""
    lent: Embeddings = field(repr=False)
    """Paper rule only: a few labeled frames, used as negatives for other identities."""
    lenders: frozenset[str]
    """Paper rule only: the keys whose frames were used as negatives for `svms`."""
    negatives: int
    """Paper rule only: the minimum number of negatives that a member was fitted against."""

    @property
    def member_count(self) -> int:
        """`svms` has a row for each member under either rule."""
        return len(self.svms)

    def to_bytes(self) -> bytes:
        arrays = [self.centre, self.anchor, self.svms, self.lent]
        return serialize_record(b"KFPK", [sorted(self.lenders), self.negatives], arrays)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        (source_keys, negative_count), arrays = deserialize_record(b"KFPK", data)
        centroid, anchor, svms, negative_frames = arrays
        return cls(centroid, anchor, svms, negative_frames, frozenset(source_keys), negative_count)
