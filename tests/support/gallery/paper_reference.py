"""A reference implementation of OSDe-SVM, with no packing or batching: the paper rule's oracle."""

import numpy as np
from scipy.stats import weibull_min
from sklearn.svm import SVC


def fit_svm(positives, negatives):
    labels = [1] * len(positives) + [-1] * len(negatives)
    svm = SVC(kernel="linear", C=1, class_weight="balanced", tol=1e-6)
    return svm.fit(np.concatenate([positives, negatives]), labels)


def compute_frame_scores(svms, frames):
    return np.median([svm.decision_function(frames) for svm in svms], axis=0)


def identify_sequence(svms_by_name, frames):
    """Return the accepted name or None, the top score, and the Weibull density at that score."""
    scores = {
        name: np.median(compute_frame_scores(svms, frames)) for name, svms in svms_by_name.items()
    }
    name = max(scores, key=scores.get)
    top_score = scores.pop(name)
    median = np.median(list(scores.values()))
    tail = [score - median for score in scores.values() if score > median]
    shape, _, scale = weibull_min.fit(tail, floc=0)
    density = weibull_min.pdf(top_score - median, shape, 0, scale)
    return (name if density < 0.01 else None), top_score, density


def find_least_diverse_index(svms, frames):
    """Return the index of the member to evict. Member 0 is labeled, and is never evicted."""
    all_signs = [np.sign(svm.decision_function(frames)) for svm in svms]
    agreements = [
        sum(signs @ other for other in all_signs if other is not signs) for signs in all_signs
    ]
    return 1 + int(np.argmax(agreements[1:]))
