"""The assumed threshold: a prior, which applies until a site has enough scores of its own."""

import math
from collections.abc import Sequence
from statistics import NormalDist

from kithface.gallery.impostors import Impostors

ASSUMED_IMPOSTORS = Impostors(0.1, 0.15)
"""Covers SFace and MobileFaceNet on photos, and MobileFaceNet on faces of about 20 pixels."""
REFERENCE_DIMENSIONS = 128
"""The embedding size of `ASSUMED_IMPOSTORS`. Smaller embeddings get a wider spread."""


def compute_prior_threshold(
    pair_rate: float, dimensions: int, measured: Sequence[Impostors] = ()
) -> float:
    """Return the cosine that at most `pair_rate` of impostor comparisons exceed."""
    spread = ASSUMED_IMPOSTORS.spread * max(1, math.sqrt(REFERENCE_DIMENSIONS / dimensions))
    distributions = (Impostors(ASSUMED_IMPOSTORS.mean, spread), *measured)
    deviate = -NormalDist().inv_cdf(pair_rate)
    return math.tanh(max(normal.mean + deviate * normal.spread for normal in distributions))
