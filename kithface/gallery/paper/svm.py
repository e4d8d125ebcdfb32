"""Linear SVMs, each stored as one vector: its weights, then its bias."""

import numpy as np
from sklearn.svm import SVC

from kithface.common.arrays import Embeddings

_SOLVER_TOLERANCE = 1e-4


def fit_svm(positives: Embeddings, negatives: Embeddings) -> Embeddings:
    # libsvm starts from the last sample of class 0, which in this order is the first positive.
    # Another order gives another solution within the tolerance, which self-updates amplify enough
    # to change the seeded benchmark results.
    samples = np.concatenate([positives, negatives])[::-1]
    is_negative = np.arange(len(samples)) < len(negatives)
    # SVC draws a seed from NumPy's global generator unless `random_state` is set.
    svm = SVC(kernel="linear", C=1, class_weight="balanced", tol=_SOLVER_TOLERANCE, random_state=0)
    svm.fit(samples, is_negative)
    return -np.append(svm.coef_, svm.intercept_).astype(np.float32)


def compute_margins(svms: Embeddings, frames: Embeddings) -> Embeddings:
    """Return the decision function's values, as an array of SVMs × frames."""
    return svms[:, :-1] @ frames.T + svms[:, -1:]
