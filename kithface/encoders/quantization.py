"""Quantizes an encoder to 8 bits, and checks that its embeddings stay close to the original's."""

from collections.abc import Sequence

import numpy as np

from kithface.common.arrays import Embeddings, l2_normalize
from kithface.encoders.encoder import Encoder
from kithface.encoders.graph.optimization import fold_constants, quantize_graph
from kithface.encoders.inference import Embedder, FaceBatch, to_nchw_float
from kithface.errors import KithfaceError

MIN_COSINE_SIMILARITY = 0.99
"""The lower bound on the mean cosine between a face's float and 8-bit embeddings."""


def quantize_encoder(encoder: Encoder, faces: Sequence[FaceBatch]) -> Encoder:
    """Activation ranges are calibrated on `faces`."""
    quantized = quantize_graph(
        fold_constants(encoder), lambda: (to_nchw_float(face[None]) for face in faces)
    )
    cosines = np.vecdot(_embed_normalized(encoder, faces), _embed_normalized(quantized, faces))
    if (similarity := cosines.mean()) < MIN_COSINE_SIMILARITY:
        raise KithfaceError(
            f"This encoder loses too much precision in 8 bits: the mean cosine between its float "
            f"and 8-bit embeddings is {similarity:.3f}, below {MIN_COSINE_SIMILARITY}."
        )
    return quantized


def _embed_normalized(encoder: Encoder, faces: Sequence[FaceBatch]) -> Embeddings:
    embeddings = Embedder.for_best_device(encoder).embed(faces)
    if not np.isfinite(embeddings).all():
        raise KithfaceError("This encoder cannot be quantised: its embeddings are not finite.")
    return l2_normalize(embeddings)
