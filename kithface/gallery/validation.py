"""Validation of embedding sequences: arrays of frames × dimensions."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from kithface.common.arrays import Embeddings, l2_normalize
from kithface.errors import KithfaceError


def validate_sequence(sequence: ArrayLike, dimensions: int | None = None) -> Embeddings:
    """Return an L2-normalized copy of `sequence`. A single vector is treated as one frame."""
    try:
        array = np.asarray(sequence)
    except ValueError:
        raise KithfaceError("the frames of a sequence must all have the same length") from None
    if array.dtype.kind not in "fiu":
        raise KithfaceError(f"a sequence must contain real numbers, not {array.dtype}")
    if array.size == 0:
        raise KithfaceError("the sequence is empty: at least one frame is required")
    if array.ndim not in (1, 2):
        raise KithfaceError(f"a sequence must be frames × dimensions, not of shape {array.shape}")
    frames = np.atleast_2d(array).astype(np.float64)
    check_dimensions(frames.shape[1], dimensions)
    if not np.isfinite(frames).all():
        raise KithfaceError("the sequence contains NaN or infinite values")
    max_magnitudes = np.abs(frames).max(axis=1, keepdims=True)
    if not max_magnitudes.all():
        raise KithfaceError(
            f"frame {max_magnitudes.argmin()} is a zero vector, which cannot be normalized"
        )
    return l2_normalize((frames / max_magnitudes).astype(np.float32))


def validate_sequences(sequences: Iterable[ArrayLike], dimensions: int | None) -> list[Embeddings]:
    """Validate sequences that may differ in frame count, but not in dimensions."""
    validated = []
    for sequence in sequences:
        validated.append(validate_sequence(sequence, dimensions))
        dimensions = validated[0].shape[1]
    return validated


def check_dimensions(actual: int, expected: int | None) -> None:
    if expected is not None and actual != expected:
        raise KithfaceError(
            f"the embeddings have {actual} dimensions but the gallery's have {expected}: "
            "check that they are from the same encoder"
        )
