"""Checks on new enrollment photos. They use calibrated cosine scores under either matching rule."""

from collections.abc import Sequence

from kithface.common.arrays import Embeddings
from kithface.gallery.calibrated.members import find_unmatched_members
from kithface.gallery.calibrated.scoring import MIN_ASSUMED_GALLERY_SIZE, Query, Scoring
from kithface.gallery.ensemble import Member

# The fraction of new people that the duplicate check may reject incorrectly.
DUPLICATE_FPIR = 1e-4
# The fraction of different people with the same name whose photos may be added to an identity.
SAME_NAME_FAR = 1e-3
# The assumed threshold covers the worst sites, and at that FAR it would reject many genuine photos.
SAME_NAME_ASSUMED_RATE_FACTOR = 10


def find_duplicate(scoring: Scoring, frames: Embeddings) -> str | None:
    query = Query(scoring, frames)
    key = query.find_best_key()
    match = query.compare(key, scoring.ensembles[key].centre)
    threshold = match.compute_threshold(DUPLICATE_FPIR / len(scoring.ensembles))
    return key if match.score > threshold else None


def find_mismatches(
    scoring: Scoring, key: str, labeled: Member, sequences: Sequence[Embeddings]
) -> list[int]:
    members = [Member(frames, None) for frames in sequences]
    queries = {member: Query(scoring, member.frames) for member in members}

    def compute_margin(member: Member, centroid: Embeddings, _: int) -> float:
        match = queries[member].compare(key, centroid)
        threshold = match.compute_threshold(SAME_NAME_FAR, SAME_NAME_ASSUMED_RATE_FACTOR)
        if len(scoring.ensembles) < MIN_ASSUMED_GALLERY_SIZE:
            # A spread fitted to at most six pairs can exceed the worst site's by chance.
            max_threshold = scoring.evidence.compute_assumed_threshold(
                SAME_NAME_FAR, match.comparison
            )
            threshold = min(threshold, max_threshold)
        return match.score - threshold

    unmatched = find_unmatched_members(labeled, members, compute_margin)
    return [members.index(member) for member in unmatched]
