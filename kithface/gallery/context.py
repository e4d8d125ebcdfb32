"""The data from the rest of the gallery that is needed to fit one identity's member."""

from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np

from kithface.common.arrays import Embeddings
from kithface.gallery.codec import deserialize_record, serialize_record

Rule = Literal["calibrated", "paper"]


@dataclass(frozen=True, eq=False)
class Context:
    """Returned by `Matcher.context`. Under the default rule it is always `Context()`.

    Under the paper rule, `negatives` are other identities' frames and `lenders` is the source key
    of each row. Do not persist it: a stored copy would survive the erasure of those identities.
    """

    rule: Rule = "calibrated"
    seed: int = 0
    negatives: Embeddings = field(default_factory=lambda: np.empty((0, 0), np.float32), repr=False)
    lenders: tuple[str, ...] = ()

    def to_bytes(self) -> bytes:
        return serialize_record(b"KFCX", [self.rule, self.seed, self.lenders], [self.negatives])

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        (rule, seed, source_keys), (negatives,) = deserialize_record(b"KFCX", data)
        return cls(rule, seed, negatives, tuple(source_keys))
