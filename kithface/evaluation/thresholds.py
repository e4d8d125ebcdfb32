"""The score threshold at a false accept rate (FAR)."""

import numpy as np
from numpy.typing import NDArray


def find_threshold(
    descending_scores: NDArray[np.floating],
    max_false_accepts: float,
    weights: NDArray[np.integer] | None = None,
) -> float:
    """Return the lowest impostor score that at most `max_false_accepts` scores exceed.

    Each score counts `weights` times, or once by default.
    """
    # The epsilon prevents a decimal rate times a count from being truncated below an integer.
    index = int(max_false_accepts + 1e-6)
    if weights is not None:
        index = int(np.searchsorted(np.cumsum(weights), index, side="right"))
    return float(descending_scores[min(index, len(descending_scores) - 1)])
