"""Selects the frames and the members that an ensemble keeps."""

from collections.abc import Callable, Iterable

import numpy as np

from kithface.common.arrays import Embeddings, compute_centroid
from kithface.gallery.ensemble import Ensemble, Member, compute_pooled_centroid


def drop_outlier_frames(ensemble: Ensemble, frames: Embeddings) -> Embeddings:
    """A correctly matched tracklet can contain blurred frames and identity switches."""
    similarities = frames @ compute_centroid(ensemble.labelled.frames)
    min_similarity = similarities.max() - abs(similarities.max()) / 2
    return frames.compress(similarities >= min_similarity, axis=0)


def find_most_redundant_member(ensemble: Ensemble, new_member: Member) -> Member:
    """Return the older of the two most similar members, so that eviction preserves diversity."""
    centroids = np.stack(
        [compute_centroid(member.frames) for member in (*ensemble.learned, new_member)]
    )
    is_newer = np.arange(len(centroids)) > np.arange(len(ensemble.learned))[:, None]
    similarities = np.where(is_newer, centroids[:-1] @ centroids.T, -1).max(axis=1)
    return ensemble.learned[int(similarities.argmax())]


def find_unmatched_members(
    labeled: Member,
    candidates: Iterable[Member],
    compute_margin: Callable[[Member, Embeddings, int], float],
) -> list[Member]:
    """Accept `candidates` greedily, starting from `labeled`, and return the remainder.

    Impostor members therefore cannot validate each other. `compute_margin` receives a candidate,
    the pooled centroid of the accepted members, and their count.
    """
    unmatched, accepted = list(candidates), list[Member]()
    while unmatched:
        centroid = compute_pooled_centroid(labeled, accepted)
        margins = [compute_margin(member, centroid, 1 + len(accepted)) for member in unmatched]
        if max(margins) <= 0:
            break
        accepted.append(unmatched.pop(margins.index(max(margins))))
    return unmatched
