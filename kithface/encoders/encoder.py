"""The canonical representation of an encoder."""

import hashlib
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Encoder:
    """An ONNX model from a batch of aligned faces (N × 3 × 112 × 112, RGB, 0..255) to features.

    Input scaling is part of the graph, so its hash covers weights and preprocessing.
    """

    onnx: bytes = field(repr=False, compare=False)
    space: str
    """Identifies the embedding space. Embeddings from different spaces are not comparable."""

    @classmethod
    def from_onnx(cls, onnx: bytes) -> "Encoder":
        return cls(onnx, hashlib.sha256(onnx).hexdigest())
