"""Selects the learned member to evict from a full ensemble."""

import numpy as np

from kithface.common.arrays import Embeddings
from kithface.gallery.ensemble import Ensemble, Member
from kithface.gallery.paper.svm import compute_margins


def find_least_diverse_member(ensemble: Ensemble, negatives: Embeddings) -> Member:
    """Return the learned member whose predictions agree most with those of the other members."""
    frames = [member.frames for member in ensemble.members]
    probes = np.concatenate([*frames, negatives.reshape(-1, ensemble.dimensions)])
    signs = np.sign(compute_margins(ensemble.packed().svms, probes))
    return ensemble.learned[int((signs[1:] @ signs.sum(axis=0)).argmax())]
